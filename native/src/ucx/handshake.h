#pragma once

#include <deque>

#include "ucx/link.h"
#include "ucx/port_guard.h"

namespace memlane::ucx {

// Creates a link's UCX endpoint and connects it, by the messages that docs/wire-format.md lists
// under "Across a network". It runs on the link's thread.
class Handshake {
 public:
  Handshake(Link& link, bool is_importer) : link_(link), is_importer_(is_importer) {}

  void Run();

  // Tells the peer why this end has given up.
  static void SendFailure(int socket, const Failure& failure);

 private:
  // Returns the peer's worker address.
  Bytes ExchangeHellos(const PortGuard& guard);
  void Connect(PortGuard& guard, const Bytes& worker_address);
  // Gives a verdict on a connection to one of UCX's ports, or asks the peer for one.
  void Judge(PortGuard& guard, const PortGuard::Connection& connection);
  void HandleMessage(PortGuard& guard, const Bytes& message);
  ucp::NamedValues UcxSettings() const;
  // Throws the peer's error if it closes the connection within `timeout`.
  void CheckPeer(Clock::duration timeout);

  Link& link_;
  const bool is_importer_;
  std::vector<net::Ip> peer_ips_;
  std::deque<PortGuard::Connection> questions_;  // Asked of the peer, and not yet answered.
  bool peer_is_connected_ = false;
};

}  // namespace memlane::ucx
