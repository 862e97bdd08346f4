// UCX's "async" thread, of which a process has one. It accepts the connections to UCX's ports.
#pragma once

#include <mutex>

namespace memlane::ucx::async_thread {

// Starts the thread, and keeps it running until Stop. UCX aborts the process if it cannot start
// the thread, so this first checks that there is room for it, and throws otherwise.
void Start();
void Stop();

// While a Pause exists, the thread runs no handler, and so accepts no connection.
class Pause {
 public:
  Pause();
  ~Pause();

  // Closes a socket that UCX listens on. Its fd stays valid, for UCX to close later.
  void CloseListener(int fd) const;

 private:
  const std::lock_guard<std::mutex> only_pause_;
};

}  // namespace memlane::ucx::async_thread
