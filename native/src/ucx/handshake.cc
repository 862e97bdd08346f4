#include "ucx/handshake.h"

#include <poll.h>

#include "net/tcp.h"

namespace memlane::ucx {
namespace {

using wire::Kind;

// How long after its UCX endpoint fails a peer's TCP connection may take to close.
constexpr std::chrono::milliseconds kCloseDelay(250);

// A hello of version 2 lists this among its addresses: 100::2, which no packet comes from (RFC
// 6666). A peer of version 1 therefore admits it to no effect.
constexpr net::Ip kVersion2Marker{1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2};

static_assert(sizeof(PortGuard::Connection) == 36, "It is sent as it lies in memory");

// A hello holds the number of IP addresses that the worker listens on, those addresses, and then
// the UCP worker address.
Bytes Hello(std::vector<net::Ip> ips, const Bytes& worker_address) {
  ips.insert(ips.begin(), kVersion2Marker);
  const uint8_t count = std::min<size_t>(ips.size(), UINT8_MAX);
  Bytes hello{count};
  for (size_t i = 0; i < count; ++i) hello.insert(hello.end(), ips[i].begin(), ips[i].end());
  hello.insert(hello.end(), worker_address.begin(), worker_address.end());
  return wire::Encode(Kind::kHello, hello);
}

// Removes the IP addresses from a hello and returns them, which leaves the worker address.
std::vector<net::Ip> TakeIps(Bytes& hello) {
  const size_t end = 1 + (hello.empty() ? 0 : hello[0]) * sizeof(net::Ip);
  if (hello.size() <= end) throw PeerFailure("MALFORMED", "its hello message is truncated");
  std::vector<net::Ip> ips(hello[0]);
  std::copy(hello.begin() + 1, hello.begin() + end, reinterpret_cast<uint8_t*>(ips.data()));
  hello.erase(hello.begin(), hello.begin() + end);
  return ips;
}

bool IsOfKind(Kind kind, const Bytes& message) {
  const Bytes header = wire::Encode(kind);
  return message.size() >= header.size() &&
         std::equal(header.begin(), header.end(), message.begin());
}

void ThrowIfPeerEnded(const Bytes& message) {
  if (message.empty()) throw Closed();
  if (IsOfKind(Kind::kHandshakeFailed, message)) {
    throw PeerFailure("FAILED", {message.begin() + wire::kHeaderBytes, message.end()});
  }
}

// Returns the payload of a message of the expected kind, and throws for any other message.
Bytes PayloadOf(Kind kind, const Bytes& message) {
  ThrowIfPeerEnded(message);
  if (IsOfKind(kind, message)) return Bytes(message.begin() + wire::kHeaderBytes, message.end());
  throw PeerFailure("MALFORMED", "it sent an unexpected handshake message");
}

}  // namespace

void Handshake::Run() {
  try {
    PortGuard guard(link_.endpoint_, [&] {
      CheckPeer({});  // Other links may have kept this one waiting.
      link_.endpoint_.emplace(
          UcxSettings(), [&link = link_](Endpoint::Message& message) { link.Handle(message); });
    });
    // The importer needs no deadline, since TypeScript enforces openTimeout.
    if (!is_importer_) link_.deadline_ = Clock::now() + link_.settings_->peer_timeout;
    Connect(guard, ExchangeHellos(guard));
    guard.Close();
  } catch (const Failure& failure) {
    // UCX also fails when the peer has given up. In that case report the peer's reason.
    if (std::strcmp(failure.source, "ucx") == 0) CheckPeer(kCloseDelay);
    throw;
  }
  // No child process may keep the worker's connections open.
  SetCloseOnExecTree(link_.endpoint_->fd());
}

void Handshake::SendFailure(int socket, const Failure& failure) {
  std::string text = failure.message;
  if (failure.error_number) text += ": " + std::generic_category().message(failure.error_number);
  net::SendFrame(socket, wire::Encode(Kind::kHandshakeFailed, Bytes(text.begin(), text.end())));
}

// Neither end connects until the other has its hello, since a peer of version 1 drops all packets
// until then.
Bytes Handshake::ExchangeHellos(const PortGuard& guard) {
  const auto peer = net::PeerAddress(link_.socket_);
  if (!peer) throw Closed();
  const Bytes hello = Hello(guard.ips(), link_.endpoint_->address());
  if (is_importer_) link_.SendFrame(hello);
  Bytes peer_hello = PayloadOf(Kind::kHello, link_.ReceiveFrame());
  peer_ips_ = TakeIps(peer_hello);
  peer_ips_.push_back(peer->ip);
  link_.version_ = peer_ips_[0] == kVersion2Marker ? 2 : 1;
  link_.SendFrame(is_importer_ ? wire::Encode(Kind::kAdmitted) : hello);
  if (!is_importer_) PayloadOf(Kind::kAdmitted, link_.ReceiveFrame());
  return peer_hello;
}

void Handshake::Connect(PortGuard& guard, const Bytes& worker_address) {
  // On the heap, because UCX may run the callback after this function has thrown.
  const auto is_connected = std::make_shared<bool>(false);
  link_.endpoint_->Connect(worker_address, [&link = link_, is_connected] {
    *is_connected = true;
    link.SendFrame(wire::Encode(Kind::kConnected));
  });
  for (;;) {
    while (const auto message = net::ReceiveFrame(link_.socket_, wire::kMaxBytes)) {
      HandleMessage(guard, *message);
      if (*is_connected && peer_is_connected_) return;
    }
    bool has_verdicts = false;
    if (questions_.empty()) {
      const auto unknown = guard.Progress(*is_connected);
      for (const auto& connection : unknown) Judge(guard, connection);
      has_verdicts = !unknown.empty() && questions_.empty();
    }
    if (*is_connected && peer_is_connected_) return;
    link_.CheckHandshakeMayContinue();
    if (!questions_.empty()) {
      link_.Sleep(POLLIN, -1, link_.deadline_);
    } else if (!has_verdicts && link_.endpoint_->Arm()) {
      link_.Sleep(POLLIN, link_.endpoint_->fd(), link_.deadline_);
    }
  }
}

// Other users of the peer's machine have its addresses too, so only the peer can tell.
void Handshake::Judge(PortGuard& guard, const PortGuard::Connection& connection) {
  const bool has_peer_ip = std::count(peer_ips_.begin(), peer_ips_.end(), connection.source.ip);
  if (!has_peer_ip || link_.version_ == 1) return guard.SetVerdict(connection, has_peer_ip);
  link_.SendFrame(wire::Encode(Kind::kIsThisYours, Encode(connection)));
  questions_.push_back(connection);
}

void Handshake::HandleMessage(PortGuard& guard, const Bytes& message) {
  PortGuard::Connection connection;
  if (IsOfKind(Kind::kIsThisYours, message) &&
      message.size() == wire::kHeaderBytes + sizeof connection) {
    std::memcpy(&connection, &message[wire::kHeaderBytes], sizeof connection);
    link_.SendFrame(wire::Encode(Kind::kVerdict, {guard.IsOurs(connection)}));
  } else if (IsOfKind(Kind::kVerdict, message) && !questions_.empty()) {
    guard.SetVerdict(questions_.front(), PayloadOf(Kind::kVerdict, message) == Bytes{1});
    questions_.pop_front();
  } else {
    PayloadOf(Kind::kConnected, message);
    peer_is_connected_ = true;
  }
}

ucp::NamedValues Handshake::UcxSettings() const {
  const auto local = net::LocalAddress(link_.socket_);
  if (!local) throw Closed();
  const std::pair<std::string, std::string> substitutions[] = {
      {"{interface}", net::InterfaceWith(local->ip).value_or("all")},
      {"{family}", net::IsV4(local->ip) ? "inet" : "inet6"}};
  ucp::NamedValues values = link_.settings_->values;
  for (auto& [name, value] : values) {
    for (const auto& [placeholder, replacement] : substitutions) {
      if (value.rfind(placeholder, 0) == 0) value.replace(0, placeholder.size(), replacement);
    }
  }
  return values;
}

void Handshake::CheckPeer(Clock::duration timeout) {
  if (link_.is_stopping_) throw Closed();
  if (!link_.Sleep(POLLRDHUP, -1, Clock::now() + timeout)) return;
  for (Bytes message; (message = link_.ReceiveFrame()).size() >= wire::kHeaderBytes;)
    ThrowIfPeerEnded(message);
  throw Closed();
}

}  // namespace memlane::ucx
