#pragma once

#include <map>
#include <mutex>

#include "host/counter_watch.h"
#include "keys/session.h"
#include "ucx/link.h"
#include "ucx/messages.h"
#include "ucx/polled_counters.h"

namespace memlane::ucx {

// Memory that a key exposes, and the access that an importer has to it.
struct ExposedRegion {
  std::shared_ptr<MemoryAccessor> accessor;
  Range range;
  bool is_writable;
  uint64_t doorbell;  // A host counter that is incremented after each add, or 0 for host memory.
};

// A key's regions, by the offset at which each starts. They lie end to end, from offset 0.
using ExposedRegions = std::map<uint64_t, ExposedRegion>;

// The owner's end of a link. It validates each request against the exposed regions, and executes
// it.
class Server : public Session, private Link {
 public:
  Server(std::shared_ptr<const Settings> settings, int socket, Bytes grant,
         std::shared_ptr<const ExposedRegions> regions);
  ~Server() override { Join(); }

  bool has_ended() const override { return has_ended_; }
  int ended_fd() const override { return ended_.get(); }
  void Finish() override { Stop(); }

 private:
  struct Waiter {
    const ExposedRegion* region;
    uint64_t address, at_least;
    std::unique_ptr<CounterWatch> watch;  // Null for GPU memory.
  };

  void Run() override;
  void Handle(Message& message) override;
  void Ended(Value reason) override;

  void SendFarewell();
  // Validates a request to the region at `region_offset`, and converts its offsets to addresses.
  // Returns kDone if it is valid.
  static Outcome Validate(Verb verb, uint64_t region_offset, const ExposedRegion& region,
                          Ranges& ranges, size_t data_size);
  void Execute(const Request& request, const ExposedRegion& region, Ranges ranges,
               Message& message);
  void StartWaiter(uint64_t id, const ExposedRegion& region, uint64_t address, uint64_t at_least);
  Clock::time_point NextPoll() const;
  void CompleteWaiters(const PolledCounters::Outcomes& outcomes);
  // Replies with the counter's current value, even if it is below the one awaited.
  void EndWaiter(uint64_t id);
  void SendReply(uint64_t id, Outcome outcome, uint64_t value = 0, const std::string& text = "");
  // Runs `action`, which sends the reply. If it throws, replies with kFailed.
  void ReplyOnFailure(uint64_t id, const std::function<void()>& action);

  const Bytes grant_;
  const std::shared_ptr<const ExposedRegions> regions_;
  const Fd ended_;
  std::atomic<bool> has_ended_{false};
  uint64_t requests_ = 0, replies_ = 0;
  bool is_closing_ = false;
  std::map<uint64_t, Waiter> waiters_;
  std::map<const ExposedRegion*, PolledCounters> gpu_counters_;
  std::mutex reached_mutex_;
  PolledCounters::Outcomes reached_;
};

class UcxExposure : public Exposure {
 public:
  UcxExposure(std::shared_ptr<const Settings> settings, Bytes grant, ExposedRegions regions)
      : settings_(std::move(settings)),
        grant_(std::move(grant)),
        regions_(std::make_shared<ExposedRegions>(std::move(regions))) {}

  std::unique_ptr<Session> Serve(int socket) const override {
    return std::make_unique<Server>(settings_, socket, grant_, regions_);
  }

  // Has this one's grant, and its regions followed by those of the others.
  std::shared_ptr<UcxExposure> FollowedBy(
      const std::vector<std::shared_ptr<UcxExposure>>& others) const {
    ExposedRegions joined = *regions_;
    for (const auto& other : others) {
      for (const auto& [offset, region] : *other->regions_) {
        const auto& [last_offset, last] = *joined.rbegin();
        joined[last_offset + last.range.size] = region;
      }
    }
    return std::make_shared<UcxExposure>(settings_, grant_, std::move(joined));
  }

 private:
  const std::shared_ptr<const Settings> settings_;
  const Bytes grant_;
  const std::shared_ptr<const ExposedRegions> regions_;
};

}  // namespace memlane::ucx
