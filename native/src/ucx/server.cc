#include "ucx/server.h"

#include <sys/eventfd.h>

#include "net/tcp.h"

namespace memlane::ucx {
namespace {

// How long an owner that is closing waits for the importer to receive its last replies.
constexpr std::chrono::seconds kCloseTimeout(1);

}  // namespace

std::unique_ptr<Session> UcxExposure::Serve(int socket) const {
  return std::make_unique<Server>(shared_from_this(), socket);
}

Server::Server(std::shared_ptr<const UcxExposure> first_key, int socket)
    : Link(first_key->settings),
      has_events_(CheckSystem("eventfd", eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) {
  socket_ = socket;
  keys_[0] = Hold(0, std::move(first_key));
  Start();
}

std::vector<Session::Event> Server::TakeEvents() {
  std::lock_guard lock(mutex_);
  eventfd_t unused;
  eventfd_read(has_events_.get(), &unused);
  return std::exchange(events_, {});
}

void Server::Grant(uint64_t key, std::shared_ptr<const Exposure> exposure) {
  Submit([this, key, exposure = std::static_pointer_cast<const UcxExposure>(exposure)]() mutable {
    Key held = Hold(key, std::move(exposure));
    if (AnswerOpen(key, held->grant)) keys_[key] = std::move(held);
  });
}

void Server::Refuse(uint64_t key, wire::Kind refusal) {
  Submit([this, key, refusal] { AnswerOpen(key, wire::Encode(refusal)); });
}

void Server::Finish(uint64_t key) {
  if (!is_wired_up_) return Stop();
  Submit([this, key] {
    if (RemoveKey(key) && version_ > 1)
      endpoint_->Send(Encode(Reply{0, Outcome::kKeyReleased, key}), nullptr, 0, {});
  });
}

void Server::Submit(std::function<void()> command) {
  std::lock_guard lock(mutex_);
  commands_.push_back(std::move(command));
  Wake();
}

void Server::RunCommands() {
  std::unique_lock lock(mutex_);
  const auto commands = std::exchange(commands_, {});
  lock.unlock();
  for (const auto& command : commands) command();
}

void Server::Post(const Event& event) {
  std::lock_guard lock(mutex_);
  if (events_.empty()) eventfd_write(has_events_.get(), 1);
  events_.push_back(event);
}

Server::Key Server::Hold(uint64_t number, std::shared_ptr<const UcxExposure> exposure) {
  const UcxExposure* const pointer = exposure.get();
  return Key(pointer, [this, number, exposure = std::move(exposure)](const UcxExposure*) mutable {
    exposure.reset();
    draining_.erase(number);
    Post({Event::kClosed, number, {}});
  });
}

void Server::Run() {
  net::EnableKeepAlive(socket_, settings_->peer_timeout);
  SendFrame(keys_.at(0)->grant);
  WireUp(false);
  while (!is_stopping_ && !(keys_.empty() && opening_.empty())) {
    // `now` is read before the sleep, so that a pause of this process is not taken for the peer's.
    const auto now = Clock::now();
    if (ProgressOrSleep(std::min(waiters_.next_poll(), DrainDeadline()))) RunCommands();
    for (const auto& [id, seen] : waiters_.TakeReached()) {
      const BigInt* const value = std::get_if<BigInt>(&seen);
      value ? SendReply(id, Outcome::kDone, value->value)
            : SendReply(id, Outcome::kFailed, 0, std::get<Failure>(seen).message);
    }
    if (now >= DrainDeadline()) throw PeerFailure("SILENT", "it did not answer");
  }
  SendFarewell();
}

// UCX cannot cancel one message. So if an importer stops in the middle of one, only the end of the
// whole link frees that key's memory.
Clock::time_point Server::DrainDeadline() const {
  auto first = Clock::time_point::max();
  for (const auto& [key, since] : draining_) first = std::min(first, since);
  return draining_.empty() ? first : std::max(first, last_traffic_) + settings_->peer_timeout;
}

bool Server::RemoveKey(uint64_t key) {
  const auto node = keys_.extract(key);
  if (!node) return false;
  for (const uint64_t id : waiters_.IdsOf(key)) {
    ReplyOnFailure(id, [&] {
      const CounterWaiters::Waiter waiter = *waiters_.Remove(id);
      const uint64_t value = waiter.region->accessor->LoadCounter(waiter.address);
      if (value >= waiter.at_least) return SendReply(id, Outcome::kDone, value);
      // Version 1 has no such reply. Its link is about to end, which fails the watch.
      version_ > 1 ? SendReply(id, Outcome::kNoSuchKey) : void(--requests_);
    });
  }
  draining_[key] = Clock::now();
  return true;
}

// Delivers the replies to completed requests before closing. An owner often releases its memory in
// response to a transfer's notify, and that transfer must still succeed for the importer. Opens are
// left unanswered, and the importer repeats them on a new link.
void Server::SendFarewell() {
  is_stopping_ = true;
  const auto limit = Clock::now() + kCloseTimeout;
  while (!keys_.empty()) RemoveKey(keys_.begin()->first);
  requests_ -= std::exchange(opening_, {}).size();
  while (replies_ < requests_ && Clock::now() < limit) ProgressOrSleep(limit);
  SendReply(0, Outcome::kFarewell, replies_);
  while (Clock::now() < limit) ProgressOrSleep(limit);
}

void Server::Ended(Value) {
  waiters_.Clear();
  keys_.clear();
  Post({Event::kEnded, 0, {}});
}

void Server::Handle(Message& message) {
  if (is_stopping_) return;
  const size_t head = RequestBytes(version_);
  Request request{};
  std::copy_n(message.header, std::min(message.header_size, head),
              reinterpret_cast<uint8_t*>(&request));
  if (request.verb == Verb::kCancel) return CancelWaiter(request.id);
  if (request.verb == Verb::kClose && version_ > 1) {
    if (!RemoveKey(request.key)) AnswerOpen(request.key, {});
    return;
  }

  ++requests_;
  if (message.header_size < head) return SendReply(request.id, Outcome::kMalformed);
  const uint8_t* const tail = message.header + head;
  const size_t tail_size = message.header_size - head;
  if (request.verb == Verb::kOpen) return HandleOpen(request, tail, tail_size);
  if (request.count == 0 || request.count > kMaxRanges ||
      tail_size != request.count * sizeof(Range)) {
    return SendReply(request.id, Outcome::kMalformed);
  }
  const auto key = keys_.find(request.key);
  if (key == keys_.end()) return SendReply(request.id, Outcome::kNoSuchKey);

  Ranges ranges(request.count);
  std::memcpy(ranges.data(), tail, tail_size);
  const auto& [offset, region] = *std::prev(key->second->regions.upper_bound(ranges[0].address));
  const Outcome outcome = Validate(request.verb, offset, region, ranges, message.size);
  if (outcome != Outcome::kDone) return SendReply(request.id, outcome);
  ReplyOnFailure(request.id, [&, &region = region] {
    Execute(request, key->second, region, std::move(ranges), message);
  });
}

void Server::HandleOpen(const Request& request, const uint8_t* secret, size_t secret_size) {
  Event event{Event::kOpen, request.key, {}};
  if (secret_size != event.secret.size() || request.key <= last_key_)
    return SendReply(request.id, Outcome::kMalformed);
  std::copy_n(secret, secret_size, event.secret.begin());
  opening_[last_key_ = request.key] = request.id;
  Post(event);
}

bool Server::AnswerOpen(uint64_t key, Bytes answer) {
  const auto node = opening_.extract(key);
  if (!node) return false;
  const auto data = std::make_shared<Bytes>(std::move(answer));
  endpoint_->Send(Encode(Reply{node.mapped(), Outcome::kDone, 0}), data->data(), data->size(),
                  [data] {});
  ++replies_;
  return true;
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

void Server::Execute(const Request& request, const Key& key, const ExposedRegion& region,
                     Ranges ranges, Message& message) {
  const uint64_t id = request.id;
  const auto [address, operand] = ranges[0];
  const bool allows_kernels = !(request.flags & kNoKernels);
  switch (request.verb) {
    case Verb::kPut:
      return ReceiveInto({region.accessor, std::move(ranges), allows_kernels}, message,
                         [this, id, key](const Failure* failure) {
                           failure ? SendReply(id, Outcome::kFailed, 0, failure->message)
                                   : SendReply(id, Outcome::kDone);
                         });
    case Verb::kGet:
      return SendFrom(
          {region.accessor, std::move(ranges), allows_kernels},
          Encode(Reply{id, Outcome::kDone, 0}), [this, id, key](const Failure* failure) {
            failure ? SendReply(id, Outcome::kFailed, 0, failure->message) : void(++replies_);
          });
    case Verb::kAdd:
      region.accessor->AddToCounter(address, operand);
      if (region.doorbell) HostCounter(region.doorbell).Add(1);
      return SendReply(id, Outcome::kDone);
    case Verb::kWatch:
      return StartWaiter(id, {request.key, &region, address, operand});
    default:
      return SendReply(id, Outcome::kDone, region.accessor->LoadCounter(address));
  }
}

void Server::StartWaiter(uint64_t id, const CounterWaiters::Waiter& waiter) {
  const ExposedRegion& region = *waiter.region;
  const uint64_t rings = region.doorbell ? HostCounter(region.doorbell).Load() : 0;
  const uint64_t value = region.accessor->LoadCounter(waiter.address);
  if (value >= waiter.at_least) return SendReply(id, Outcome::kDone, value);
  if (waiters_.has(id)) return SendReply(id, Outcome::kMalformed);
  waiters_.Add(id, waiter, rings);
}

void Server::CancelWaiter(uint64_t id) {
  const auto waiter = waiters_.Remove(id);
  if (!waiter) return;
  ReplyOnFailure(id, [&] {
    SendReply(id, Outcome::kDone, waiter->region->accessor->LoadCounter(waiter->address));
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
