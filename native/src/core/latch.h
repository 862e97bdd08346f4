#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "core/clock.h"
#include "core/value.h"

namespace memlane {

// A value that one thread sets, once, and that another waits for. Unlike std::future, all of its
// synchronization is visible to ThreadSanitizer.
class Latch {
 public:
  void Set(Value value) {
    std::lock_guard lock(mutex_);
    value_ = std::move(value);
    is_set_.notify_all();
  }

  // Returns whether the value is set.
  bool WaitFor(Clock::duration timeout) {
    std::unique_lock lock(mutex_);
    return is_set_.wait_for(lock, timeout, [&] { return value_.has_value(); });
  }

  Value Get() {
    std::unique_lock lock(mutex_);
    is_set_.wait(lock, [&] { return value_.has_value(); });
    return *value_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable is_set_;
  std::optional<Value> value_;
};

}  // namespace memlane
