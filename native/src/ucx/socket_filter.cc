#include "ucx/socket_filter.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

namespace memlane::ucx {
namespace {

struct InternetSocket {
  int fd;
  net::Address address;
  bool is_listening;
};

std::vector<int> OpenFds() {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/fd"), closedir);
  if (!folder) throw SystemFailure("opendir /proc/self/fd");
  std::vector<int> fds;
  while (const dirent* entry = readdir(folder.get())) {
    if (entry->d_name[0] != '.') fds.push_back(atoi(entry->d_name));
  }
  return fds;
}

// Returns the IP sockets and epoll fds that lack FD_CLOEXEC. An epoll fd has no file type.
std::set<std::pair<int, ino_t>> Inheritable(const std::vector<int>& fds) {
  std::set<std::pair<int, ino_t>> found;
  for (const int fd : fds) {
    struct stat status;
    if (fcntl(fd, F_GETFD) == 0 && fstat(fd, &status) == 0 &&
        (!(status.st_mode & S_IFMT) || net::LocalAddress(fd))) {
      found.emplace(fd, status.st_ino);
    }
  }
  return found;
}

// Returns the IP sockets among `fds`, keyed by inode.
std::map<ino_t, InternetSocket> InternetSockets(const std::vector<int>& fds = OpenFds()) {
  std::map<ino_t, InternetSocket> sockets;
  for (const int fd : fds) {
    const auto address = net::LocalAddress(fd);
    struct stat status;
    int listens = 0;
    socklen_t size = sizeof listens;
    if (address && fstat(fd, &status) == 0 &&
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0) {
      sockets[status.st_ino] = {fd, *address, listens != 0};
    }
  }
  return sockets;
}

bool ContainsPort(const Bytes& worker_address, uint16_t port) {
  const uint8_t big_endian[] = {uint8_t(port >> 8), uint8_t(port)};
  return std::search(worker_address.begin(), worker_address.end(), big_endian, big_endian + 2) !=
         worker_address.end();
}

// Returns a BPF program that accepts only the IPv4 (or IPv6) packets whose source is in `peers`.
std::vector<sock_filter> FilterFor(bool is_v4, const std::vector<net::Ip>& peers) {
  const int words = is_v4 ? 1 : 4, source_offset = is_v4 ? 12 : 8;
  std::vector<sock_filter> program;
  for (const net::Ip& peer : peers) {
    if (net::IsV4(peer) != is_v4) continue;
    for (int i = 0; i < words; ++i) {
      uint32_t word;
      std::memcpy(&word, &peer[peer.size() - 4 * (words - i)], sizeof word);
      const uint8_t to_next_peer = 2 * (words - i) - 1;
      program.push_back(
          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, uint32_t(SKF_NET_OFF + source_offset + 4 * i)));
      program.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ntohl(word), 0, to_next_peer));
    }
    program.push_back(BPF_STMT(BPF_RET | BPF_K, UINT32_MAX));
  }
  program.push_back(BPF_STMT(BPF_RET | BPF_K, 0));
  return program;
}

}  // namespace

SocketFilter::SocketFilter(const std::function<void()>& throw_if_cancelled,
                           const std::function<Bytes()>& create_worker) {
  static auto* const mutex = new std::mutex;
  std::lock_guard lock(*mutex);
  throw_if_cancelled();
  const std::vector<int> fds = OpenFds();
  const auto before = InternetSockets(fds);
  inheritable_before_ = Inheritable(fds);
  const Bytes worker_address = create_worker();
  for (const auto& [inode, socket] : InternetSockets()) {
    // Another thread may have started listening meanwhile, so look for the port in the worker's
    // address too.
    if (socket.is_listening && !before.count(inode) &&
        ContainsPort(worker_address, socket.address.port)) {
      listeners_.push_back(
          {Fd(CheckSystem("fcntl", fcntl(socket.fd, F_DUPFD_CLOEXEC, 0))), socket.address});
    }
  }
  Admit({});

  // No peer knows these ports yet, so any connection to them is an intruder's, and nothing has been
  // read from it. It is either still in the accept queue, or has been accepted by a UCX thread.
  const Failure intruder{"network", "INTRUDER", "an unknown peer connected to UCX's port"};
  for (const ListeningSocket& listener : listeners_) {
    pollfd queue{listener.fd.get(), POLLIN, 0};
    if (poll(&queue, 1, 0) > 0) throw intruder;
  }
  for (const auto& [inode, socket] : InternetSockets()) {
    for (const ListeningSocket& listener : listeners_) {
      if (!socket.is_listening && !before.count(inode) &&
          socket.address.ip == listener.address.ip &&
          socket.address.port == listener.address.port) {
        throw intruder;
      }
    }
  }
}

std::vector<net::Ip> SocketFilter::ips() const {
  std::vector<net::Ip> ips;
  for (const ListeningSocket& listener : listeners_) ips.push_back(listener.address.ip);
  return ips;
}

void SocketFilter::Admit(const std::vector<net::Ip>& peers) const {
  for (const ListeningSocket& listener : listeners_) {
    std::vector<sock_filter> program = FilterFor(net::IsV4(listener.address.ip), peers);
    const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
    CheckSystem("setsockopt", setsockopt(listener.fd.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter,
                                         sizeof filter));
  }
}

void SocketFilter::Close() const {
  Admit({});
  for (const auto& found : Inheritable(OpenFds())) {
    if (!inheritable_before_.count(found)) fcntl(found.first, F_SETFD, FD_CLOEXEC);
  }
}

}  // namespace memlane::ucx
