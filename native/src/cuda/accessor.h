#pragma once

#include "core/memory_accessor.h"
#include "cuda/module.h"

namespace memlane::cuda {

// Accesses GPU memory through a pinned staging buffer, one thread at a time. The caller owns the
// stream and the buffer, and must keep both alive while the accessor is in use.
class GpuAccessor : public MemoryAccessor {
 public:
  struct Batching {
    std::shared_ptr<Kernel> copy_segments;  // Null if every range is a memcpy of its own.
    size_t max_unbatched_ranges = SIZE_MAX;
  };

  GpuAccessor(ContextPtr context, cu::Stream stream, Range staging,
              std::shared_ptr<Kernel> add_counters, Batching batching);

  bool is_host() const override { return false; }

  void Gather(const Ranges& ranges, uint8_t* buffer) override;
  void Scatter(const uint8_t* buffer, const Ranges& ranges) override;
  size_t max_unbatched_ranges() const override { return batching_.max_unbatched_ranges; }
  void CopyBatch(Direction direction, const std::vector<Part>& parts) override;
  uint64_t LoadCounter(uint64_t address) override;
  void AddToCounter(uint64_t address, uint64_t amount) override;

 private:
  // Returns the total size of the ranges. Throws if that exceeds the staging buffer.
  size_t StagedSize(const Ranges& ranges) const;
  // Runs `enqueue` and then synchronizes the stream, even if `enqueue` throws.
  void RunAndSynchronize(const std::function<void()>& enqueue) const;

  const ContextPtr context_;
  const cu::Stream stream_;
  const Range staging_;
  const cu::Address staging_device_pointer_;
  const std::shared_ptr<Kernel> add_counters_;
  const Batching batching_;
  std::mutex mutex_;
};

}  // namespace memlane::cuda
