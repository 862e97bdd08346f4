#include "ucx/async_thread.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <future>
#include <thread>

#include "core/scope_exit.h"
#include "host/descriptor.h"
#include "host/fd_table.h"
#include "ucx/library.h"

namespace memlane::ucx::async_thread {
namespace {

using ucp::Api;

// UCX needs one thread and three fds. The rest is for what other threads take meanwhile.
constexpr size_t kThreadsToCheck = 3, kFdsToCheck = 16;

// Never destroyed, since an atexit handler uses it.
struct State {
  static State& Get() {
    static auto* const state = new State;
    return *state;
  }

  std::mutex pause_mutex;  // Held by a Pause, and by Start and Stop.
  Fd pause_request;        // An eventfd. UCX keeps its thread for as long as that has a handler.

  std::mutex mutex;
  std::condition_variable changed;
  bool should_pause = false, is_paused = false;
};

// Runs on the async thread, and blocks it for the length of a Pause.
void HandlePauseRequest(int fd, uint8_t, void*) {
  State& state = State::Get();
  eventfd_t unused;
  eventfd_read(fd, &unused);
  std::unique_lock lock(state.mutex);
  state.is_paused = true;
  state.changed.notify_all();
  state.changed.wait(lock, [&] { return !state.should_pause; });
  state.is_paused = false;
}

// Throws std::system_error unless that many threads can run at once.
void CheckRoomForThreads() {
  std::array<std::thread, kThreadsToCheck> threads;
  std::array<pid_t, kThreadsToCheck> ids{};
  std::promise<void> finish;
  const ScopeExit end_threads([&] {
    finish.set_value();
    for (size_t i = 0; i < threads.size() && threads[i].joinable(); ++i) {
      threads[i].join();
      // A thread counts against the limits until the kernel has reaped it, which is after the join.
      while (syscall(SYS_tgkill, getpid(), ids[i], 0) == 0) std::this_thread::yield();
    }
  });
  const std::shared_future<void> finished = finish.get_future();
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::thread([finished, &id = ids[i]] {
      id = syscall(SYS_gettid);
      finished.wait();
    });
  }
}

}  // namespace

void Start() {
  State& state = State::Get();
  std::lock_guard lock(state.pause_mutex);
  if (state.pause_request.get() >= 0) return;
  CheckFreeFds("checking for free file descriptors for UCX", kFdsToCheck);
  const FdTable fds;
  Fd request(CheckSystem("eventfd", eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
  CheckRoomForThreads();
  MEMLANE_UCP(ucs_async_set_event_handler, ucp::kAsyncModeThread, request.get(), ucp::kEventRead,
              HandlePauseRequest, nullptr, nullptr);
  state.pause_request = std::move(request);

  // The thread's epoll fd is the one that watches the eventfd.
  for (const int fd : fds.List()) {
    const auto watched = fcntl(fd, F_GETFD) == 0 ? FdsWatchedBy(fd) : std::vector<int>();
    if (std::count(watched.begin(), watched.end(), state.pause_request.get()))
      SetCloseOnExecTree(fd);
  }
}

void Stop() {
  State& state = State::Get();
  std::lock_guard lock(state.pause_mutex);
  const Fd request = std::exchange(state.pause_request, Fd());
  if (request.get() >= 0) Api().ucs_async_remove_handler(request.get(), true);
}

Pause::Pause() : only_pause_(State::Get().pause_mutex) {
  State& state = State::Get();
  std::unique_lock lock(state.mutex);
  // The thread may not have woken from the previous pause yet. It then stays where it is.
  if (!state.is_paused) CheckSystem("eventfd_write", eventfd_write(state.pause_request.get(), 1));
  state.should_pause = true;
  state.changed.wait(lock, [&] { return state.is_paused; });
}

Pause::~Pause() {
  State& state = State::Get();
  std::lock_guard lock(state.mutex);
  state.should_pause = false;
  state.changed.notify_all();
}

// UCX expects the fd to be open and to have a handler when it destroys the worker. So the fd
// becomes a duplicate of the eventfd, with a handler for no events.
void Pause::CloseListener(int fd) const {
  Api().ucs_async_remove_handler(fd, true);
  shutdown(fd, SHUT_RDWR);  // A child process may have a copy.
  dup3(State::Get().pause_request.get(), fd, O_CLOEXEC);
  Api().ucs_async_set_event_handler(
      ucp::kAsyncModeThread, fd, 0, [](int, uint8_t, void*) {}, nullptr, nullptr);
}

}  // namespace memlane::ucx::async_thread
