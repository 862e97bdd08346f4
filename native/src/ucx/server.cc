#include "ucx/server.h"

#include <sys/eventfd.h>

#include "net/tcp.h"

namespace memlane::ucx {
namespace {

// How long an owner that is closing waits for the importer to receive its last replies.
constexpr std::chrono::seconds kCloseTimeout(1);

}  // namespace

Server::Server(std::shared_ptr<const Settings> settings, int socket, Bytes grant,
               std::shared_ptr<const ExposedRegions> regions)
    : Link(std::move(settings)),
      grant_(std::move(grant)),
      regions_(std::move(regions)),
      ended_(CheckSystem("eventfd", eventfd(0, EFD_CLOEXEC))) {
  socket_ = socket;
  Start();
}

void Server::Run() {
  net::EnableKeepAlive(socket_, settings_->peer_timeout);
  SendFrame(wire::Encode(wire::Kind::kGrant, grant_));
  WireUp(false);
  while (!is_stopping_) {
    if (ProgressOrSleep(NextPoll())) {
      std::unique_lock lock(reached_mutex_);
      const auto reached = std::exchange(reached_, {});
      lock.unlock();
      CompleteWaiters(reached);
    }
    for (auto& [region, counters] : gpu_counters_) {
      if (!waiters_.empty() && Clock::now() >= counters.next_poll())
        CompleteWaiters(counters.Poll());
    }
  }
  SendFarewell();
}

Clock::time_point Server::NextPoll() const {
  auto next = Clock::time_point::max();
  for (const auto& [region, counters] : gpu_counters_) next = std::min(next, counters.next_poll());
  return next;
}

// Delivers the replies to completed requests before closing. An owner often releases its memory in
// response to a transfer's notify, and that transfer must still succeed for the importer.
void Server::SendFarewell() {
  is_closing_ = true;
  const auto limit = Clock::now() + kCloseTimeout;
  for (const auto& [id, waiter] : std::exchange(waiters_, {})) {
    ReplyOnFailure(id, [&, id = id, &waiter = waiter] {
      const uint64_t value = waiter.region->accessor->LoadCounter(waiter.address);
      value >= waiter.at_least ? SendReply(id, Outcome::kDone, value) : void(--requests_);
    });
  }
  while (replies_ < requests_ && Clock::now() < limit) ProgressOrSleep(limit);
  SendReply(0, Outcome::kFarewell, replies_);
  while (Clock::now() < limit) ProgressOrSleep(limit);
}

void Server::Ended(Value) {
  waiters_.clear();
  gpu_counters_.clear();
  has_ended_ = true;
  eventfd_write(ended_.get(), 1);
}

void Server::Handle(Message& message) {
  if (is_closing_) return;
  Request request{};
  std::copy_n(message.header, std::min(message.header_size, sizeof request),
              reinterpret_cast<uint8_t*>(&request));
  if (request.verb == Verb::kCancel) return EndWaiter(request.id);

  ++requests_;
  if (request.count == 0 || request.count > kMaxRanges ||
      message.header_size != sizeof request + request.count * sizeof(Range)) {
    return SendReply(request.id, Outcome::kMalformed);
  }
  Ranges ranges(request.count);
  std::memcpy(ranges.data(), message.header + sizeof request, request.count * sizeof(Range));
  const auto& [offset, region] = *std::prev(regions_->upper_bound(ranges[0].address));
  const Outcome outcome = Validate(request.verb, offset, region, ranges, message.size);
  if (outcome != Outcome::kDone) return SendReply(request.id, outcome);
  ReplyOnFailure(request.id,
                 [&, &region = region] { Execute(request, region, std::move(ranges), message); });
}

Outcome Server::Validate(Verb verb, uint64_t region_offset, const ExposedRegion& region,
                         Ranges& ranges, size_t data_size) {
  const bool is_counter = verb == Verb::kRead || verb == Verb::kAdd || verb == Verb::kWatch;
  if (is_counter ? ranges.size() != 1 : verb != Verb::kPut && verb != Verb::kGet) {
    return Outcome::kMalformed;
  }
  if ((verb == Verb::kPut || verb == Verb::kAdd) && !region.is_writable) return Outcome::kReadOnly;

  const auto [start, region_size] = region.range;
  for (Range& range : ranges) {
    const uint64_t size = is_counter ? sizeof(uint64_t) : range.size;
    const uint64_t offset = range.address - region_offset;  // An earlier range wraps, and fails.
    if (offset > region_size || size > region_size - offset) return Outcome::kOutOfRange;
    range.address = start + offset;
  }
  if (is_counter) return ranges[0].address % 8 ? Outcome::kMalformed : Outcome::kDone;
  const size_t total = SizeOf(ranges);
  const bool fits = total <= kMaxDataBytes && data_size == (verb == Verb::kPut ? total : 0);
  return fits ? Outcome::kDone : Outcome::kMalformed;
}

void Server::Execute(const Request& request, const ExposedRegion& region, Ranges ranges,
                     Message& message) {
  const uint64_t id = request.id;
  const auto [address, operand] = ranges[0];
  MemoryAccessor& accessor = *region.accessor;
  switch (request.verb) {
    case Verb::kPut:
      return ReceiveInto(message, region.accessor, std::move(ranges),
                         [this, id](const Failure* failure) {
                           failure ? SendReply(id, Outcome::kFailed, 0, failure->message)
                                   : SendReply(id, Outcome::kDone);
                         });
    case Verb::kGet:
      SendFrom(accessor, ranges, Encode(Reply{id, Outcome::kDone, 0}));
      ++replies_;
      return;
    case Verb::kAdd:
      accessor.AddToCounter(address, operand);
      if (region.doorbell) HostCounter(region.doorbell).Add(1);
      return SendReply(id, Outcome::kDone);
    case Verb::kWatch:
      return StartWaiter(id, region, address, operand);
    default:
      return SendReply(id, Outcome::kDone, accessor.LoadCounter(address));
  }
}

void Server::StartWaiter(uint64_t id, const ExposedRegion& region, uint64_t address,
                         uint64_t at_least) {
  const uint64_t rings = region.doorbell ? HostCounter(region.doorbell).Load() : 0;
  const uint64_t value = region.accessor->LoadCounter(address);
  if (value >= at_least) return SendReply(id, Outcome::kDone, value);
  if (waiters_.count(id)) return SendReply(id, Outcome::kMalformed);

  std::unique_ptr<CounterWatch> watch;
  if (region.doorbell) {
    const auto [counters, is_new] = gpu_counters_.try_emplace(
        &region, *region.accessor, HostCounter(region.doorbell), [this] { Wake(); });
    counters->second.Add({id, address, at_least}, rings);
  } else {
    watch = std::make_unique<CounterWatch>(HostCounter(address), at_least, [this, id](Value seen) {
      std::lock_guard lock(reached_mutex_);
      reached_.emplace_back(id, std::move(seen));
      Wake();
    });
  }
  waiters_[id] = {&region, address, at_least, std::move(watch)};
}

void Server::CompleteWaiters(const PolledCounters::Outcomes& outcomes) {
  for (const auto& [id, seen] : outcomes) {
    if (!waiters_.erase(id)) continue;
    const BigInt* const value = std::get_if<BigInt>(&seen);
    if (!value) {
      SendReply(id, Outcome::kFailed, 0, std::get<Failure>(seen).message);
    } else {
      SendReply(id, Outcome::kDone, value->value);
    }
  }
}

void Server::EndWaiter(uint64_t id) {
  const auto node = waiters_.extract(id);
  if (!node) return;
  const Waiter& waiter = node.mapped();
  if (waiter.region->doorbell)
    gpu_counters_.at(waiter.region).Remove({id, waiter.address, waiter.at_least});
  ReplyOnFailure(id, [&] {
    SendReply(id, Outcome::kDone, waiter.region->accessor->LoadCounter(waiter.address));
  });
}

void Server::SendReply(uint64_t id, Outcome outcome, uint64_t value, const std::string& text) {
  constexpr size_t kMaxText = 200;
  const Reply reply{id, outcome, value};
  endpoint_->Send(Encode(reply, text.data(), std::min(text.size(), kMaxText)), nullptr, 0, {});
  ++replies_;
}

void Server::ReplyOnFailure(uint64_t id, const std::function<void()>& action) {
  try {
    action();
  } catch (const Failure& failure) {
    SendReply(id, Outcome::kFailed, 0, failure.message);
  }
}

}  // namespace memlane::ucx
