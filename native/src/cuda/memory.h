// RAII types for each kind of memory that a GPU can access.
#pragma once

#include "core/value.h"
#include "cuda/context.h"
#include "host/descriptor.h"

namespace memlane::cuda {

// Memory outside the VMM API: cuMemAlloc, managed, legacy IPC or registered host memory. Releasing
// it waits for an idle GPU.
class ClassicMemory : public Addressed {
 public:
  static std::shared_ptr<ClassicMemory> Allocate(ContextPtr context, size_t size, bool managed);
  // Returns the live allocation that any thread made at this address with Allocate, or null.
  static std::shared_ptr<ClassicMemory> Find(cu::Address address);
  static std::shared_ptr<ClassicMemory> Open(ContextPtr context, const cu::OpaqueHandle& handle);
  // Pins host memory for all GPUs. `address()` is its device pointer.
  static std::shared_ptr<ClassicMemory> Pin(ContextPtr context, void* start, size_t size,
                                            bool read_only);

  explicit ClassicMemory(ContextPtr context) : context_(std::move(context)) {}
  ~ClassicMemory() override;

  std::shared_ptr<Executor> gpu_executor() const override { return context_->idle_executor(); }

 private:
  const ContextPtr context_;
  std::function<void()> cleanup_;
};

// An allocation handle of the virtual memory management (VMM) API.
class PhysicalMemory {
 public:
  static PhysicalMemory Create(cu::Device device, size_t size, int handle_types);
  static PhysicalMemory Import(const MemoryFd& fd);
  static PhysicalMemory Import(cu::OpaqueHandle fabric_handle);
  // Retains the allocation that is mapped at `address`.
  static PhysicalMemory Retain(cu::Address address);
  static size_t Granularity(cu::Device device, int handle_types);

  PhysicalMemory(const PhysicalMemory&) = delete;
  PhysicalMemory& operator=(const PhysicalMemory&) = delete;
  ~PhysicalMemory() { MEMLANE_CU_RELEASE(cuMemRelease, handle_); }

  cu::AllocationHandle get() const { return handle_; }
  cu::AllocationProperties Properties() const;
  std::shared_ptr<MemoryFd> ExportFd() const;
  cu::OpaqueHandle ExportFabricHandle() const;

 private:
  explicit PhysicalMemory(cu::AllocationHandle handle) : handle_(handle) {}

  const cu::AllocationHandle handle_;
};

// A reserved range, and the VMM allocations that are mapped into it for the context's GPU. It keeps
// them allocated without a handle.
class VirtualMemory : public Addressed {
 public:
  static constexpr const char* kName = "a VMM range";

  static std::shared_ptr<VirtualMemory> Map(ContextPtr context, const PhysicalMemory& memory,
                                            size_t size, bool writable);

  VirtualMemory(ContextPtr context, size_t size);
  ~VirtualMemory() override;

  const Context& context() const { return *context_; }
  // Maps `memory` right after what is already mapped.
  void Append(const PhysicalMemory& memory, size_t size, bool writable);

 private:
  const ContextPtr context_;
  const size_t size_;
  size_t mapped_bytes_ = 0;
};

// The address at which kernels see pinned host memory. On WSL2 it is not the CPU's.
cu::Address DevicePointerOf(const Context& context, uint64_t host_address);

// Grants a GPU access to a range, which must consist of whole VMM mappings.
void SetAccess(cu::Address address, size_t size, cu::Device device, bool writable);

}  // namespace memlane::cuda
