#pragma once

#include "core/clock.h"

namespace memlane {

// Lets a thread that has run out of work spin for up to `limit` before it sleeps. Returns whether
// `has_work` came true.
//
// If a yield gives the CPU away for long, other threads need it. And this one then answers later
// than if it had slept, since Linux runs a woken thread first. So it stops spinning for 20 times as
// long as it was away.
template <typename HasWork>
bool SpinForWork(Clock::duration limit, HasWork has_work) {
  using namespace std::chrono_literals;
  thread_local Clock::time_point resume;
  const auto start = Clock::now();
  for (auto now = start; now >= resume && now - start < limit;) {
    if (has_work()) return true;
    SpinPause(now - start);
    const auto previous = now;
    now = Clock::now();
    if (now - previous > 200us) resume = now + std::min<Clock::duration>(20 * (now - previous), 1s);
  }
  return false;
}

}  // namespace memlane
