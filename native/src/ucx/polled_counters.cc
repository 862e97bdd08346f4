#include "ucx/polled_counters.h"

#include <cstring>

#include "ucx/messages.h"

namespace memlane::ucx {
namespace {

// Counters within this many bytes are loaded by one memcpy, which costs less than two.
constexpr uint64_t kMaxSpanBytes = 32 << 10;

// With more counters than this, polls take at most half of the link's time, however often the
// doorbell rings. One poll then serves a whole burst of adds.
constexpr size_t kMaxUnthrottledCounters = 256;

}  // namespace

void PolledCounters::Add(const Wait& wait, uint64_t rings) {
  newest_wait_ = Clock::now();
  const auto due = newest_wait_ + PollInterval({}, true);
  due_ = counters_.empty() ? due : std::min(due_, due);
  if (counters_.empty()) WatchDoorbell(rings);
  counters_[wait.address].emplace(wait.at_least, wait.id);
}

void PolledCounters::Remove(const Wait& wait) {
  const auto found = counters_.find(wait.address);
  if (found == counters_.end()) return;
  found->second.erase({wait.at_least, wait.id});
  if (found->second.empty()) counters_.erase(found);
  if (counters_.empty()) doorbell_watch_.reset();
}

Clock::time_point PolledCounters::next_poll() const {
  if (counters_.empty()) return Clock::time_point::max();
  return has_rung_ ? not_before_ : std::max(due_, not_before_);
}

PolledCounters::Outcomes PolledCounters::Poll() {
  const auto start = Clock::now();
  const uint64_t rings = doorbell_.Load();
  Outcomes outcomes;
  for (auto next = counters_.begin(); next != counters_.end();) next = PollSome(next, outcomes);
  counters_.empty() ? doorbell_watch_.reset() : WatchDoorbell(rings);

  const auto end = Clock::now();
  due_ = end + PollInterval(end - newest_wait_, true);
  not_before_ = end;
  if (counters_.size() > kMaxUnthrottledCounters) {
    not_before_ += std::min(end - start, PollInterval(Clock::duration::max(), true));
  }
  return outcomes;
}

PolledCounters::ByAddress::iterator PolledCounters::PollSome(ByAddress::iterator first,
                                                             Outcomes& outcomes) {
  constexpr size_t kSize = sizeof(uint64_t);
  Ranges spans;
  std::vector<size_t> positions;  // Of each counter, in the bytes that are gathered.
  size_t total = 0;
  for (auto next = first; next != counters_.end(); ++next) {
    const uint64_t address = next->first;
    const bool is_near = !spans.empty() && address - spans.back().address < kMaxSpanBytes;
    const size_t more =
        is_near ? address + kSize - spans.back().address - spans.back().size : kSize;
    if (total + more > kMaxDataBytes) break;
    if (!is_near) spans.push_back({address, 0});
    spans.back().size += more;
    total += more;
    positions.push_back(total - kSize);
  }

  Bytes bytes(total);
  const Value gathered = CatchFailure([&] { accessor_.Gather(spans, bytes.data(), false); });
  const bool has_failed = std::holds_alternative<Failure>(gathered);

  auto counter = first;
  for (const size_t position : positions) {
    uint64_t value;
    std::memcpy(&value, &bytes[position], kSize);
    Waits& waits = counter->second;
    while (!waits.empty() && (has_failed || waits.begin()->first <= value)) {
      outcomes.emplace_back(waits.begin()->second, has_failed ? gathered : Value(BigInt{value}));
      waits.erase(waits.begin());
    }
    counter = waits.empty() ? counters_.erase(counter) : std::next(counter);
  }
  return counter;
}

void PolledCounters::WatchDoorbell(uint64_t rings) {
  doorbell_watch_.reset();
  has_rung_ = false;
  doorbell_watch_.emplace(doorbell_, rings + 1, [this](Value) {
    has_rung_ = true;
    wake_();
  });
}

}  // namespace memlane::ucx
