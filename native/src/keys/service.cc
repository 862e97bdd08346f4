#include "keys/service.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "core/idle_spin.h"
#include "core/scope_exit.h"
#include "net/tcp.h"

namespace memlane {
namespace {

using wire::Kind;

constexpr uint64_t kStopId = 1, kSocketId = 2, kTcpSocketId = 3;

// Anyone can connect, so limit the fds used by connections that have not yet sent a valid secret.
constexpr size_t kMaxUnauthenticated = 256;

Fd AcceptFrom(const Fd& socket) {
  return Fd(accept4(socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

std::string AddressOfPeer(int socket) {
  const auto peer = net::PeerAddress(socket);
  return peer ? net::TextOf(peer->ip) : "unknown";
}

}  // namespace

KeyService::Connection::Connection(Fd fd, bool is_tcp)
    : socket(std::move(fd)),
      is_tcp(is_tcp),
      peer(socket.Peer()),
      address(is_tcp ? AddressOfPeer(socket.fd()) : "") {}

std::optional<Bytes> KeyService::Connection::Receive() const {
  // Read little from an unauthenticated peer, but enough to recognize a newer version's request.
  constexpr size_t kMaxRequestBytes = 256;
  if (is_tcp) return net::ReceiveFrame(socket.fd(), kMaxRequestBytes);
  auto message = socket.Receive(false);
  return message ? std::optional(std::move(message->bytes)) : std::nullopt;
}

int KeyService::Connection::Send(Kind kind) const {
  return is_tcp ? net::SendFrame(socket.fd(), wire::Encode(kind)) : socket.Send(wire::Encode(kind));
}

// A failure leaves the connection open, since the importer has yet to unmap the earlier batches.
void KeyService::Connection::SendNextBatch() {
  if (batches_sent == batches->count()) return;
  // A connection that kept them could be the memory's last holder, and free it on this thread.
  const auto source = batches;
  if (batches_sent + 1 == source->count()) batches.reset();
  try {
    const auto [payload, fds] = source->Export(batches_sent++);
    if (socket.Send(wire::Encode(Kind::kBatch, payload), fds)) Send(Kind::kTooManyConnections);
  } catch (const Failure& failure) {
    // The driver has no error of its own for a process that is out of fds.
    if (failure.code == "CUDA_ERROR_OPERATING_SYSTEM") {
      Send(Kind::kTooManyConnections);
    } else {
      socket.Send(wire::Encode(Kind::kExportFailed, {failure.code.begin(), failure.code.end()}));
    }
  }
}

Record KeyService::Connection::DescribePeer() const {
  return {{"pid", Number(peer.pid)}, {"uid", Number(peer.uid)}, {"address", address}};
}

KeyService::KeyService(std::string address, Limits limits, Listener listener)
    : address_(std::move(address)),
      limits_(limits),
      listener_(std::move(listener)),
      epoll_(CheckSystem("epoll_create1", epoll_create1(EPOLL_CLOEXEC))),
      stop_(CheckSystem("eventfd", eventfd(0, EFD_CLOEXEC))),
      reserved_fd_(CheckSystem("eventfd", eventfd(0, EFD_CLOEXEC))),
      socket_(Socket::Listen(address_)),
      last_id_(kTcpSocketId) {
  AddToEpoll(stop_.get(), kStopId);
  AddToEpoll(socket_.get(), kSocketId);
  thread_ = std::thread(&KeyService::Run, this);
}

KeyService::~KeyService() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
  if (address_[0] != '\0') unlink(address_.c_str());
  // Stop all sessions before joining any, since each may wait briefly for its importer.
  for (const auto& [id, connection] : connections_) {
    if (connection.session) connection.session->FinishAll();
  }
}

void KeyService::Rebind() {
  Fd fd = Socket::Listen(address_);
  std::lock_guard lock(mutex_);
  try {
    AddToEpoll(fd.get(), kSocketId);
  } catch (...) {
    unlink(address_.c_str());  // So that the next attempt finds the file missing.
    throw;
  }
  // Closing the old socket would reset the connections in its backlog.
  pollfd old{socket_.get(), POLLIN, 0};
  for (int i = 0; i < SOMAXCONN && poll(&old, 1, 0) > 0; ++i) HandleReadable(kSocketId);
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket_.get(), nullptr);
  socket_ = std::move(fd);
}

uint64_t KeyService::AddSocket(const std::string& address) {
  Fd fd = Socket::Listen(address);
  std::lock_guard lock(mutex_);
  const uint64_t id = ++last_id_;
  AddToEpoll(fd.get(), id);
  added_sockets_[id] = std::move(fd);
  return id;
}

void KeyService::RemoveSocket(uint64_t id) {
  std::lock_guard lock(mutex_);
  const auto node = added_sockets_.extract(id);
  if (node) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, node.mapped().get(), nullptr);
}

net::Address KeyService::Listen(const std::string& host, uint16_t port, size_t max_sessions) {
  Fd fd = net::Listen(host, port);
  std::lock_guard lock(mutex_);
  if (tcp_socket_.get() >= 0) throw BadArgument("the service is already listening");
  const auto bound = net::LocalAddress(fd.get());
  if (!bound) throw SystemFailure("getsockname");
  AddToEpoll(fd.get(), kTcpSocketId);
  tcp_socket_ = std::move(fd);
  max_sessions_ = max_sessions;
  return *bound;
}

void KeyService::StopListening() {
  std::lock_guard lock(mutex_);
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, tcp_socket_.get(), nullptr);
  shutdown(tcp_socket_.get(), SHUT_RDWR);  // A child between fork and exec may have a copy.
  tcp_socket_ = Fd();
}

