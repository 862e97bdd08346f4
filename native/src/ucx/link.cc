#include "ucx/link.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "host/fd_table.h"
#include "net/tcp.h"
#include "ucx/async_thread.h"
#include "ucx/handshake.h"

namespace memlane::ucx {
namespace {

constexpr size_t kMaxFreeStagingBuffers = 32;

// The fds that a link opens while it connects, and the fds to leave for the rest of the process.
// UCX must not run out: it stops listening at the first accept that fails.
constexpr size_t kFdsToConnect = 9, kSpareFds = 32;

// The address space that a link takes while it connects: a stack, a malloc arena and UCX's pools.
constexpr size_t kBytesToConnect = 128 << 20;

// UCX aborts or crashes if some of its allocations fail. The limit is that of `ulimit -v`.
void CheckFreeAddressSpace(size_t bytes) {
  void* const range = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (range == MAP_FAILED) throw SystemFailure("checking for address space for UCX", EAGAIN);
  munmap(range, bytes);
}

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

// Runs `copy`, and passes null or its failure to `done`.
void CopyNow(const std::function<void()>& copy, const CopyQueue::Done& done) {
  const Value outcome = CatchFailure(copy);
  done(std::get_if<Failure>(&outcome));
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
    const auto have_ended = [&] { return running.links.empty(); };
    if (running.link_ended.wait_for(lock, std::chrono::seconds(3), have_ended))
      async_thread::Stop();
  });
}

void Link::Start() {
  RunningLinks& running = RunningLinks::Get();
  std::lock_guard lock(running.mutex);
  if (running.is_exiting) throw SystemFailure("exit", ECANCELED);
  size_t connecting = 1;
  for (const Link* link : running.links) connecting += !link->is_wired_up_;
  CheckFreeFds("checking for free file descriptors for UCX",
               connecting * kFdsToConnect + kSpareFds);
  CheckFreeAddressSpace(connecting * kBytesToConnect);
  std::thread(&Link::Main, this).detach();
  running.links.insert(this);
}

void Link::Stop() {
  is_stopping_ = true;
  eventfd_write(wake_.get(), 1);  // Not Wake, which does nothing twice during the handshake.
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
  Value reason = CatchFailure([&] { Run(); });
  const Failure* const failure = std::get_if<Failure>(&reason);
  if (failure && !is_wired_up_ && std::strcmp(failure->source, "peer") != 0)
    Handshake::SendFailure(socket_, *failure);
  if (!is_wired_up_) shutdown(socket_, SHUT_WR);
  gathers_.Clear();
  scatters_.Clear();
  endpoint_.reset();
  Ended(std::move(reason));

  RunningLinks& running = RunningLinks::Get();
  std::lock_guard lock(running.mutex);
  running.links.erase(this);
  running.link_ended.notify_all();
}

bool Link::Sleep(short events, int other_fd, Clock::time_point limit) {
  pollfd watched[] = {{socket_, events, 0}, {wake_.get(), POLLIN, 0}, {other_fd, POLLIN, 0}};
  const timespec left =
      ToTimespec(std::clamp<Clock::duration>(limit - Clock::now(), {}, std::chrono::hours(24)));
  ppoll(watched, std::size(watched), &left, nullptr);
  eventfd_t unused;
  if (watched[1].revents) eventfd_read(wake_.get(), &unused);
  return watched[0].revents;
}

void Link::CheckHandshakeMayContinue() const {
  if (is_stopping_) throw Closed();
  if (Clock::now() >= deadline_) throw Failure{"network", "SILENT", "peerTimeout ran out"};
}

void Link::AwaitSocket(short events) {
  do {
    CheckHandshakeMayContinue();
  } while (!Sleep(events, -1, deadline_));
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

void Link::WireUp(bool is_importer) {
  Handshake(*this, is_importer).Run();
  is_wired_up_ = true;
}

bool Link::ProgressOrSleep(Clock::time_point limit, bool has_more_to_send) {
  const bool progressed = endpoint_->Progress();
  const bool was_woken = is_woken_.load(std::memory_order_relaxed) && is_woken_.exchange(false);
  const auto now = Clock::now();
  // A wait for this machine's GPU is not the peer's silence.
  if (progressed || gathers_.is_running() || scatters_.is_running()) last_traffic_ = now;
  const bool gathered = gathers_.Progress(now, !progressed && !has_more_to_send);
  const bool scattered = scatters_.Progress(now, !progressed);
  limit = std::min({limit, gathers_.due(now), scatters_.due(now)});

  if (progressed || was_woken || gathered || scattered) {
    last_progress_ = now;
  } else if (now - last_progress_ < settings_->spin) {
    SpinPause(now - last_progress_);
  } else if (endpoint_->Arm() && Sleep(POLLRDHUP, endpoint_->fd(), limit)) {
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

void Link::SendFrom(Data data, Bytes header, CopyQueue::Done done) {
  const size_t size = SizeOf(data.ranges);
  if (data.is_zero_copy()) {
    endpoint_->Send(std::move(header), ToPointer(data.ranges[0].address), size, [done] {});
    return done(nullptr);
  }
  const auto pinned = data.accessor->TakeBuffer(data.ranges);
  const auto staging = pinned ? pinned : TakeStagingBuffer();
  auto send = [this, staging, is_pinned = pinned != nullptr, size, header = std::move(header),
               done = std::move(done)](const Failure* failure) mutable {
    // A pinned buffer is mapped only for as long as some memory of its GPU is held.
    auto sent = [staging, holder = is_pinned ? done : nullptr] {};
    if (!failure) endpoint_->Send(std::move(header), staging.get(), size, std::move(sent));
    done(failure);
  };
  if (pinned) {
    gathers_.Add(data.accessor, {pinned.get(), std::move(data.ranges), data.allows_kernels},
                 std::move(send));
  } else {
    CopyNow([&] { data.accessor->Gather(data.ranges, staging.get(), data.allows_kernels); },
            std::move(send));
  }
}

void Link::ReceiveInto(Data data, Message& message, CopyQueue::Done done) {
  if (message.is_rendezvous && data.is_zero_copy()) {
    return endpoint_->Fetch(message, ToPointer(data.ranges[0].address), [done] { done(nullptr); });
  }
  const auto* const bytes = static_cast<const uint8_t*>(message.data);
  const auto pinned = data.accessor->TakeBuffer(data.ranges);
  if (!message.is_rendezvous && !pinned) {
    return CopyNow([&] { data.accessor->Scatter(bytes, data.ranges, data.allows_kernels); }, done);
  }
  const auto staging = pinned ? pinned : TakeStagingBuffer();
  auto scatter = [this, staging, is_pinned = pinned != nullptr, data = std::move(data),
                  done = std::move(done)]() mutable {
    if (is_pinned) {
      scatters_.Add(data.accessor, {staging.get(), std::move(data.ranges), data.allows_kernels},
                    [staging, done](const Failure* failure) { done(failure); });
    } else {
      CopyNow([&] { data.accessor->Scatter(staging.get(), data.ranges, data.allows_kernels); },
              done);
    }
  };
  if (message.is_rendezvous) return endpoint_->Fetch(message, staging.get(), std::move(scatter));
  std::copy_n(bytes, message.size, staging.get());
  scatter();
}

}  // namespace memlane::ucx
