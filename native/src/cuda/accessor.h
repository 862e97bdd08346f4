#pragma once

#include "core/memory_accessor.h"
#include "cuda/module.h"

namespace memlane::cuda {

// Accesses GPU memory through pinned staging memory. The caller owns the stream and that memory,
// and must keep both alive while the accessor is in use.
//
// The staging memory is cut into buffers of kBufferBytes. Synchronous calls take turns with the
// first, and with the second for the kernel's list of segments. TakeBuffer lends the rest.
class GpuAccessor : public MemoryAccessor, public std::enable_shared_from_this<GpuAccessor> {
 public:
  struct Batching {
    std::shared_ptr<Kernel> copy_segments;  // Null if every range is a memcpy of its own.
    size_t max_memcpys = SIZE_MAX;          // The kernel copies a part that has more ranges.
    size_t max_sync_bytes = SIZE_MAX;       // A smaller part is quicker to wait for than to queue.
  };

  GpuAccessor(ContextPtr context, cu::Stream stream, Range staging,
              std::shared_ptr<Kernel> add_counters, Batching batching);

  bool is_host() const override { return false; }

  void Gather(const Ranges& ranges, uint8_t* buffer, bool allows_kernels) override;
  void Scatter(const uint8_t* buffer, const Ranges& ranges, bool allows_kernels) override;
  std::shared_ptr<uint8_t> TakeBuffer(const Ranges& ranges) override;
  std::unique_ptr<RunningCopy> StartCopy(Direction direction,
                                         const std::vector<Part>& parts) override;
  uint64_t LoadCounter(uint64_t address) override;
  void AddToCounter(uint64_t address, uint64_t amount) override;

 private:
  std::shared_ptr<uint8_t> TakeFreeBuffer();
  uint8_t* sync_buffer() const { return ToPointer<uint8_t>(staging_.address); }
  cu::Address DevicePointer(const uint8_t* staged) const;
  bool NeedsKernel(const Part& part) const;
  // Returns the total size of the ranges. Throws if that exceeds a buffer.
  size_t StagedSize(const Ranges& ranges) const;
  // If a part needs the kernel, its segments are written to the buffer `list`.
  void Enqueue(Direction direction, const std::vector<Part>& parts, uint8_t* list) const;
  // The caller holds `sync_mutex_`.
  void CopyAndSynchronize(Direction direction, const std::vector<Part>& parts) const;
  // Runs `enqueue`. If that throws, waits for whatever it did enqueue.
  void Run(const std::function<void()>& enqueue) const;

  const ContextPtr context_;
  const cu::Stream stream_;
  const Range staging_;
  const cu::Address staging_device_pointer_;
  const std::shared_ptr<Kernel> add_counters_;
  const Batching batching_;
  std::mutex sync_mutex_, free_buffers_mutex_;
  std::vector<uint8_t*> free_buffers_;
};

}  // namespace memlane::cuda
