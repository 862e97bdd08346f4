#pragma once

#include <atomic>
#include <optional>

#include "core/clock.h"
#include "core/memory_accessor.h"
#include "host/descriptor.h"
#include "keys/wire.h"
#include "ucx/endpoint.h"
#include "ucx/messages.h"

namespace memlane::ucx {

// The settings that links are created with.
struct Settings : Resource {
  static constexpr const char* kName = "UCX's settings";

  Release release() const override { return Release::kQuick; }

  // UCX settings. A leading {interface} or {family} in a value is replaced by the network interface
  // or address family of the key's TCP connection.
  ucp::NamedValues values;
  Clock::duration peer_timeout, spin;
};

// The base of both ends of a key that is opened across a network. Each end has a thread, a TCP
// connection that authenticates the key and then detects a dead peer, and a UCX endpoint that
// carries the data.
class Link {
 public:
  // Asks the thread to end.
  void Stop();

  // Registers an atexit handler that stops all links before UCX shuts down. Call it after loading
  // UCX.
  static void StopAllAtExit();

 protected:
  using Message = Endpoint::Message;
  // Called with null once the bytes are written, or with the accessor's failure.
  using ReceiveCallback = std::function<void(const Failure*)>;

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
  void WireUp(bool is_initiator);

  // Progresses the worker. After the spin time with no progress, sleeps until an event or `limit`.
  // Returns whether Wake was called. Throws if the peer is gone.
  bool ProgressOrSleep(Clock::time_point limit = Clock::time_point::max());

  // Sends a message with this header, whose data is the bytes of the ranges.
  void SendFrom(MemoryAccessor& accessor, const Ranges& ranges, Bytes header);
  // Writes the message's data to the ranges.
  void ReceiveInto(Message& message, std::shared_ptr<MemoryAccessor> accessor, Ranges ranges,
                   ReceiveCallback on_received);

  const std::shared_ptr<const Settings> settings_;
  int socket_ = -1;
  Clock::time_point last_traffic_;
  std::atomic<bool> is_stopping_{false};
  std::optional<Endpoint> endpoint_;

 private:
  void Main();
  ucp::NamedValues UcxSettings() const;
  Bytes Expect(wire::Kind kind);
  void Connect(bool is_initiator);
  // Throws the peer's error if it closes the connection within `timeout`.
  void CheckPeer(Clock::duration timeout);
  // Returns whether the socket has one of the events, or has failed.
  bool Sleep(short events, int other_fd, Clock::time_point limit);
  // Returns a buffer for one message. It goes back to the free list when its last reference is
  // dropped.
  std::shared_ptr<uint8_t> TakeStagingBuffer();

  const Fd wake_;
  Clock::time_point deadline_ = Clock::time_point::max();
  std::atomic<bool> is_woken_{false};
  std::atomic<bool> is_wired_up_{false};
  Clock::time_point last_progress_;
  std::vector<std::unique_ptr<uint8_t[]>> free_staging_;
};

}  // namespace memlane::ucx
