#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <set>

#include "core/memory_accessor.h"
#include "host/counter_watch.h"

namespace memlane::ucx {

// One link's waits on counters in GPU memory. A load waits for the GPU, and for any add or copy
// that holds the accessor, so the link's own thread loads them: a slow load delays no other wait.
class PolledCounters {
 public:
  struct Wait {
    uint64_t id, address, at_least;
  };
  // Each wait's id, with its counter's value or the accessor's failure.
  using Outcomes = std::vector<std::pair<uint64_t, Value>>;

  // `wake` is called on another thread when the doorbell rings.
  PolledCounters(MemoryAccessor& accessor, HostCounter doorbell, std::function<void()> wake)
      : accessor_(accessor), doorbell_(doorbell), wake_(std::move(wake)) {}

  // `rings` is the doorbell's count from before the counter was last loaded.
  void Add(const Wait& wait, uint64_t rings);
  void Remove(const Wait& wait);

  bool is_empty() const { return counters_.empty(); }
  Clock::time_point next_poll() const;
  // Loads all the counters, and removes the waits that have ended.
  Outcomes Poll();

 private:
  using Waits = std::set<std::pair<uint64_t, uint64_t>>;  // at_least and id.
  using ByAddress = std::map<uint64_t, Waits>;

  // Polls as many counters from `first` on as one Gather can load. Returns the next.
  ByAddress::iterator PollSome(ByAddress::iterator first, Outcomes& outcomes);
  void WatchDoorbell(uint64_t rings);

  MemoryAccessor& accessor_;
  const HostCounter doorbell_;
  const std::function<void()> wake_;
  ByAddress counters_;
  Clock::time_point newest_wait_, due_, not_before_;
  std::atomic<bool> has_rung_{false};
  std::optional<CounterWatch> doorbell_watch_;
};

}  // namespace memlane::ucx
