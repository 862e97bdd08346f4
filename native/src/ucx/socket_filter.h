#pragma once

#include <functional>
#include <set>
#include <vector>

#include "core/value.h"
#include "host/descriptor.h"
#include "net/address.h"

namespace memlane::ucx {

// A UCX worker that uses TCP listens on its own ports. Whatever its settings, any connection to
// them can write to any address in this process. UCX cannot close these ports, so this class
// attaches a BPF filter to each. The filter drops all packets at first, accepts only the peer's
// while the two ends connect, and then drops all packets again.
class SocketFilter {
 public:
  // `create_worker` returns the new worker's address. That worker must not be progressed until this
  // constructor returns, and must stay alive while the filter is used. Only one filter is
  // constructed at a time. `throw_if_cancelled` runs first, after the wait for the others.
  SocketFilter(const std::function<void()>& throw_if_cancelled,
               const std::function<Bytes()>& create_worker);

  // The addresses that the worker listens on.
  std::vector<net::Ip> ips() const;

  void Admit(const std::vector<net::Ip>& peers) const;
  // Drops all packets again. Also sets FD_CLOEXEC on the fds that UCX has opened since
  // construction, so that no child process keeps its ports in use.
  void Close() const;

 private:
  struct ListeningSocket {
    Fd fd;  // A duplicate, since UCX closes its own fd if accept fails.
    net::Address address;
  };

  std::vector<ListeningSocket> listeners_;
  std::set<std::pair<int, ino_t>> inheritable_before_;
};

}  // namespace memlane::ucx
