#include "ucx/port_guard.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

namespace memlane::ucx {
namespace {

using async_thread::Pause;

constexpr uint8_t kListenerEvents = ucp::kEventRead | ucp::kEventError;

int SocketOption(int fd, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(fd, SOL_SOCKET, option, &value, &size);
  return value;
}

bool ContainsPort(const Bytes& worker_address, uint16_t port) {
  const uint8_t big_endian[] = {uint8_t(port >> 8), uint8_t(port)};
  return std::search(worker_address.begin(), worker_address.end(), big_endian, big_endian + 2) !=
         worker_address.end();
}

Failure Unguarded(const std::string& why) {
  return {"network", "UNGUARDED", "UCX's ports cannot be guarded: " + why};
}

// Unlike shutdown, this also discards what has been received.
void Reset(int fd) {
  const sockaddr nowhere{AF_UNSPEC, {}};
  if (connect(fd, &nowhere, sizeof nowhere) == -1)
    throw Unguarded("a stranger's connection could not be reset");
  // Makes it readable, so that UCX sees the error and closes it. Otherwise the worker never sleeps.
  shutdown(fd, SHUT_RDWR);
}

}  // namespace

PortGuard::PortGuard(std::optional<Endpoint>& endpoint,
                     const std::function<void()>& create_endpoint)
    : endpoint_(endpoint) {
  const Pause pause;
  for (const Socket& socket : TcpSockets()) screened_.insert(socket.inode);
  create_endpoint();
  try {
    // Another thread may have started listening meanwhile. The worker's ports are in its address,
    // and UCX has a handler for each.
    for (const Socket& socket : TcpSockets()) {
      if (socket.is_listening && !screened_.count(socket.inode) &&
          ContainsPort(endpoint_->address(), socket.address.port) &&
          ucp::Api().ucs_async_modify_handler(socket.fd, kListenerEvents) == ucp::kOk) {
        fcntl(socket.fd, F_SETFD, FD_CLOEXEC);
        listeners_.push_back(socket);
      }
    }
    const size_t expected = endpoint_->CountTcpDevices();
    if (listeners_.size() != expected) {
      throw Unguarded("found " + std::to_string(listeners_.size()) + " of its " +
                      std::to_string(expected) + " listening sockets");
    }
  } catch (...) {
    endpoint_.reset();
    throw;
  }
}

PortGuard::~PortGuard() {
  if (is_closed_) return;
  const Value outcome = CatchFailure([&] { Close(); });
  // Closing the endpoint in the usual way would progress the worker.
  if (std::holds_alternative<Failure>(outcome)) endpoint_->Abandon();
}

std::vector<net::Ip> PortGuard::ips() const {
  std::vector<net::Ip> ips;
  for (const Socket& listener : listeners_) ips.push_back(listener.address.ip);
  return ips;
}

std::vector<PortGuard::Connection> PortGuard::Progress(const bool& is_done) {
  const Pause pause;
  for (;;) {
    // UCX closes a listening socket if accept fails.
    if (!std::all_of(listeners_.begin(), listeners_.end(), IsOpen))
      throw SystemFailure("accept", EMFILE);
    const std::vector<Connection> unknown = Screen(pause, false);
    if (unknown.empty() && endpoint_->Progress() && !is_done) continue;
    // Otherwise a stream of strangers could keep the worker from ever being progressed.
    SetAccepting(unknown.empty());
    return unknown;
  }
}

void PortGuard::SetVerdict(const Connection& connection, bool is_admitted) {
  verdicts_[{connection.source, connection.target}] = is_admitted;
}

bool PortGuard::IsOurs(const Connection& connection) const {
  const std::vector<Socket> sockets = TcpSockets();
  return std::any_of(sockets.begin(), sockets.end(), [&](const Socket& socket) {
    return socket.address == connection.source && net::PeerAddress(socket.fd) == connection.target;
  });
}

void PortGuard::Close() {
  const Pause pause;
  for (Socket& listener : listeners_) {
    if (IsOpen(listener)) {
      pause.CloseListener(listener.fd);
    } else if (listener.fd >= 0) {
      // UCX has left the handler, which would keep later workers from listening on that fd.
      ucp::Api().ucs_async_remove_handler(listener.fd, true);
    }
    listener.fd = -1;
  }
  Screen(pause, true);
  is_closed_ = true;
}

std::vector<PortGuard::Socket> PortGuard::TcpSockets() const {
  std::vector<Socket> sockets;
  for (const int fd : fds_.List()) {
    const auto address = net::LocalAddress(fd);
    struct stat status;
    if (address && SocketOption(fd, SO_TYPE) == SOCK_STREAM && fstat(fd, &status) == 0)
      sockets.push_back({fd, status.st_ino, *address, SocketOption(fd, SO_ACCEPTCONN) != 0});
  }
  return sockets;
}

std::vector<PortGuard::Connection> PortGuard::Screen(const Pause&, bool refuse_new) {
  std::vector<Connection> unknown;
  if (listeners_.empty()) return unknown;
  for (const Socket& socket : TcpSockets()) {
    const auto accepted_it = [&](const Socket& listener) {
      return listener.address == socket.address && listener.inode != socket.inode;
    };
    if (screened_.count(socket.inode) ||
        std::none_of(listeners_.begin(), listeners_.end(), accepted_it)) {
      continue;
    }
    fcntl(socket.fd, F_SETFD, FD_CLOEXEC);
    // A connection that its other end has reset has no source, but may still have bytes to read.
    const auto source = net::PeerAddress(socket.fd);
    const auto verdict = source ? verdicts_.find({*source, socket.address}) : verdicts_.end();
    const bool has_verdict = verdict != verdicts_.end();
    if (source && !has_verdict && !refuse_new) {
      unknown.push_back({*source, socket.address});
      continue;
    }
    if (!has_verdict || !verdict->second) Reset(socket.fd);
    screened_.insert(socket.inode);
  }
  verdicts_.clear();
  return unknown;
}

void PortGuard::SetAccepting(bool is_accepting) const {
  for (const Socket& listener : listeners_) {
    if (IsOpen(listener))
      ucp::Api().ucs_async_modify_handler(listener.fd, is_accepting ? kListenerEvents : 0);
  }
}

bool PortGuard::IsOpen(const Socket& socket) {
  struct stat status;
  return fstat(socket.fd, &status) == 0 && S_ISSOCK(status.st_mode) &&
         status.st_ino == socket.inode;
}

}  // namespace memlane::ucx
