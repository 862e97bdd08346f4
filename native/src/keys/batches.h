#pragma once

#include <map>

#include "keys/socket.h"
#include "keys/wire.h"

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

// One batch that is known beforehand.
class FixedBatch : public Batches {
 public:
  explicit FixedBatch(Socket::Message batch) : batch_(std::move(batch)) {
    if (batch_.bytes.size() > wire::kMaxBytes - wire::kHeaderBytes ||
        batch_.fds.size() > wire::kMaxFds) {
      throw SystemFailure("batch", EMSGSIZE);
    }
  }

  Release release() const override { return Release::kQuick; }
  size_t count() const override { return 1; }
  Socket::Message Export(size_t) const override { return batch_; }

 private:
  const Socket::Message batch_;
};

// The batches of each part in turn.
class JoinedBatches : public Batches {
 public:
  explicit JoinedBatches(const std::vector<std::shared_ptr<Batches>>& parts) {
    for (const auto& part : parts) {
      parts_[count_] = part;
      count_ += part->count();
    }
  }

  Release release() const override { return Release::kQuick; }
  size_t count() const override { return count_; }
  Socket::Message Export(size_t index) const override {
    const auto& [first, part] = *std::prev(parts_.upper_bound(index));
    return part->Export(index - first);
  }

 private:
  std::map<size_t, std::shared_ptr<const Batches>> parts_;  // By the index of their first batch.
  size_t count_ = 0;
};

}  // namespace memlane
