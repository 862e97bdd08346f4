#pragma once

#include <memory>

#include "core/resource.h"

namespace memlane {

// Serves one importer on another machine, on its own thread, after its secret has been checked.
class Session {
 public:
  // Blocks until the session has ended and no longer uses the memory.
  virtual ~Session() = default;

  virtual bool has_ended() const = 0;
  // Becomes readable when the session has ended.
  virtual int ended_fd() const = 0;

  // Asks the session to end, without waiting.
  virtual void Finish() = 0;
};

// Memory that is exposed to importers on other machines. It creates a Session for each.
class Exposure : public Resource {
 public:
  static constexpr const char* kName = "memory exposed to the network";

  Release release() const override { return Release::kQuick; }

  // The caller still owns the socket, and must keep it open during the session.
  virtual std::unique_ptr<Session> Serve(int socket) const = 0;
};

}  // namespace memlane
