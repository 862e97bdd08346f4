#pragma once

#include "keys/socket.h"

namespace memlane {

// The part of a key that does not fit in its grant. An importer requests one batch at a time, and
// each is made only then, so neither process holds more than one batch of fds.
class Batches : public Resource {
 public:
  static constexpr const char* kName = "a key's batches";

  virtual size_t count() const = 0;
  // Returns the payload and the fds of a batch. It may block in a driver.
  virtual Socket::Message Export(size_t index) const = 0;
};

}  // namespace memlane
