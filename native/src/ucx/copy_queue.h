#pragma once

#include <deque>
#include <functional>

#include "core/clock.h"
#include "core/memory_accessor.h"
#include "core/value.h"

namespace memlane::ucx {

// The gathers, or the scatters, that a GPU does for a link while the link's thread carries other
// messages. They start in batches, since a kernel launch can cost a GPU context switch, or the wait
// for another process's time slice.
class CopyQueue {
 public:
  // Called with null once the bytes are copied, or with the accessor's failure.
  using Done = std::function<void(const Failure*)>;

  explicit CopyQueue(MemoryAccessor::Direction direction) : direction_(direction) {}

  bool is_running() const { return !running_.empty(); }
  // When Progress should next be called.
  Clock::time_point due(Clock::time_point now) const;

  // The part's buffer must be from the accessor's TakeBuffer.
  void Add(std::shared_ptr<MemoryAccessor> accessor, MemoryAccessor::Part part, Done done);

  // Completes the batches that have ended, and starts the next if it has waited long enough or
  // `is_idle` says that no more parts are about to come. Returns whether it did either.
  bool Progress(Clock::time_point now, bool is_idle);

  // Waits for the running batches, drops the rest, and calls no callback.
  void Clear();

 private:
  struct Batch {
    std::shared_ptr<MemoryAccessor> accessor;
    std::vector<MemoryAccessor::Part> parts;
    std::vector<Done> callbacks;
    size_t range_count = 0;
    Clock::time_point since;  // When it got its first part, and then when it started.
    // Last, so that it is waited for before the callbacks let go of the memory.
    std::unique_ptr<MemoryAccessor::RunningCopy> copy;

    void Complete(const Value& outcome) const;
  };

  void StartNext();

  const MemoryAccessor::Direction direction_;
  Batch next_;
  std::deque<Batch> running_;
};

}  // namespace memlane::ucx
