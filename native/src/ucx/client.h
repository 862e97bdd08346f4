#pragma once

#include <deque>
#include <future>
#include <map>
#include <unordered_map>

#include "core/mailbox.h"
#include "ucx/link.h"
#include "ucx/messages.h"

namespace memlane::ucx {

// The importer's end of a link. It splits transfers into messages, and keeps a bounded number of
// them in flight. The listener receives these events, in this order:
//
//   {event: "answer", bytes}           the owner's reply to the open request of key 0
//   {event: "ready", version}          if that reply starts as expected, and UCX has connected
//   {event: "done", id, value | error} for each operation that completes before the link ends
//   {event: "released", key}           among those, when the owner releases a key's memory
//   {event: "ended", error}            once the link no longer uses any memory
class Client : public Resource, private Link {
 public:
  static constexpr const char* kName = "a link";

  struct OpenRequest {
    std::string ip;
    uint16_t port;
    Bytes request, expected_start;
  };

  struct Segment {
    uint64_t address, offset, size;  // A local address, and an offset in the owner's memory.
  };

  Client(std::shared_ptr<const Settings> settings, OpenRequest open_request, Listener listener);
  ~Client() override { Join(); }

  void Drain() override { Join(); }

  // These return the operation's id.
  uint64_t Transfer(uint64_t key, Verb verb, std::shared_ptr<MemoryAccessor> accessor,
                    std::vector<Segment> segments, bool allows_kernels);
  uint64_t UseCounter(uint64_t key, Verb verb, uint64_t offset, uint64_t operand);
  // Its value is the owner's answer. The number must be above that of every earlier key.
  uint64_t OpenKey(uint64_t key, const wire::Secret& secret);

  void CloseKey(uint64_t key);
  // Completes a watch early, with the counter's current value. The id 0 means Wait's watch.
  void Cancel(uint64_t id);
  // Blocks, and returns the counter's value or a Failure. After a timeout the watch stays active
  // for the next call, because the counter may reach the value, and the owner leave, between calls.
  Value Wait(uint64_t key, uint64_t offset, uint64_t at_least, Clock::duration timeout);

 private:
  struct Operation {
    uint64_t id = 0;
    uint64_t key;
    Verb verb;
    Range counter{};
    wire::Secret secret{};
    bool allows_kernels = true;
    std::shared_ptr<MemoryAccessor> accessor;
    std::vector<Segment> segments;
    size_t next = 0;       // The first segment with unsent bytes. Sending shrinks it in place.
    size_t in_flight = 0;  // Messages.
    Value result;
    std::optional<std::promise<Value>> blocked_caller;
  };
  using OperationPtr = std::shared_ptr<Operation>;

  // A counter operation that the JavaScript thread blocks on.
  struct BlockingCall {
    uint64_t id, key;
    Range counter;
    std::future<Value> answer;
  };

  // A request that has no reply yet.
  struct Pending {
    OperationPtr operation;
    Ranges local;
    size_t size;
    bool has_timeout;  // The peer timeout applies. False for an open or a live watch.
  };

  void Run() override;
  void Handle(Message& message) override;
  void Ended(Value reason) override;

  static OperationPtr NewOperation(uint64_t key, Verb verb, Range counter = {});
  BlockingCall StartBlockingCall(uint64_t key, Verb verb, Range counter);
  bool IsGrant(Bytes answer) const;
  uint64_t Submit(OperationPtr operation);
  void Begin(OperationPtr operation);
  OperationPtr TakeNextTransfer();
  void SendNextMessage();
  Bytes EncodeRequest(uint64_t id, const Operation& operation, const Ranges& ranges) const;
  void ReceiveAnswer(Message& message, std::function<void(Value)> complete);
  Pending& AddPending(uint64_t id, OperationPtr operation, Ranges local = {});
  void StartTimeout(Pending& pending);
  void CompleteRequest(uint64_t id, Value result);
  void Report(const char* event, Record more = {}) const;

  const OpenRequest open_request_;
  const Listener listener_;
  Fd connection_;
  std::optional<BlockingCall> blocking_watch_;  // Used only by the JavaScript thread.

  std::mutex mutex_;
  std::vector<OperationPtr> submitted_;
  uint64_t last_id_ = 0;
  std::optional<Value> end_reason_;

  // Each key's transfers that have more to send. The keys take turns, and so do a key's transfers.
  std::map<uint64_t, std::deque<OperationPtr>> transfers_;
  uint64_t last_served_key_ = 0;
  std::unordered_map<uint64_t, Pending> pending_;
  uint64_t last_message_id_ = uint64_t{1} << 63;  // Above all operation ids.
  size_t requests_in_flight_ = 0;                 // The requests that the peer timeout applies to.
  size_t bytes_in_flight_ = 0;
  uint64_t replies_handled_ = 0;
  std::optional<uint64_t> replies_before_farewell_;
};

}  // namespace memlane::ucx
