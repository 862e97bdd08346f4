#include "core/executor.h"

#include <pthread.h>

#include <system_error>
#include <thread>

#include "core/idle_spin.h"

namespace memlane {

// These are never destroyed: their threads may still be running while the process exits.
Executor& Executor::ForCalls() {
  // When keys are opened one after another, a round trip to the owner lies between two calls.
  static auto* executor = new Executor("memlane-call", 4, std::chrono::microseconds(500));
  return *executor;
}

Executor& Executor::ForCopies() {
  static auto* executor = new Executor("memlane-copy", 64);
  return *executor;
}

Executor& Executor::ForCompiles() {
  static auto* executor = new Executor("memlane-nvrtc", 8);
  return *executor;
}

Executor& Executor::ForLocks() {
  static auto* executor = new Executor("memlane-lock", 64);
  return *executor;
}

std::shared_ptr<Executor> Executor::CreateSerial(const char* name) {
  // The thread shares `executor`. The result has a refcount of its own, which only closes it.
  const std::shared_ptr<Executor> executor(new Executor(name, 1));
  return {executor.get(), [executor](Executor*) { executor->Close(); }};
}

void Executor::Close() {
  std::lock_guard lock(mutex_);
  closed_ = true;
  wake_.notify_all();
}

void Executor::Submit(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (tasks_.size() >= idle_ && threads_ < max_threads_) {
    try {
      std::thread([this, keep_alive = weak_from_this().lock()] { Serve(); }).detach();
      ++threads_;
      ++idle_;
    } catch (const std::system_error&) {
      if (threads_ == 0) throw;
    }
  }
  tasks_.push_back(std::move(task));
  queued_ = tasks_.size();
  if (spinning_ && tasks_.size() == 1) return;
  lock.unlock();  // Or the woken thread would go back to sleep on the mutex.
  wake_.notify_one();
}

void Executor::Serve() {
  pthread_setname_np(pthread_self(), name_);
  while (auto task = Take()) {
    task();
    task = nullptr;
    std::lock_guard lock(mutex_);
    ++idle_;
  }
}

std::function<void()> Executor::Take() {
  std::unique_lock lock(mutex_);
  if (tasks_.empty() && !spinning_ && !closed_) {
    spinning_ = true;
    lock.unlock();
    if (!SpinForWork(idle_spin_, [&] { return queued_ != 0 && lock.try_lock(); })) lock.lock();
    spinning_ = false;
  }
  wake_.wait(lock, [this] { return !tasks_.empty() || closed_; });
  if (tasks_.empty()) return nullptr;
  auto task = std::move(tasks_.front());
  tasks_.pop_front();
  queued_ = tasks_.size();
  --idle_;
  return task;
}

}  // namespace memlane
