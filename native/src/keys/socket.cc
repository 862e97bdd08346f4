#include "keys/socket.h"

#include <sys/un.h>

#include "keys/wire.h"

namespace memlane {
namespace {

// Creates a socket and calls `attach`, which is bind or connect, on it.
Fd OpenSocket(const char* call, int (*attach)(int, const sockaddr*, socklen_t),
              const std::string& address) {
  sockaddr_un name{AF_UNIX, {}};
  if (address.size() >= sizeof name.sun_path) throw SystemFailure(call, ENAMETOOLONG);
  address.copy(name.sun_path, address.size());
  Fd fd(CheckSystem("socket", socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  CheckSystem(call, attach(fd.get(), reinterpret_cast<sockaddr*>(&name),
                           offsetof(sockaddr_un, sun_path) + address.size()));
  return fd;
}

struct alignas(cmsghdr) Control {
  char bytes[CMSG_SPACE(sizeof(int) * wire::kMaxFds)] = {};
};

}  // namespace

Fd Socket::Listen(const std::string& address) {
  Fd fd = OpenSocket("bind", bind, address);
  CheckSystem("listen", listen(fd.get(), SOMAXCONN));
  return fd;
}

Fd Socket::Connect(const std::string& address) { return OpenSocket("connect", connect, address); }

ucred Socket::Peer() const {
  ucred peer{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

int Socket::Send(const Bytes& bytes, const MemoryFds& fds) const {
  if (fds.size() > wire::kMaxFds) return EMSGSIZE;
  iovec data{const_cast<uint8_t*>(bytes.data()), bytes.size()};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;

  Control control;
  if (!fds.empty()) {
    message.msg_control = control.bytes;
    message.msg_controllen = CMSG_SPACE(sizeof(int) * fds.size());
    cmsghdr* const rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int) * fds.size());
    int* number = reinterpret_cast<int*>(CMSG_DATA(rights));
    for (const auto& memory : fds) *number++ = memory->get();
  }
  return sendmsg(fd(), &message, MSG_NOSIGNAL) == -1 ? errno : 0;
}

std::optional<Socket::Message> Socket::Receive(bool accept_fds) const {
  uint8_t buffer[wire::kMaxBytes + 1];
  iovec data{buffer, sizeof buffer};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  Control control;
  if (accept_fds) {
    message.msg_control = control.bytes;
    message.msg_controllen = sizeof control.bytes;
  }

  ssize_t size;
  // A peer that closes without reading causes one ECONNRESET, ahead of the messages that it sent.
  do {
    size = recvmsg(fd(), &message, MSG_CMSG_CLOEXEC);
  } while (size == -1 && errno == ECONNRESET);
  if (size == -1 && errno == EAGAIN) return std::nullopt;
  CheckSystem("recvmsg", size);

  Message received;
  const cmsghdr* const rights = CMSG_FIRSTHDR(&message);
  if (rights && rights->cmsg_type == SCM_RIGHTS) {
    const int* const numbers = reinterpret_cast<const int*>(CMSG_DATA(rights));
    for (size_t i = 0; i < (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int); ++i) {
      received.fds.push_back(std::make_shared<MemoryFd>(Fd(numbers[i])));
    }
  }
  // The kernel drops passed fds when this process is at its fd limit.
  if (accept_fds && message.msg_flags & MSG_CTRUNC) throw SystemFailure("recvmsg", EMFILE);
  received.bytes.assign(buffer, buffer + size);
  return received;
}

ReadWatch::ReadWatch(uv_loop_t* loop, std::shared_ptr<Socket> socket, Listener listener)
    : socket_(std::move(socket)), listener_(std::move(listener)) {
  if (const int error = uv_poll_init(loop, poll_.get(), socket_->fd())) {
    throw SystemFailure("uv_poll_init", -error);
  }
  poll_->data = this;
  uv_unref(reinterpret_cast<uv_handle_t*>(poll_.get()));
  Start();
}

void ReadWatch::Start() {
  uv_poll_start(poll_.get(), UV_READABLE | UV_DISCONNECT, [](uv_poll_t* poll, int status, int) {
    auto* const watch = static_cast<ReadWatch*>(poll->data);
    // libuv stops polling at an error, such as ECONNRESET, though messages may still be queued.
    if (status < 0) watch->Start();
    watch->listener_({});
  });
}

ReadWatch::~ReadWatch() {
  uv_close(reinterpret_cast<uv_handle_t*>(poll_.release()),
           [](uv_handle_t* poll) { delete reinterpret_cast<uv_poll_t*>(poll); });
}

}  // namespace memlane