uint64_t KeyService::Offer(OfferSpec spec) {
  if (spec.payload.size() > wire::kMaxBytes - wire::kHeaderBytes ||
      spec.fds.size() > wire::kMaxFds) {
    throw SystemFailure("offer", EMSGSIZE);
  }
  std::lock_guard lock(mutex_);
  const uint64_t id = ++last_id_;
  if (!offers_by_secret_.emplace(spec.secret, id).second) throw BadArgument("the secret is in use");
  offers_[id].spec = std::move(spec);
  return id;
}

void KeyService::Withdraw(uint64_t offer) {
  std::lock_guard lock(mutex_);
  const auto found = offers_.find(offer);
  if (found == offers_.end()) return;
  Entry& entry = found->second;
  if (entry.spec) offers_by_secret_.erase(entry.spec->secret);
  entry.spec.reset();
  RemoveIfDrained(offer);
}

void KeyService::AnnounceOwnerGone(uint64_t offer) {
  std::lock_guard lock(mutex_);
  const auto found = offers_.find(offer);
  if (found == offers_.end()) return;
  for (const auto& [id, key] : found->second.importers) {
    const Connection& connection = connections_.at(id);
    if (connection.session) {
      connection.session->Finish(key);
    } else {
      connection.Send(Kind::kOwnerGone);
    }
  }
}

size_t KeyService::CountImporters(uint64_t offer, bool only_remote) {
  std::lock_guard lock(mutex_);
  const auto found = offers_.find(offer);
  if (found == offers_.end()) return 0;
  return only_remote ? found->second.remote_importers : found->second.importers.size();
}

List KeyService::ListImporters(uint64_t offer) {
  std::lock_guard lock(mutex_);
  List importers;
  const auto found = offers_.find(offer);
  if (found == offers_.end()) return importers;
  for (const auto& [id, key] : found->second.importers)
    importers.emplace_back(connections_.at(id).DescribePeer());
  return importers;
}

void KeyService::Run() {
  pthread_setname_np(pthread_self(), "memlane-keys");
  Clock::duration spin{};
  for (int timeout = -1;;) {
    epoll_event events[64];
    int count = 0;
    const auto wait = [&](int milliseconds) {
      return (count = epoll_wait(epoll_.get(), events, std::size(events), milliseconds)) > 0;
    };
    if (!SpinForWork(spin, [&] { return wait(0); })) wait(timeout);
    std::lock_guard lock(mutex_);
    for (int i = 0; i < count; ++i) {
      const uint64_t id = events[i].data.u64;
      if (id == kStopId) return;
      HandleReadable(id);
    }
    timeout = CloseTimedOutConnections();
    spin = spin_until_ - Clock::now();
  }
}

