#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "core/clock.h"

namespace memlane {

// A thread pool that starts threads on demand. libuv's pool is not used: it has four threads, which
// fs, dns and zlib need.
class Executor : public std::enable_shared_from_this<Executor> {
 public:
  // The whole process shares these, so a call that may wait for ever must not run on them.
  static Executor& ForCalls();     // Short driver and system calls.
  static Executor& ForCopies();    // memcpy.
  static Executor& ForCompiles();  // NVRTC.

  // For calls that wait for a lock of another process, which may be stopped while it holds it.
  static Executor& ForLocks();

  // Returns an executor with one thread, for calls that all wait for the same thing. Once the
  // result is destroyed, the thread runs the remaining tasks and exits.
  static std::shared_ptr<Executor> CreateSerial(const char* name);

  // Throws only when there is no thread and none can be started.
  void Submit(std::function<void()> task);

 private:
  // One idle thread spins for a task for `idle_spin` before it sleeps. Waking a sleeping thread
  // takes about 50 us in a virtual machine, and tasks come in bursts.
  Executor(const char* name, size_t max_threads,
           Clock::duration idle_spin = std::chrono::microseconds(200))
      : name_(name), max_threads_(max_threads), idle_spin_(idle_spin) {}

  void Close();
  void Serve();
  // Returns null if the executor is closed and has no tasks.
  std::function<void()> Take();

  const char* const name_;
  const size_t max_threads_;
  const Clock::duration idle_spin_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> tasks_;
  std::atomic<size_t> queued_{0};  // The size of tasks_, for reading without the lock.
  size_t threads_ = 0;
  size_t idle_ = 0;  // Sleeping or spinning.
  bool spinning_ = false;
  bool closed_ = false;
};

}  // namespace memlane
