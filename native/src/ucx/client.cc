#include "ucx/client.h"

#include <poll.h>

#include "host/accessor.h"
#include "net/tcp.h"

namespace memlane::ucx {
namespace {

// Limits on the requests in flight. 8 MiB keeps 100 Gbit/s busy over a round trip of 0.6 ms.
constexpr size_t kMaxInFlight = 256, kMaxInFlightBytes = 8 << 20;

Failure Refusal(Outcome outcome, std::string text) {
  const char* const code = outcome == Outcome::kOutOfRange  ? "OUT_OF_RANGE"
                           : outcome == Outcome::kReadOnly  ? "READ_ONLY"
                           : outcome == Outcome::kNoSuchKey ? "RELEASED"
                           : outcome == Outcome::kFailed    ? "FAILED"
                                                            : "MALFORMED";
  return PeerFailure(code, text.empty() ? "it refused the request" : std::move(text));
}

Failure BadReply() { return PeerFailure("MALFORMED", "it sent a reply that matches no request"); }

void Append(Ranges& ranges, uint64_t address, uint64_t size) {
  if (!ranges.empty() && ranges.back().address + ranges.back().size == address) {
    ranges.back().size += size;
  } else {
    ranges.push_back({address, size});
  }
}

}  // namespace

Client::Client(std::shared_ptr<const Settings> settings, OpenRequest open_request,
               Listener listener)
    : Link(std::move(settings)),
      open_request_(std::move(open_request)),
      listener_(std::move(listener)) {
  Start();
}

Client::OperationPtr Client::NewOperation(uint64_t key, Verb verb, Range counter) {
  auto operation = std::make_shared<Operation>();
  operation->key = key;
  operation->verb = verb;
  operation->counter = counter;
  return operation;
}

uint64_t Client::Transfer(uint64_t key, Verb verb, std::shared_ptr<MemoryAccessor> accessor,
                          std::vector<Segment> segments, bool allows_kernels) {
  if (segments.empty()) throw BadArgument("there must be at least one segment");
  OperationPtr operation = NewOperation(key, verb);
  operation->accessor = std::move(accessor);
  operation->segments = std::move(segments);
  operation->allows_kernels = allows_kernels;
  return Submit(std::move(operation));
}

uint64_t Client::UseCounter(uint64_t key, Verb verb, uint64_t offset, uint64_t operand) {
  return Submit(NewOperation(key, verb, {offset, operand}));
}

uint64_t Client::OpenKey(uint64_t key, const wire::Secret& secret) {
  OperationPtr operation = NewOperation(key, Verb::kOpen);
  operation->secret = secret;
  return Submit(std::move(operation));
}

void Client::CloseKey(uint64_t key) { Submit(NewOperation(key, Verb::kClose)); }

void Client::Cancel(uint64_t id) {
  if (id == 0 && blocking_watch_) id = std::exchange(blocking_watch_, {})->id;
  if (id != 0) UseCounter(0, Verb::kCancel, 0, id);
}

Value Client::Wait(uint64_t key, uint64_t offset, uint64_t at_least, Clock::duration timeout) {
  auto& watch = blocking_watch_;
  if (watch &&
      (watch->key != key || watch->counter.address != offset || watch->counter.size != at_least)) {
    Cancel(0);
  }
  if (!watch) watch = StartBlockingCall(key, Verb::kWatch, {offset, at_least});
  const auto has_ended = [&](Clock::duration within) {
    return watch->answer.wait_for(within) == std::future_status::ready;
  };
  if (!has_ended(timeout)) {
    Value seen = StartBlockingCall(key, Verb::kRead, {offset, 0}).answer.get();
    if (!has_ended({})) return seen;
  }
  return std::exchange(watch, {})->answer.get();
}

Client::BlockingCall Client::StartBlockingCall(uint64_t key, Verb verb, Range counter) {
  OperationPtr operation = NewOperation(key, verb, counter);
  std::future<Value> answer = operation->blocked_caller.emplace().get_future();
  return {Submit(std::move(operation)), key, counter, std::move(answer)};
}

uint64_t Client::Submit(OperationPtr operation) {
  std::lock_guard lock(mutex_);
  operation->id = ++last_id_;
  if (!end_reason_) {
    submitted_.push_back(std::move(operation));
    Wake();
  } else if (operation->blocked_caller) {
    operation->blocked_caller->set_value(*end_reason_);
  }
  return last_id_;
}

void Client::Run() {
  connection_ = net::StartConnecting(open_request_.ip, open_request_.port);
  socket_ = connection_.get();
  AwaitSocket(POLLOUT);
  net::CheckConnection(socket_);
  net::EnableKeepAlive(socket_, settings_->peer_timeout);
  SendFrame(open_request_.request);
  const Bytes answer = ReceiveFrame();
  Report("answer", {{"bytes", answer}});
  if (!IsGrant(answer)) return;
  WireUp(true);
  Report("ready", {{"version", Number(version_)}});

  while (!is_stopping_) {
    const bool can_send = !transfers_.empty() && requests_in_flight_ < kMaxInFlight &&
                          bytes_in_flight_ < kMaxInFlightBytes;
    if (can_send) SendNextMessage();
    const auto now = Clock::now();
    const auto deadline =
        requests_in_flight_ ? last_traffic_ + settings_->peer_timeout : Clock::time_point::max();
    if (ProgressOrSleep(can_send ? now : deadline, !transfers_.empty())) {
      std::unique_lock lock(mutex_);
      const auto operations = std::exchange(submitted_, {});
      lock.unlock();
      for (const OperationPtr& operation : operations) Begin(operation);
    }
    if (replies_before_farewell_ && replies_handled_ >= *replies_before_farewell_) {
      throw PeerFailure("RELEASED", "it has released the memory");
    }
    // `now` was read before the sleep, so that a pause of this process is not taken for a timeout
    // of the peer.
    if (requests_in_flight_ && now - last_traffic_ >= settings_->peer_timeout) {
      throw PeerFailure("SILENT", "it did not answer");
    }
  }
}

// The grant of a tensor can have a later version. TypeScript decides whether it can read that.
bool Client::IsGrant(Bytes answer) const {
  const Bytes& expected = open_request_.expected_start;
  if (answer.size() < expected.size()) return false;
  if (expected.size() > wire::kVersionAt) answer[wire::kVersionAt] = expected[wire::kVersionAt];
  return std::equal(expected.begin(), expected.end(), answer.begin());
}

void Client::Ended(Value reason) {
  if (!std::holds_alternative<Failure>(reason)) {
    reason = Closed();
  }
  connection_ = Fd();
  std::lock_guard lock(mutex_);
  for (auto& [id, pending] : pending_) submitted_.push_back(std::move(pending.operation));
  for (const OperationPtr& operation : submitted_) {
    if (operation->blocked_caller) operation->blocked_caller->set_value(reason);
  }
  submitted_.clear();
  pending_.clear();
  transfers_.clear();
  end_reason_ = reason;
  Report("ended", {{"error", std::move(reason)}});
}

void Client::Begin(OperationPtr operation) {
  const uint64_t id = operation->id;
  const auto send = [&](Bytes header) { endpoint_->Send(std::move(header), nullptr, 0, {}); };
  switch (operation->verb) {
    case Verb::kPut:
    case Verb::kGet:
      return transfers_[operation->key].push_back(std::move(operation));
    case Verb::kCancel:
      if (const auto watch = pending_.find(operation->counter.size); watch != pending_.end()) {
        send(EncodeRequest(watch->first, *operation, {}));
        StartTimeout(watch->second);
      }
      return;
    case Verb::kOpen: {
      AddPending(id, operation);
      Bytes header = EncodeRequest(id, *operation, {});
      header.insert(header.end(), operation->secret.begin(), operation->secret.end());
      return send(std::move(header));
    }
    case Verb::kClose:
      if (version_ > 1) send(EncodeRequest(id, *operation, {}));
      return;
    default:
      Pending& pending = AddPending(id, operation);
      send(EncodeRequest(id, *operation, {operation->counter}));
      if (operation->verb != Verb::kWatch) StartTimeout(pending);
  }
}

Bytes Client::EncodeRequest(uint64_t id, const Operation& operation, const Ranges& ranges) const {
  const uint16_t flags = version_ > 1 && !operation.allows_kernels ? kNoKernels : 0;
  const Request request{id, operation.verb, flags, uint32_t(ranges.size()), operation.key};
  Bytes header = Encode(request, ranges.data(), ranges.size() * sizeof(Range));
  header.erase(header.begin() + RequestBytes(version_), header.begin() + sizeof request);
  return header;
}

Client::OperationPtr Client::TakeNextTransfer() {
  auto turn = transfers_.upper_bound(last_served_key_);
  if (turn == transfers_.end()) turn = transfers_.begin();
  last_served_key_ = turn->first;
  OperationPtr operation = std::move(turn->second.front());
  turn->second.pop_front();
  if (turn->second.empty()) transfers_.erase(turn);
  return operation;
}

void Client::SendNextMessage() {
  const OperationPtr operation = TakeNextTransfer();
  if (operation->next == operation->segments.size()) return;  // It has failed.
  const size_t max_ranges =
      std::min(kMaxRanges, (endpoint_->max_header_bytes() - sizeof(Request)) / sizeof(Range));
  std::vector<Segment>& segments = operation->segments;
  size_t& next = operation->next;
  Ranges local, remote;
  local.reserve(std::min(segments.size() - next, max_ranges));
  for (size_t bytes_left = kMaxDataBytes; bytes_left && next < segments.size() &&
                                          remote.size() < max_ranges &&
                                          local.size() < MemoryAccessor::kMaxRangesPerCopy;) {
    Segment& segment = segments[next];
    const uint64_t size = std::min<uint64_t>(segment.size, bytes_left);
    Append(local, segment.address, size);
    Append(remote, segment.offset, size);
    segment = {segment.address + size, segment.offset + size, segment.size - size};
    bytes_left -= size;
    if (segment.size == 0) ++next;
  }
  if (next < segments.size()) transfers_[operation->key].push_back(operation);

  const uint64_t id = ++last_message_id_;
  Pending& pending = AddPending(id, operation, std::move(local));
  Bytes header = EncodeRequest(id, *operation, remote);
  if (operation->verb == Verb::kGet) {
    endpoint_->Send(std::move(header), nullptr, 0, {});
    return StartTimeout(pending);
  }
  SendFrom({operation->accessor, std::move(pending.local), operation->allows_kernels},
           std::move(header), [this, id](const Failure* failure) {
             if (failure) return CompleteRequest(id, *failure);
             if (const auto sent = pending_.find(id); sent != pending_.end())
               StartTimeout(sent->second);
           });
}

Client::Pending& Client::AddPending(uint64_t id, OperationPtr operation, Ranges local) {
  ++operation->in_flight;
  const size_t size = SizeOf(local);
  bytes_in_flight_ += size;
  return pending_[id] = {std::move(operation), std::move(local), size, false};
}

// Call this after the request is sent, so that local time spent preparing it does not count toward
// the peer timeout.
void Client::StartTimeout(Pending& pending) {
  if (std::exchange(pending.has_timeout, true)) return;
  if (requests_in_flight_++ == 0) last_traffic_ = Clock::now();
}

void Client::Handle(Message& message) {
  Reply reply;
  if (message.header_size < sizeof reply) throw BadReply();
  std::memcpy(&reply, message.header, sizeof reply);
  if (reply.outcome == Outcome::kFarewell) {
    replies_before_farewell_ = reply.value;
    return;
  }
  if (reply.outcome == Outcome::kKeyReleased)
    return Report("released", {{"key", Number(reply.value)}});
  const auto found = pending_.find(reply.id);
  if (found == pending_.end()) throw BadReply();
  Pending& pending = found->second;
  const Operation& operation = *pending.operation;
  const auto complete = [this, id = reply.id](Value result) {
    ++replies_handled_;
    CompleteRequest(id, std::move(result));
  };

  if (reply.outcome != Outcome::kDone) {
    const std::string text(message.header + sizeof reply, message.header + message.header_size);
    complete(Refusal(reply.outcome, text));
  } else if (operation.verb == Verb::kOpen) {
    if (message.size > wire::kMaxBytes) throw BadReply();
    ReceiveAnswer(message, complete);
  } else if (operation.verb != Verb::kGet) {
    complete(BigInt{reply.value});
  } else {
    if (message.size != pending.size || pending.local.empty()) throw BadReply();
    ReceiveInto(
        {operation.accessor, std::exchange(pending.local, {}), operation.allows_kernels}, message,
        [complete](const Failure* failure) { complete(failure ? Value(*failure) : BigInt{0}); });
  }
}

void Client::ReceiveAnswer(Message& message, std::function<void(Value)> complete) {
  if (message.size == 0) return complete(Bytes());
  const auto answer = std::make_shared<Bytes>(message.size);
  const Range range{ToAddress(answer->data()), answer->size()};
  ReceiveInto({std::make_shared<HostAccessor>(), {range}, false}, message,
              [answer, complete](const Failure*) { complete(*answer); });
}

void Client::CompleteRequest(uint64_t id, Value result) {
  const auto node = pending_.extract(id);
  if (!node) return;
  const auto& [operation, local, size, has_timeout] = node.mapped();
  requests_in_flight_ -= has_timeout;
  bytes_in_flight_ -= size;
  if (!std::holds_alternative<Failure>(operation->result)) operation->result = std::move(result);
  const bool has_failed = std::holds_alternative<Failure>(operation->result);
  if (has_failed) operation->next = operation->segments.size();
  if (--operation->in_flight || operation->next < operation->segments.size()) return;

  operation->accessor.reset();
  if (operation->blocked_caller) return operation->blocked_caller->set_value(operation->result);
  Report("done",
         {{"id", Number(operation->id)}, {has_failed ? "error" : "value", operation->result}});
}

void Client::Report(const char* event, Record more) const {
  more.emplace_back("event", std::string(event));
  listener_(std::move(more));
}

}  // namespace memlane::ucx
