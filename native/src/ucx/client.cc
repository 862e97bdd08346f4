#include "ucx/client.h"

#include <poll.h>

#include "net/tcp.h"

namespace memlane::ucx {
namespace {

// Limits on the requests in flight. 8 MiB keeps 100 Gbit/s busy over a round trip of 0.6 ms.
constexpr size_t kMaxInFlight = 256, kMaxInFlightBytes = 8 << 20;

Failure Refusal(Outcome outcome, std::string text) {
  const char* const code = outcome == Outcome::kOutOfRange ? "OUT_OF_RANGE"
                           : outcome == Outcome::kReadOnly ? "READ_ONLY"
                           : outcome == Outcome::kFailed   ? "FAILED"
                                                           : "MALFORMED";
  return {"peer", code, text.empty() ? "it refused the request" : std::move(text)};
}

void Append(Ranges& ranges, uint64_t address, uint64_t size) {
  if (!ranges.empty() && ranges.back().address + ranges.back().size == address) {
    ranges.back().size += size;
  } else {
    ranges.push_back({address, size});
  }
}

Bytes EncodeRequest(uint64_t id, Verb verb, const Ranges& ranges) {
  return Encode(Request{id, verb, uint32_t(ranges.size())}, ranges.data(),
                ranges.size() * sizeof(Range));
}

}  // namespace

Client::Client(std::shared_ptr<const Settings> settings, OpenRequest open_request,
               Listener listener)
    : Link(std::move(settings)),
      open_request_(std::move(open_request)),
      listener_(std::move(listener)) {
  Start();
}

uint64_t Client::Transfer(Verb verb, std::shared_ptr<MemoryAccessor> accessor,
                          std::vector<Segment> segments) {
  if (segments.empty()) throw BadArgument("there must be at least one segment");
  auto operation = std::make_shared<Operation>();
  operation->verb = verb;
  operation->accessor = std::move(accessor);
  operation->segments = std::move(segments);
  return Submit(std::move(operation));
}

Client::OperationPtr Client::CounterOperation(Verb verb, uint64_t offset, uint64_t operand) {
  auto operation = std::make_shared<Operation>();
  operation->verb = verb;
  operation->counter = {offset, operand};
  return operation;
}

uint64_t Client::UseCounter(Verb verb, uint64_t offset, uint64_t operand) {
  return Submit(CounterOperation(verb, offset, operand));
}

void Client::Cancel(uint64_t id) {
  if (id == 0 && blocking_watch_) id = std::exchange(blocking_watch_, {})->id;
  if (id != 0) UseCounter(Verb::kCancel, 0, id);
}

Value Client::Wait(uint64_t offset, uint64_t at_least, Clock::duration timeout) {
  auto& watch = blocking_watch_;
  if (watch && (watch->counter.address != offset || watch->counter.size != at_least)) Cancel(0);
  if (!watch) watch = StartBlockingCall(Verb::kWatch, offset, at_least);
  const auto has_ended = [&](Clock::duration within) {
    return watch->answer.wait_for(within) == std::future_status::ready;
  };
  if (!has_ended(timeout)) {
    Value seen = StartBlockingCall(Verb::kRead, offset, 0).answer.get();
    if (!has_ended({})) return seen;
  }
  return std::exchange(watch, {})->answer.get();
}

Client::BlockingCall Client::StartBlockingCall(Verb verb, uint64_t offset, uint64_t operand) {
  OperationPtr operation = CounterOperation(verb, offset, operand);
  std::future<Value> answer = operation->blocked_caller.emplace().get_future();
  return {Submit(std::move(operation)), {offset, operand}, std::move(answer)};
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
  const Bytes& expected = open_request_.expected_start;
  if (answer.size() < expected.size() ||
      !std::equal(expected.begin(), expected.end(), answer.begin())) {
    return;
  }
  WireUp(true);
  Report("ready");

  while (!is_stopping_) {
    const bool can_send = !transfers_.empty() && requests_in_flight_ < kMaxInFlight &&
                          bytes_in_flight_ < kMaxInFlightBytes;
    if (can_send) SendNextMessage();
    const auto now = Clock::now();
    const auto deadline =
        requests_in_flight_ ? last_traffic_ + settings_->peer_timeout : Clock::time_point::max();
    if (ProgressOrSleep(can_send ? now : deadline)) {
      std::unique_lock lock(mutex_);
      const auto operations = std::exchange(submitted_, {});
      lock.unlock();
      for (const OperationPtr& operation : operations) Begin(operation);
    }
    if (replies_before_farewell_ && replies_handled_ >= *replies_before_farewell_) {
      throw Failure{"peer", "RELEASED", "it has released the memory"};
    }
    // `now` was read before the sleep, so that a pause of this process is not taken for a timeout
    // of the peer.
    if (requests_in_flight_ && now - last_traffic_ >= settings_->peer_timeout) {
      throw Failure{"peer", "SILENT", "it did not answer"};
    }
  }
}

void Client::Ended(Value reason) {
  if (!std::holds_alternative<Failure>(reason)) {
    reason = Failure{"peer", "CLOSED", "the connection was closed"};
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
  const Verb verb = operation->verb;
  if (operation->accessor) {
    transfers_.push_back(std::move(operation));
  } else if (verb == Verb::kCancel) {
    const auto watch = pending_.find(operation->counter.size);
    if (watch == pending_.end()) return;
    endpoint_->Send(EncodeRequest(watch->first, verb, {}), nullptr, 0, {});
    StartTimeout(watch->second);
  } else {
    Pending& pending = AddPending(id, operation);
    endpoint_->Send(EncodeRequest(id, verb, {operation->counter}), nullptr, 0, {});
    if (verb != Verb::kWatch) StartTimeout(pending);
  }
}

void Client::SendNextMessage() {
  const OperationPtr operation = transfers_.front();
  transfers_.pop_front();
  const size_t max_ranges =
      std::min(kMaxRanges, (endpoint_->max_header_bytes() - sizeof(Request)) / sizeof(Range));
  std::vector<Segment>& segments = operation->segments;
  size_t& next = operation->next;
  Ranges local, remote;
  for (size_t bytes_left = kMaxDataBytes;
       bytes_left && next < segments.size() && remote.size() < max_ranges;) {
    Segment& segment = segments[next];
    const uint64_t size = std::min<uint64_t>(segment.size, bytes_left);
    Append(local, segment.address, size);
    Append(remote, segment.offset, size);
    segment = {segment.address + size, segment.offset + size, segment.size - size};
    bytes_left -= size;
    if (segment.size == 0) ++next;
  }
  if (next < segments.size()) transfers_.push_back(operation);

  const uint64_t id = ++last_message_id_;
  Pending& pending = AddPending(id, operation, std::move(local));
  Bytes header = EncodeRequest(id, operation->verb, remote);
  try {
    if (operation->verb == Verb::kGet) {
      endpoint_->Send(std::move(header), nullptr, 0, {});
    } else {
      SendFrom(*operation->accessor, pending.local, std::move(header));
    }
    StartTimeout(pending);
  } catch (const Failure& failure) {
    CompleteRequest(id, failure);
  }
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
  const Failure malformed{"peer", "MALFORMED", "it sent a reply that matches no request"};
  Reply reply;
  if (message.header_size < sizeof reply) throw malformed;
  std::memcpy(&reply, message.header, sizeof reply);
  if (reply.outcome == Outcome::kFarewell) {
    replies_before_farewell_ = reply.value;
    return;
  }
  const auto found = pending_.find(reply.id);
  if (found == pending_.end()) throw malformed;
  Pending& pending = found->second;
  const auto complete = [this, id = reply.id](Value result) {
    ++replies_handled_;
    CompleteRequest(id, std::move(result));
  };

  if (reply.outcome != Outcome::kDone) {
    const std::string text(message.header + sizeof reply, message.header + message.header_size);
    complete(Refusal(reply.outcome, text));
  } else if (pending.operation->verb != Verb::kGet) {
    complete(BigInt{reply.value});
  } else {
    if (message.size != pending.size || pending.local.empty()) throw malformed;
    ReceiveInto(
        message, pending.operation->accessor, std::exchange(pending.local, {}),
        [complete](const Failure* failure) { complete(failure ? Value(*failure) : BigInt{0}); });
  }
}

void Client::CompleteRequest(uint64_t id, Value result) {
  const auto node = pending_.extract(id);
  if (!node) return;
  const auto& [operation, local, size, has_timeout] = node.mapped();
  requests_in_flight_ -= has_timeout;
  bytes_in_flight_ -= size;
  if (!std::holds_alternative<Failure>(operation->result)) operation->result = std::move(result);
  const bool has_failed = std::holds_alternative<Failure>(operation->result);
  if (has_failed && operation->next < operation->segments.size()) {
    operation->next = operation->segments.size();
    transfers_.erase(std::find(transfers_.begin(), transfers_.end(), operation));
  }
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
