#pragma once

#include <functional>

#include "core/clock.h"
#include "core/memory_accessor.h"
#include "core/value.h"

namespace memlane::ucx {

// Collects the gathers, or the scatters, of several messages, so that one kernel does them all. A
// launch can cost a GPU context switch, or the wait for another process's time slice.
class CopyQueue {
 public:
  // Called with null once the bytes are copied, or with the accessor's failure.
  using Done = std::function<void(const Failure*)>;

  explicit CopyQueue(MemoryAccessor::Direction direction) : direction_(direction) {}

  bool is_empty() const { return parts_.empty(); }
  // When the oldest copy has waited long enough.
  Clock::time_point due() const { return is_empty() ? Clock::time_point::max() : due_; }

  // It may flush. A batch has one accessor, and at most kMaxMessages parts.
  void Add(std::shared_ptr<MemoryAccessor> accessor, MemoryAccessor::Part part, Done done) {
    if (accessor != accessor_) Flush();
    if (is_empty()) due_ = Clock::now() + kMaxDelay;
    accessor_ = std::move(accessor);
    parts_.push_back(std::move(part));
    callbacks_.push_back(std::move(done));
    if (parts_.size() == kMaxMessages) Flush();
  }

  void Flush() {
    if (is_empty()) return;
    const auto parts = std::exchange(parts_, {});
    const auto callbacks = std::exchange(callbacks_, {});
    const Value outcome = CatchFailure([&] {
      std::exchange(accessor_, nullptr)->CopyBatch(direction_, parts);
      return Value();
    });
    for (const Done& done : callbacks) done(std::get_if<Failure>(&outcome));
  }

  // Drops the copies, and calls none of their callbacks.
  void Clear() { *this = CopyQueue(direction_); }

 private:
  // Half of the bytes that may be in flight, so that one batch travels while the next is copied.
  static constexpr size_t kMaxMessages = 16;
  static constexpr std::chrono::milliseconds kMaxDelay{2};

  MemoryAccessor::Direction direction_;
  std::shared_ptr<MemoryAccessor> accessor_;
  std::vector<MemoryAccessor::Part> parts_;
  std::vector<Done> callbacks_;
  Clock::time_point due_;
};

}  // namespace memlane::ucx