// An error on one connection closes only that connection.
void KeyService::HandleReadable(uint64_t id) {
  const Fd* const listening = ListeningSocket(id);
  try {
    listening ? Accept(*listening) : Serve(id);
  } catch (...) {
    Close(listening ? last_id_ : id);
  }
}

const Fd* KeyService::ListeningSocket(uint64_t id) const {
  if (id == kSocketId) return &socket_;
  if (id == kTcpSocketId) return &tcp_socket_;
  const auto added = added_sockets_.find(id);
  return added == added_sockets_.end() ? nullptr : &added->second;
}

void KeyService::AddToEpoll(int fd, uint64_t id) {
  epoll_event event{EPOLLIN, {}};
  event.data.u64 = id;
  CheckSystem("epoll_ctl", epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event));
}

void KeyService::Accept(const Fd& socket) {
  const bool is_tcp = &socket == &tcp_socket_;
  const uint64_t id = ++last_id_;
  if (deadlines_.size() >= kMaxUnauthenticated || connections_.size() >= limits_.connections)
    EvictUnauthenticated();
  Fd fd = AcceptFrom(socket);
  if (fd.get() < 0) {
    if ((errno == EMFILE || errno == ENFILE) && !EvictUnauthenticated()) RefuseWhenOutOfFds(socket);
  } else if (connections_.size() >= limits_.connections) {
    Connection(std::move(fd), is_tcp).Send(Kind::kTooManyConnections);
  } else {
    AddToEpoll(connections_.try_emplace(id, std::move(fd), is_tcp).first->second.fd(), id);
    deadlines_[id] = Clock::now() + limits_.request_timeout;
    Serve(id);
  }
}

// Closes the oldest unauthenticated connection. Returns false if there is none.
bool KeyService::EvictUnauthenticated() {
  while (!deadlines_.empty()) {
    const uint64_t id = deadlines_.begin()->first;
    Serve(id);  // Its request may have just arrived.
    const auto found = connections_.find(id);
    if (found == connections_.end()) return true;
    if (found->second.is_granted) continue;
    found->second.Send(Kind::kTooManyConnections);
    Close(id);
    return true;
  }
  return false;
}

void KeyService::RefuseWhenOutOfFds(const Fd& socket) {
  reserved_fd_ = Fd();
  const int error =
      Connection(AcceptFrom(socket), &socket == &tcp_socket_).Send(Kind::kTooManyConnections);
  reserved_fd_ = Fd(eventfd(0, EFD_CLOEXEC));
  // Another thread took the freed fd, so the connection is still queued. Do not spin on it.
  if (error == EBADF) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void KeyService::Serve(uint64_t id) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  Connection& connection = found->second;
  if (connection.session) return ServeSession(id, connection);
  if (connection.is_handed_over) {
    pollfd closing{connection.fd(), POLLRDHUP, 0};
    if (poll(&closing, 1, 0) > 0) Close(id);
    return;
  }
  const auto message = connection.Receive();
  if (!message) return;
  if (message->empty()) return Close(id);
  if (connection.batches && *message == wire::Encode(Kind::kNextBatch)) {
    // JavaScript must not wait for the driver. Only this thread uses a granted connection's batches
    // or closes it.
    mutex_.unlock();
    const ScopeExit relock([this] { mutex_.lock(); });
    return connection.SendNextBatch();
  }
  // Ignore other messages after the grant. The importer holds the memory until it disconnects.
  if (connection.is_granted) return;
  if (const auto refusal = Grant(id, connection, *message)) {
    connection.Send(*refusal);
    Close(id);
  }
}

std::optional<Kind> KeyService::Grant(uint64_t id, Connection& connection, const Bytes& request) {
  const auto parsed = wire::ParseOpen(request.data(), request.size());
  if (const Kind* refusal = std::get_if<Kind>(&parsed)) return *refusal;

  const auto known = offers_by_secret_.find(std::get<wire::Secret>(parsed));
  if (known == offers_by_secret_.end()) return Kind::kUnknownSecret;
  const Entry& entry = offers_.at(known->second);
  const auto refusal = connection.is_tcp        ? StartSession(*entry.spec, id, connection)
                       : entry.spec->hands_over ? GrantAndHandOver(*entry.spec, id, connection)
                                                : GrantLocal(*entry.spec, connection);
  if (refusal) return refusal;
  connection.is_granted = true;
  deadlines_.erase(id);
  AddImporter(id, connection, 0, known->second);
  const auto now = Clock::now();
  if (now - std::exchange(last_grant_, now) < limits_.spin) spin_until_ = now + limits_.spin;
  return std::nullopt;
}

