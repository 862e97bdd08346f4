#pragma once

#include <map>
#include <optional>
#include <set>

#include "host/fd_table.h"
#include "net/address.h"
#include "ucx/async_thread.h"
#include "ucx/endpoint.h"

namespace memlane::ucx {

// A UCX worker that uses TCP listens on its own ports. Whatever its settings, any connection to
// them can write to any address in this process. UCX's async thread accepts connections, but only
// progressing the worker reads them. So while the two ends connect, the worker is progressed only
// with that thread paused, and only when each accepted connection has been admitted or reset. Then
// the ports are closed. None of this needs privileges.
class PortGuard {
 public:
  struct Connection {
    net::Address source, target;
  };

  // Creates the endpoint and finds its ports. If that fails, there is no endpoint.
  PortGuard(std::optional<Endpoint>& endpoint, const std::function<void()>& create_endpoint);
  // Closes the ports, if Close has not.
  ~PortGuard();

  // The addresses that the worker listens on.
  std::vector<net::Ip> ips() const;

  // Progresses the worker for as long as it makes progress and `is_done` is false. It stops early
  // at connections that have no verdict, and returns them.
  std::vector<Connection> Progress(const bool& is_done);
  void SetVerdict(const Connection& connection, bool is_admitted);

  // Whether this process has made the connection.
  bool IsOurs(const Connection& connection) const;

  // Closes the ports, and resets each connection that has not been admitted.
  void Close();

 private:
  struct Socket {
    int fd;
    ino_t inode;
    net::Address address;
    bool is_listening;
  };

  std::vector<Socket> TcpSockets() const;
  // Resets the connections that were refused, and returns those that have no verdict.
  std::vector<Connection> Screen(const async_thread::Pause&, bool refuse_new);
  void SetAccepting(bool is_accepting) const;
  static bool IsOpen(const Socket& socket);

  const FdTable fds_;
  std::optional<Endpoint>& endpoint_;
  std::vector<Socket> listeners_;
  std::set<ino_t> screened_;  // Sockets from before the worker, or admitted, or reset.
  std::map<std::pair<net::Address, net::Address>, bool> verdicts_;
  bool is_closed_ = false;
};

}  // namespace memlane::ucx
