#include "ucx/counter_waiters.h"

#include "core/scope_exit.h"

namespace memlane::ucx {

void CounterWaiters::Add(uint64_t id, const Waiter& waiter, uint64_t rings) {
  const auto& [key, region, address, at_least] = waiter;
  std::unique_ptr<CounterWatch> watch;
  if (region->doorbell) {
    const auto [counters, is_new] =
        gpu_counters_.try_emplace(region, *region->accessor, HostCounter(region->doorbell), wake_);
    const ScopeExit remove_if_failed([&, counters = counters] {
      if (counters->second.is_empty()) gpu_counters_.erase(counters);
    });
    counters->second.Add({id, address, at_least}, rings);
  } else {
    watch = std::make_unique<CounterWatch>(HostCounter(address), at_least, [this, id](Value seen) {
      std::lock_guard lock(reached_mutex_);
      reached_.emplace_back(id, std::move(seen));
      wake_();
    });
  }
  entries_[id] = {waiter, std::move(watch)};
  keys_and_ids_.emplace(key, id);
}

std::optional<CounterWaiters::Waiter> CounterWaiters::Remove(uint64_t id) {
  const auto node = entries_.extract(id);
  if (!node) return std::nullopt;
  const Waiter& waiter = node.mapped().waiter;
  keys_and_ids_.erase({waiter.key, id});
  if (const auto found = gpu_counters_.find(waiter.region); found != gpu_counters_.end()) {
    found->second.Remove({id, waiter.address, waiter.at_least});
    if (found->second.is_empty()) gpu_counters_.erase(found);
  }
  return waiter;
}

std::vector<uint64_t> CounterWaiters::IdsOf(uint64_t key) const {
  std::vector<uint64_t> ids;
  for (auto at = keys_and_ids_.lower_bound({key, 0}); at != keys_and_ids_.end() && at->first == key;
       ++at) {
    ids.push_back(at->second);
  }
  return ids;
}

void CounterWaiters::Clear() {
  entries_.clear();
  keys_and_ids_.clear();
  gpu_counters_.clear();
}

Clock::time_point CounterWaiters::next_poll() const {
  auto next = Clock::time_point::max();
  for (const auto& [region, counters] : gpu_counters_) next = std::min(next, counters.next_poll());
  return next;
}

CounterWaiters::Outcomes CounterWaiters::TakeReached() {
  if (entries_.empty()) return {};
  std::unique_lock lock(reached_mutex_);
  Outcomes seen = std::exchange(reached_, {});
  lock.unlock();
  const auto now = Clock::now();
  for (auto& [region, counters] : gpu_counters_) {
    if (now < counters.next_poll()) continue;
    for (auto& outcome : counters.Poll()) seen.push_back(std::move(outcome));
  }
  Outcomes ended;
  for (auto& outcome : seen) {
    if (Remove(outcome.first)) ended.push_back(std::move(outcome));
  }
  return ended;
}

}  // namespace memlane::ucx
