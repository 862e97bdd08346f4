#include "ucx/copy_queue.h"

namespace memlane::ucx {
namespace {

constexpr std::chrono::milliseconds kMaxDelay{2};

}  // namespace

Clock::time_point CopyQueue::due(Clock::time_point now) const {
  if (is_running()) return now + PollInterval(now - running_.front().since, false);
  return next_.parts.empty() ? Clock::time_point::max() : next_.since + kMaxDelay;
}

void CopyQueue::Add(std::shared_ptr<MemoryAccessor> accessor, MemoryAccessor::Part part,
                    Done done) {
  const bool fits = accessor == next_.accessor &&
                    next_.range_count + part.ranges.size() <= MemoryAccessor::kMaxRangesPerCopy;
  if (!next_.parts.empty() && !fits) StartNext();
  if (next_.parts.empty()) next_.since = Clock::now();
  next_.accessor = std::move(accessor);
  next_.range_count += part.ranges.size();
  next_.parts.push_back(std::move(part));
  next_.callbacks.push_back(std::move(done));
  if (next_.parts.size() == MemoryAccessor::kMaxParts) StartNext();
}

bool CopyQueue::Progress(Clock::time_point now, bool is_idle) {
  bool progressed = false;
  while (is_running()) {
    bool has_ended = true;
    const Value outcome = CatchFailure([&] { has_ended = running_.front().copy->IsComplete(); });
    if (!has_ended) return progressed;
    Batch batch = std::move(running_.front());
    running_.pop_front();
    batch.copy.reset();  // After a failed query, the copy may still be running.
    batch.Complete(outcome);
    progressed = true;
  }
  if (next_.parts.empty() || (!is_idle && now < due(now))) return progressed;
  StartNext();
  return true;
}

void CopyQueue::Clear() {
  running_.clear();
  next_ = {};
}

void CopyQueue::StartNext() {
  Batch batch = std::exchange(next_, {});
  batch.since = Clock::now();
  const Value outcome =
      CatchFailure([&] { batch.copy = batch.accessor->StartCopy(direction_, batch.parts); });
  batch.copy ? running_.push_back(std::move(batch)) : batch.Complete(outcome);
}

void CopyQueue::Batch::Complete(const Value& outcome) const {
  for (const Done& done : callbacks) done(std::get_if<Failure>(&outcome));
}

}  // namespace memlane::ucx
