#pragma once

#include <sys/socket.h>

#include <optional>

#include "core/mailbox.h"
#include "host/descriptor.h"

namespace memlane {

using MemoryFds = std::vector<std::shared_ptr<MemoryFd>>;

// A non-blocking Unix SOCK_SEQPACKET socket. An address that starts with a zero byte is abstract,
// and any other is a path.
class Socket : public Resource {
 public:
  static constexpr const char* kName = "a connection";

  struct Message {
    Bytes bytes;  // Empty when the peer has closed.
    MemoryFds fds;
  };

  static Fd Listen(const std::string& address);
  static Fd Connect(const std::string& address);

  explicit Socket(Fd fd) : fd_(std::move(fd)) {}

  Release release() const override { return Release::kQuick; }
  int fd() const { return fd_.get(); }
  ucred Peer() const;

  // Returns 0 on success, or errno.
  int Send(const Bytes& bytes, const MemoryFds& fds = {}) const;

  // Returns nullopt if no message is queued. An oversized one is truncated to wire::kMaxBytes + 1.
  std::optional<Message> Receive(bool accept_fds) const;

 private:
  const Fd fd_;
};

// Calls a listener on the event loop whenever a socket is readable.
class ReadWatch : public Resource {
 public:
  ReadWatch(uv_loop_t* loop, std::shared_ptr<Socket> socket, Listener listener);
  ~ReadWatch() override;

  Release release() const override { return Release::kOnLoop; }

 private:
  void Start();

  const std::shared_ptr<Socket> socket_;
  const Listener listener_;
  std::unique_ptr<uv_poll_t> poll_ = std::make_unique<uv_poll_t>();
};

}  // namespace memlane
