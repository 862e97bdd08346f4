#pragma once

#include <mutex>

#include "host/counter_watch.h"
#include "ucx/exposure.h"
#include "ucx/polled_counters.h"

namespace memlane::ucx {

// The watch requests that the owner's end of a link has yet to answer.
class CounterWaiters {
 public:
  struct Waiter {
    uint64_t key;
    const ExposedRegion* region;  // It must outlive the waiter.
    uint64_t address, at_least;
  };
  using Outcomes = PolledCounters::Outcomes;

  // `wake` is called on another thread when TakeReached may have something.
  explicit CounterWaiters(std::function<void()> wake) : wake_(std::move(wake)) {}
  ~CounterWaiters() { Clear(); }

  bool has(uint64_t id) const { return entries_.count(id); }
  // `rings` is the count of the region's doorbell from before the counter was last loaded.
  void Add(uint64_t id, const Waiter& waiter, uint64_t rings);
  std::optional<Waiter> Remove(uint64_t id);
  std::vector<uint64_t> IdsOf(uint64_t key) const;
  void Clear();

  Clock::time_point next_poll() const;
  // Polls the GPU counters that are due. Removes the waiters that have ended, and returns them.
  Outcomes TakeReached();

 private:
  struct Entry {
    Waiter waiter;
    std::unique_ptr<CounterWatch> watch;  // Null for GPU memory.
  };

  const std::function<void()> wake_;
  std::map<uint64_t, Entry> entries_;
  std::set<std::pair<uint64_t, uint64_t>> keys_and_ids_;
  std::map<const ExposedRegion*, PolledCounters> gpu_counters_;
  std::mutex reached_mutex_;
  Outcomes reached_;  // Of host counters, written by the threads that watch them.
};

}  // namespace memlane::ucx
