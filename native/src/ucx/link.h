#pragma once

#include <atomic>
#include <optional>

#include "core/clock.h"
#include "core/memory_accessor.h"
#include "host/descriptor.h"
#include "keys/wire.h"
#include "ucx/copy_queue.h"
#include "ucx/endpoint.h"
#include "ucx/messages.h"

namespace memlane::ucx {

// The settings that links are created with.
struct Settings : Resource {
  static constexpr const char* kName = "UCX's settings";

  Release release() const override { return Release::kQuick; }

  // UCX settings. A leading {interface} or {family} in a value is replaced by the network interface
  // or address family of the link's TCP connection.
  ucp::NamedValues values;
  Clock::duration peer_timeout, spin;
};

inline Failure PeerFailure(const char* code, std::string message) {
  return {"peer", code, std::move(message)};
}

inline Failure Closed() { return PeerFailure("CLOSED", "the connection was closed"); }

// The base of both ends of a link, which carries the keys that one context has opened from another
// across a network. Each end has a thread, a TCP connection that authenticates the first key and
// then detects a dead peer, and a UCX endpoint that carries everything else.
class Link {
 public:
  // Asks the thread to end.
  void Stop();

  // Registers an atexit handler that stops all links before UCX shuts down. Call it after loading
  // UCX.
  static void StopAllAtExit();

 protected:
  using Message = Endpoint::Message;

  // The local side of a message's data.
  struct Data {
    std::shared_ptr<MemoryAccessor> accessor;
    Ranges ranges;
    bool allows_kernels;

    bool is_zero_copy() const { return accessor->allows_zero_copy() && ranges.size() == 1; }
  };

  explicit Link(std::shared_ptr<const Settings> settings);
  virtual ~Link() = default;

  // A subclass calls Start at the end of its constructor, and Join at the start of its destructor.
  void Start();
  void Join();
  // Makes the current or next ProgressOrSleep return without sleeping.
  void Wake();

  // The methods below run only on the link's thread.

  virtual void Run() = 0;
  virtual void Handle(Message& message) = 0;
  // Called once UCX no longer uses any memory. `reason` is what Run threw, if anything.
  virtual void Ended(Value reason) = 0;

  // For the handshake. These throw once the link is stopped, or at `deadline_`.
  void AwaitSocket(short events);
  void SendFrame(const Bytes& message) const;
  Bytes ReceiveFrame();
  void WireUp(bool is_importer);

  // Progresses the worker. After the spin time with no progress, sleeps until an event or `limit`.
  // Returns whether Wake was called. Throws if the peer is gone. With `has_more_to_send`, queued
  // gathers wait for the next ones.
  bool ProgressOrSleep(Clock::time_point limit, bool has_more_to_send = false);

  // Each calls `done` with null or the accessor's failure, now or later: the first once the message
  // has been handed to UCX, and the second once the data has been written. The captures of `done`
  // stay alive for as long as the ranges are in use.
  void SendFrom(Data data, Bytes header, CopyQueue::Done done);
  void ReceiveInto(Data data, Message& message, CopyQueue::Done done);

  const std::shared_ptr<const Settings> settings_;
  int socket_ = -1;
  unsigned version_ = 1;  // The highest that both ends speak. The handshake sets it.
  Clock::time_point last_traffic_;
  std::atomic<bool> is_stopping_{false};
  std::atomic<bool> is_wired_up_{false};
  std::optional<Endpoint> endpoint_;

 private:
  friend class Handshake;

  void Main();
  void CheckHandshakeMayContinue() const;
  // Returns whether the socket has one of the events, or has failed.
  bool Sleep(short events, int other_fd, Clock::time_point limit);
  // Returns a buffer for one message. It goes back to the free list when its last reference is
  // dropped.
  std::shared_ptr<uint8_t> TakeStagingBuffer();

  const Fd wake_;
  Clock::time_point deadline_ = Clock::time_point::max();
  std::atomic<bool> is_woken_{false};
  Clock::time_point last_progress_;
  std::vector<std::unique_ptr<uint8_t[]>> free_staging_;
  CopyQueue gathers_{MemoryAccessor::Direction::kGather};
  CopyQueue scatters_{MemoryAccessor::Direction::kScatter};
};

}  // namespace memlane::ucx
