#pragma once

#include <map>
#include <mutex>

#include "keys/session.h"
#include "ucx/counter_waiters.h"
#include "ucx/exposure.h"
#include "ucx/link.h"
#include "ucx/messages.h"

namespace memlane::ucx {

// The owner's end of a link. It validates each request against its key's regions, and executes it.
class Server : public Session, private Link {
 public:
  Server(std::shared_ptr<const UcxExposure> first_key, int socket);
  ~Server() override { Join(); }

  int fd() const override { return has_events_.get(); }
  std::vector<Event> TakeEvents() override;
  void Grant(uint64_t key, std::shared_ptr<const Exposure> exposure) override;
  void Refuse(uint64_t key, wire::Kind refusal) override;
  void Finish(uint64_t key) override;
  void FinishAll() override { Stop(); }

 private:
  // Held by each operation on the key's memory. When the last is dropped, the key is kClosed.
  using Key = std::shared_ptr<const UcxExposure>;

  void Run() override;
  void Handle(Message& message) override;
  void Ended(Value reason) override;

  // Runs `command` on the link's thread.
  void Submit(std::function<void()> command);
  void RunCommands();
  void Post(const Event& event);
  Key Hold(uint64_t number, std::shared_ptr<const UcxExposure> exposure);

  void HandleOpen(const Request& request, const uint8_t* secret, size_t secret_size);
  // Returns false if the importer has closed the key meanwhile.
  bool AnswerOpen(uint64_t key, Bytes answer);
  // Returns false if there is no such key.
  bool RemoveKey(uint64_t key);
  Clock::time_point DrainDeadline() const;
  void SendFarewell();

  // Validates a request to the region at `region_offset`, and converts its offsets to addresses.
  // Returns kDone if it is valid.
  static Outcome Validate(Verb verb, uint64_t region_offset, const ExposedRegion& region,
                          Ranges& ranges, size_t data_size);
  void Execute(const Request& request, const Key& key, const ExposedRegion& region, Ranges ranges,
               Message& message);
  void StartWaiter(uint64_t id, const CounterWaiters::Waiter& waiter);
  // Replies with the counter's current value, even if it is below the one awaited.
  void CancelWaiter(uint64_t id);
  void SendReply(uint64_t id, Outcome outcome, uint64_t value = 0, const std::string& text = "");
  // Runs `action`, which sends the reply. If it throws, replies with kFailed.
  void ReplyOnFailure(uint64_t id, const std::function<void()>& action);

  const Fd has_events_;
  std::mutex mutex_;
  std::vector<Event> events_;
  std::vector<std::function<void()>> commands_;

  std::map<uint64_t, Clock::time_point> draining_;  // Removed keys whose memory is still in use.
  std::map<uint64_t, Key> keys_;
  std::map<uint64_t, uint64_t> opening_;  // For each key that awaits an answer, its request's id.
  uint64_t last_key_ = 0;
  uint64_t requests_ = 0, replies_ = 0;
  CounterWaiters waiters_{[this] { Wake(); }};
};

}  // namespace memlane::ucx
