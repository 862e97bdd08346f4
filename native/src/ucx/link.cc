#include "ucx/link.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "net/tcp.h"
#include "ucx/socket_filter.h"

namespace memlane::ucx {
namespace {

using wire::Kind;

constexpr size_t kMaxFreeStagingBuffers = 32;

// The fds that a link opens while it connects, and the fds to leave for the rest of the process.
constexpr size_t kFdsToConnect = 8, kSpareFds = 32;

// How long after its UCX endpoint fails a peer's TCP connection may take to close.
constexpr std::chrono::milliseconds kCloseDelay(250);

// The links whose threads may be inside UCX. Never destroyed, since an atexit handler uses it.
struct RunningLinks {
  static RunningLinks& Get() {
    static auto* const running = new RunningLinks;
    return *running;
  }

  std::mutex mutex;
  std::condition_variable link_ended;
  std::set<Link*> links;
  bool is_exiting = false;
};

Failure PeerFailure(const char* code, std::string message) {
  return {"peer", code, std::move(message)};
}

Failure Closed() { return PeerFailure("CLOSED", "the connection was closed"); }

// UCX must not run out of fds. After one failed accept, no later worker can listen on that fd
// number.
void CheckFreeFds(size_t wanted) {
  rlimit limit;
  CheckSystem("getrlimit", getrlimit(RLIMIT_NOFILE, &limit));
  for (int fd = std::min<rlim_t>(limit.rlim_cur, INT32_MAX); wanted && fd-- > 0;) {
    wanted -= fcntl(fd, F_GETFD) == -1;
  }
  if (wanted) throw SystemFailure("checking for free file descriptors for UCX", EMFILE);
}

// A hello holds the number of IP addresses that the worker listens on, those addresses, and then
// the UCP worker address.
Bytes Hello(const std::vector<net::Ip>& ips, const Bytes& worker_address) {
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

Link::Link(std::shared_ptr<const Settings> settings)
    : settings_(std::move(settings)),
      wake_(CheckSystem("eventfd", eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) {
  free_staging_.reserve(kMaxFreeStagingBuffers);
}

void Link::StopAllAtExit() {
  [[maybe_unused]] static const int once = std::atexit([] {
    RunningLinks& running = RunningLinks::Get();
    std::unique_lock lock(running.mutex);
    running.is_exiting = true;
    for (Link* link : running.links) link->Stop();
    running.link_ended.wait_for(lock, std::chrono::seconds(3),
                                [&] { return running.links.empty(); });
  });
}

void Link::Start() {
  RunningLinks& running = RunningLinks::Get();
  std::lock_guard lock(running.mutex);
  if (running.is_exiting) throw SystemFailure("exit", ECANCELED);
  size_t connecting = 1;
  for (const Link* link : running.links) connecting += !link->is_wired_up_;
  CheckFreeFds(connecting * kFdsToConnect + kSpareFds);
  std::thread(&Link::Main, this).detach();
  running.links.insert(this);
}

void Link::Stop() {
  is_stopping_ = true;
  Wake();
}

void Link::Join() {
  Stop();
  RunningLinks& running = RunningLinks::Get();
  std::unique_lock lock(running.mutex);
  running.link_ended.wait(lock, [&] { return !running.links.count(this); });
}

void Link::Wake() {
  if (!is_woken_.exchange(true)) eventfd_write(wake_.get(), 1);
}

void Link::Main() {
  pthread_setname_np(pthread_self(), "memlane-link");
  Value reason = CatchFailure([&] {
    Run();
    return Value();
  });
  const Failure* const failure = std::get_if<Failure>(&reason);
  if (failure && !is_wired_up_ && std::strcmp(failure->source, "peer") != 0) {
    std::string text = failure->message;
    if (failure->error_number)
      text += ": " + std::generic_category().message(failure->error_number);
    net::SendFrame(socket_, wire::Encode(Kind::kHandshakeFailed, Bytes(text.begin(), text.end())));
  }
  if (!is_wired_up_) shutdown(socket_, SHUT_WR);
  endpoint_.reset();
  Ended(std::move(reason));

  RunningLinks& running = RunningLinks::Get();
  std::lock_guard lock(running.mutex);
  running.links.erase(this);
  running.link_ended.notify_all();
}

bool Link::Sleep(short events, int other_fd, Clock::time_point limit) {
  pollfd watched[] = {{socket_, events, 0}, {wake_.get(), POLLIN, 0}, {other_fd, POLLIN, 0}};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp<Clock::duration>(limit - Clock::now(), {}, std::chrono::hours(24)));
  poll(watched, std::size(watched), left.count());
  eventfd_t unused;
  if (watched[1].revents) eventfd_read(wake_.get(), &unused);
  return watched[0].revents;
}

void Link::AwaitSocket(short events) {
  do {
    if (is_stopping_) throw Closed();
    if (Clock::now() >= deadline_) throw Failure{"network", "SILENT", "peerTimeout ran out"};
    if (endpoint_ && !endpoint_->Arm()) return;
  } while (!Sleep(events, endpoint_ ? endpoint_->fd() : -1, deadline_) && !endpoint_);
}

void Link::SendFrame(const Bytes& message) const {
  const int error = net::SendFrame(socket_, message);
  // If the peer has closed, its earlier messages can still be received.
  if (error && error != EPIPE && error != ECONNRESET) throw SystemFailure("send", error);
}

Bytes Link::ReceiveFrame() {
  for (;;) {
    if (auto message = net::ReceiveFrame(socket_, wire::kMaxBytes)) return *message;
    AwaitSocket(POLLIN);
  }
}

Bytes Link::Expect(Kind kind) { return PayloadOf(kind, ReceiveFrame()); }

ucp::NamedValues Link::UcxSettings() const {
  const auto local = net::LocalAddress(socket_);
  if (!local) throw Closed();
  const std::pair<std::string, std::string> substitutions[] = {
      {"{interface}", net::InterfaceWith(local->ip).value_or("all")},
      {"{family}", net::IsV4(local->ip) ? "inet" : "inet6"}};
  ucp::NamedValues values = settings_->values;
  for (auto& [name, value] : values) {
    for (const auto& [placeholder, replacement] : substitutions) {
      if (value.rfind(placeholder, 0) == 0) value.replace(0, placeholder.size(), replacement);
    }
  }
  return values;
}

void Link::CheckPeer(Clock::duration timeout) {
  if (is_stopping_) throw Closed();
  if (!Sleep(POLLRDHUP, -1, Clock::now() + timeout)) return;
  for (Bytes message; (message = ReceiveFrame()).size() >= wire::kHeaderBytes;)
    ThrowIfPeerEnded(message);
  throw Closed();
}

void Link::WireUp(bool is_initiator) {
  try {
    Connect(is_initiator);
  } catch (const Failure& failure) {
    // UCX also fails when the peer has given up. In that case report the peer's reason.
    if (std::strcmp(failure.source, "ucx") == 0) CheckPeer(kCloseDelay);
    throw;
  }
  is_wired_up_ = true;
}

// Neither end connects until the other's socket filter admits it, and neither closes its filter
// until both are connected.
void Link::Connect(bool is_initiator) {
  const auto peer = net::PeerAddress(socket_);
  if (!peer) throw Closed();
  const auto create_worker = [&] {
    return endpoint_.emplace(UcxSettings(), [this](Message& message) { Handle(message); })
        .address();
  };
  const SocketFilter filter([&] { CheckPeer({}); }, create_worker);
  const Bytes hello = Hello(filter.ips(), endpoint_->address());

  // The importer needs no deadline here, since TypeScript enforces openTimeout.
  if (!is_initiator) deadline_ = Clock::now() + settings_->peer_timeout;
  if (is_initiator) SendFrame(hello);
  Bytes peer_hello = Expect(Kind::kHello);
  std::vector<net::Ip> ips = TakeIps(peer_hello);
  ips.push_back(peer->ip);
  filter.Admit(ips);
  SendFrame(is_initiator ? wire::Encode(Kind::kAdmitted) : hello);
  if (!is_initiator) Expect(Kind::kAdmitted);

  // On the heap, because UCX may run the callback after this function has thrown.
  const auto is_connected = std::make_shared<bool>(false);
  endpoint_->Connect(peer_hello, [this, is_connected] {
    *is_connected = true;
    SendFrame(wire::Encode(Kind::kConnected));
  });
  for (bool peer_is_connected = false;; AwaitSocket(POLLIN)) {
    if (const auto message = net::ReceiveFrame(socket_, wire::kMaxBytes)) {
      PayloadOf(Kind::kConnected, *message);
      peer_is_connected = true;
    }
    while (endpoint_->Progress() && !*is_connected) continue;
    if (*is_connected && peer_is_connected) break;
  }
  filter.Close();
}

bool Link::ProgressOrSleep(Clock::time_point limit) {
  const bool progressed = endpoint_->Progress();
  const bool was_woken = is_woken_.load(std::memory_order_relaxed) && is_woken_.exchange(false);
  const auto now = Clock::now();
  if (progressed) last_traffic_ = now;
  if (progressed || was_woken) {
    last_progress_ = now;
  } else if (now - last_progress_ < settings_->spin) {
    SpinPause(now - last_progress_);
  } else if (endpoint_->Arm() && Sleep(POLLIN, endpoint_->fd(), limit)) {
    // The peer sends nothing after the handshake, so a readable socket has closed or failed.
    net::CheckConnection(socket_);
    throw Closed();
  }
  return was_woken;
}

std::shared_ptr<uint8_t> Link::TakeStagingBuffer() {
  if (free_staging_.empty()) free_staging_.emplace_back(new uint8_t[kMaxDataBytes]);
  uint8_t* const staging = free_staging_.back().release();
  free_staging_.pop_back();
  return {staging, [this](uint8_t* used) {
            std::unique_ptr<uint8_t[]> spare(used);
            if (free_staging_.size() < kMaxFreeStagingBuffers)
              free_staging_.push_back(std::move(spare));
          }};
}

void Link::SendFrom(MemoryAccessor& accessor, const Ranges& ranges, Bytes header) {
  if (accessor.is_host() && ranges.size() == 1) {
    return endpoint_->Send(std::move(header), ToPointer(ranges[0].address), ranges[0].size, {});
  }
  const auto staging = TakeStagingBuffer();
  accessor.Gather(ranges, staging.get());
  endpoint_->Send(std::move(header), staging.get(), SizeOf(ranges), [staging] {});
}

void Link::ReceiveInto(Message& message, std::shared_ptr<MemoryAccessor> accessor, Ranges ranges,
                       ReceiveCallback on_received) {
  if (message.is_rendezvous && accessor->is_host() && ranges.size() == 1) {
    return endpoint_->Fetch(message, ToPointer(ranges[0].address),
                            [on_received] { on_received(nullptr); });
  }
  auto scatter = [accessor, ranges = std::move(ranges),
                  on_received = std::move(on_received)](const void* bytes) {
    const Value outcome = CatchFailure([&] {
      accessor->Scatter(static_cast<const uint8_t*>(bytes), ranges);
      return Value();
    });
    on_received(std::get_if<Failure>(&outcome));
  };
  if (!message.is_rendezvous) return scatter(message.data);
  const auto staging = TakeStagingBuffer();
  endpoint_->Fetch(message, staging.get(),
                   [staging, scatter = std::move(scatter)] { scatter(staging.get()); });
}

}  // namespace memlane::ucx