std::optional<Kind> KeyService::GrantLocal(const OfferSpec& spec, Connection& connection) const {
  if (spec.payload.empty()) return Kind::kWrongTransport;
  if (!spec.any_user && connection.peer.uid != geteuid()) return Kind::kWrongUser;
  const Bytes grant = wire::Encode(Kind::kGrant, spec.payload);
  if (connection.socket.Send(grant, spec.fds)) return Kind::kTooManyConnections;
  connection.batches = spec.batches;
  return std::nullopt;
}

// This thread keeps its own fd, and from now on watches it only for the importer's close.
std::optional<Kind> KeyService::GrantAndHandOver(const OfferSpec& spec, uint64_t id,
                                                 Connection& connection) {
  Fd copy(fcntl(connection.fd(), F_DUPFD_CLOEXEC, 0));
  if (copy.get() < 0) return Kind::kTooManyConnections;
  if (const auto refusal = GrantLocal(spec, connection)) return refusal;
  epoll_event event{EPOLLRDHUP, {}};
  event.data.u64 = id;
  CheckSystem("epoll_ctl", epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, connection.fd(), &event));
  connection.is_handed_over = true;
  connection.copy = std::make_shared<Socket>(std::move(copy));
  return std::nullopt;
}

void KeyService::AddImporter(uint64_t id, Connection& connection, uint64_t key, uint64_t offer) {
  Entry& entry = offers_.at(offer);
  connection.offers[key] = offer;
  entry.importers.emplace(id, key);
  entry.remote_importers += connection.is_tcp;
  remote_importers_ += connection.is_tcp;
  Report("open", offer, connection);
}

void KeyService::RemoveImporter(uint64_t id, Connection& connection, uint64_t key) {
  const auto node = connection.offers.extract(key);
  if (!node) return;
  const uint64_t offer = node.mapped();
  Entry& entry = offers_.at(offer);
  entry.importers.erase({id, key});
  entry.remote_importers -= connection.is_tcp;
  remote_importers_ -= connection.is_tcp;
  Report("close", offer, connection);
  RemoveIfDrained(offer);
}

void KeyService::Close(uint64_t id) {
  const auto node = connections_.extract(id);
  if (!node) return;
  deadlines_.erase(id);
  Connection& connection = node.mapped();
  // close() does not remove the fd from epoll while a child, between fork and exec, has a copy.
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, connection.fd(), nullptr);
  sessions_ -= connection.session != nullptr;
  // These must precede the event that lets the owner free the memory.
  connection.session.reset();
  connection.batches.reset();
  while (!connection.offers.empty())
    RemoveImporter(id, connection, connection.offers.begin()->first);
}

// Returns the milliseconds until the next deadline, or -1 if there is none.
int KeyService::CloseTimedOutConnections() {
  while (!deadlines_.empty()) {
    const auto [id, deadline] = *deadlines_.begin();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() > 0) return static_cast<int>(std::min<int64_t>(left.count(), INT32_MAX));
    Close(id);
  }
  return -1;
}

void KeyService::RemoveIfDrained(uint64_t offer) {
  const Entry& entry = offers_.at(offer);
  if (entry.spec || !entry.importers.empty()) return;
  offers_.erase(offer);
  listener_(Record{{"offer", Number(offer)}, {"event", std::string("drained")}});
}

void KeyService::Report(const char* event, uint64_t offer, Connection& connection) {
  const auto& spec = offers_.at(offer).spec;
  if (spec && spec->is_quiet && !connection.copy) return;
  Record report = connection.DescribePeer();
  report.emplace_back("offer", Number(offer));
  report.emplace_back("event", std::string(event));
  if (connection.copy) report.emplace_back("connection", std::exchange(connection.copy, nullptr));
  listener_(std::move(report));
}

}  // namespace memlane
