#pragma once

#include <cstddef>
#include <vector>

#include "core/failure.h"
#include "core/resource.h"

namespace memlane {

struct Range {
  uint64_t address, size;
};

using Ranges = std::vector<Range>;

inline size_t SizeOf(const Ranges& ranges) {
  size_t total = 0;
  for (const Range& range : ranges) total += range.size;
  return total;
}

// Lets a native thread read and write one kind of memory without calling into JavaScript. All
// methods are thread-safe, and all but StartCopy are synchronous.
class MemoryAccessor : public Resource {
 public:
  static constexpr const char* kName = "a memory accessor";

  Release release() const override { return Release::kQuick; }

  // Whether the CPU can dereference the memory's addresses.
  virtual bool is_host() const = 0;

  // Whether a network adapter may use the memory in place. It must then be writable, since UCX
  // registers even a send buffer for writing.
  virtual bool allows_zero_copy() const { return false; }

  static constexpr size_t kBufferBytes = 256 << 10;
  // The most ranges in one call, over all of its parts.
  static constexpr size_t kMaxRangesPerCopy = 8192;

  // These copy between the ranges and one contiguous buffer, of at most kBufferBytes.
  virtual void Gather(const Ranges& ranges, uint8_t* buffer, bool allows_kernels) = 0;
  virtual void Scatter(const uint8_t* buffer, const Ranges& ranges, bool allows_kernels) = 0;

  enum class Direction { kGather, kScatter };

  struct Part {
    uint8_t* buffer;
    Ranges ranges;
    bool allows_kernels;
  };

  // Its destructor waits for the copy to end.
  class RunningCopy {
   public:
    virtual ~RunningCopy() = default;
    // Throws if the copy has failed.
    virtual bool IsComplete() const = 0;
  };

  // Half of the bytes that a link may have in flight, so that one batch travels while the next is
  // copied.
  static constexpr size_t kMaxParts = 16;

  // Lends a buffer for StartCopy. Returns null if Gather or Scatter is the better way to copy these
  // ranges, or if no buffer is free.
  virtual std::shared_ptr<uint8_t> TakeBuffer(const Ranges&) { return nullptr; }
  // Starts to gather or scatter up to kMaxParts parts. Returns null if they are already copied.
  virtual std::unique_ptr<RunningCopy> StartCopy(Direction, const std::vector<Part>&) {
    throw BadArgument("this accessor lends no buffers");
  }

  virtual uint64_t LoadCounter(uint64_t address) = 0;
  virtual void AddToCounter(uint64_t address, uint64_t amount) = 0;
};

}  // namespace memlane
