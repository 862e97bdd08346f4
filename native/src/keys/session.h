#pragma once

#include <memory>
#include <vector>

#include "core/resource.h"
#include "keys/wire.h"

namespace memlane {

class Exposure;

// Serves one context on another machine, on its own thread. It starts with key 0, whose secret has
// been checked. The importer numbers any further keys. No method blocks, and the session never
// calls the key service, so neither thread can hold the other up.
class Session {
 public:
  struct Event {
    enum Kind {
      kOpen,    // The importer asks for a key. Answer with Grant or Refuse.
      kClosed,  // The session no longer uses the memory of a key that was granted.
      kEnded,   // It uses no memory any more. This comes last.
    } kind;
    uint64_t key;
    wire::Secret secret;  // For kOpen.
  };

  // Blocks until the session has ended and no longer uses any memory.
  virtual ~Session() = default;

  // Becomes readable when there are events.
  virtual int fd() const = 0;
  virtual std::vector<Event> TakeEvents() = 0;

  virtual void Grant(uint64_t key, std::shared_ptr<const Exposure> exposure) = 0;
  virtual void Refuse(uint64_t key, wire::Kind refusal) = 0;

  // These ask it to stop serving one key, or all. It ends by itself when it has no key left.
  virtual void Finish(uint64_t key) = 0;
  virtual void FinishAll() = 0;
};

// Memory that is exposed to importers on other machines.
class Exposure : public Resource {
 public:
  static constexpr const char* kName = "memory exposed to the network";

  Release release() const override { return Release::kQuick; }

  // Starts a session, with this memory as key 0. The caller still owns the socket, and must keep it
  // open during the session.
  virtual std::unique_ptr<Session> Serve(int socket) const = 0;
};

}  // namespace memlane
