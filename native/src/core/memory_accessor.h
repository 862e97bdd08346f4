#pragma once

#include <cstddef>
#include <vector>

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
// methods are thread-safe and synchronous.
class MemoryAccessor : public Resource {
 public:
  static constexpr const char* kName = "a memory accessor";

  Release release() const override { return Release::kQuick; }

  // Whether the CPU can dereference the memory's addresses.
  virtual bool is_host() const = 0;

  // Whether a network adapter may use the memory in place. It must then be writable, since UCX
  // registers even a send buffer for writing.
  virtual bool allows_zero_copy() const { return false; }

  // These copy between the ranges and one contiguous buffer.
  virtual void Gather(const Ranges& ranges, uint8_t* buffer) = 0;
  virtual void Scatter(const uint8_t* buffer, const Ranges& ranges) = 0;

  enum class Direction { kGather, kScatter };
  struct Part {
    uint8_t* buffer;
    Ranges ranges;
  };
  // With more ranges than this, CopyBatch is faster than Gather or Scatter.
  virtual size_t max_unbatched_ranges() const { return SIZE_MAX; }
  // Gathers or scatters several parts at once. On a GPU, it launches a kernel.
  virtual void CopyBatch(Direction direction, const std::vector<Part>& parts) {
    for (const auto& [buffer, ranges] : parts)
      direction == Direction::kGather ? Gather(ranges, buffer) : Scatter(buffer, ranges);
  }

  virtual uint64_t LoadCounter(uint64_t address) = 0;
  virtual void AddToCounter(uint64_t address, uint64_t amount) = 0;
};

}  // namespace memlane
