#include "cuda/memory.h"

#include <fcntl.h>

#include <map>

#include "host/mapping.h"

namespace memlane::cuda {
namespace {

// The live allocations, by address. cuIpcOpenMemHandle rejects a handle from the same process, so
// worker threads share the allocation through this map instead.
struct Allocations {
  std::mutex mutex;
  std::map<cu::Address, std::weak_ptr<ClassicMemory>> by_address;

  static Allocations& Get() {
    static auto* allocations = new Allocations;
    return *allocations;
  }
};

cu::AllocationProperties PropertiesFor(cu::Device device, int handle_types) {
  cu::AllocationProperties properties{};
  properties.type = cu::kAllocationPinned;
  properties.handle_types = handle_types;
  properties.location = {cu::kLocationDevice, device};
  return properties;
}

// Unlike other releases, this one is safe to retry: the pages are still mapped, so nobody else can
// have registered the address. If they stay pinned they must also stay mapped. Otherwise the driver
// would take the next memory at that address for these pages, and copy the wrong bytes.
void Unpin(void* start) {
  if (cu::Driver()->cuMemHostUnregister(start) == cu::kSuccess) return;
  try {
    MEMLANE_CU(cuMemHostUnregister, start);
  } catch (const Failure& failure) {
    if (failure.code == "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED") return;
    LeakHostMapping(start);
    throw;
  }
}

}  // namespace

std::shared_ptr<ClassicMemory> ClassicMemory::Allocate(ContextPtr context, size_t size,
                                                       bool managed) {
  const auto scope = context->Enter();
  auto memory = std::make_shared<ClassicMemory>(context);
  if (managed) {
    MEMLANE_CU(cuMemAllocManaged, &memory->address_, size, cu::kAttachGlobal);
  } else {
    MEMLANE_CU(cuMemAlloc, &memory->address_, size);
  }
  Allocations& allocations = Allocations::Get();
  memory->cleanup_ = [&allocations, address = memory->address_] {
    {
      std::lock_guard lock(allocations.mutex);
      allocations.by_address.erase(address);
    }
    MEMLANE_CU(cuMemFree, address);
  };
  std::lock_guard lock(allocations.mutex);
  allocations.by_address[memory->address_] = memory;
  return memory;
}

std::shared_ptr<ClassicMemory> ClassicMemory::Find(cu::Address address) {
  Allocations& allocations = Allocations::Get();
  std::lock_guard lock(allocations.mutex);
  const auto found = allocations.by_address.find(address);
  return found == allocations.by_address.end() ? nullptr : found->second.lock();
}

std::shared_ptr<ClassicMemory> ClassicMemory::Open(ContextPtr context,
                                                   const cu::OpaqueHandle& handle) {
  const auto scope = context->Enter();
  auto memory = std::make_shared<ClassicMemory>(context);
  // An open that races with a close of the same memory fails with ALREADY_MAPPED.
  static std::mutex ipc_mutex;
  {
    std::lock_guard lock(ipc_mutex);
    MEMLANE_CU(cuIpcOpenMemHandle, &memory->address_, handle, cu::kIpcLazyPeerAccess);
  }
  memory->cleanup_ = [address = memory->address_] {
    std::lock_guard lock(ipc_mutex);
    MEMLANE_CU(cuIpcCloseMemHandle, address);
  };
  return memory;
}

std::shared_ptr<ClassicMemory> ClassicMemory::Pin(ContextPtr context, void* start, size_t size,
                                                  bool read_only) {
  const auto scope = context->Enter();
  auto memory = std::make_shared<ClassicMemory>(context);
  const unsigned access = read_only ? cu::kRegisterReadOnly : 0;
  MEMLANE_CU(cuMemHostRegister, start, size,
             cu::kRegisterPortable | cu::kRegisterDeviceMap | access);
  memory->cleanup_ = [start] { Unpin(start); };
  MEMLANE_CU(cuMemHostGetDevicePointer, &memory->address_, start, 0);
  return memory;
}

ClassicMemory::~ClassicMemory() {
  if (cleanup_) context_->CleanUpWhenIdle(cleanup_);
}

PhysicalMemory PhysicalMemory::Create(cu::Device device, size_t size, int handle_types) {
  const auto properties = PropertiesFor(device, handle_types);
  cu::AllocationHandle handle;
  MEMLANE_CU(cuMemCreate, &handle, size, &properties, 0);
  return PhysicalMemory(handle);
}

PhysicalMemory PhysicalMemory::Import(const MemoryFd& fd) {
  cu::AllocationHandle handle;
  MEMLANE_CU(cuMemImportFromShareableHandle, &handle, ToPointer(fd.get()),
             cu::kHandlePosixDescriptor);
  return PhysicalMemory(handle);
}

PhysicalMemory PhysicalMemory::Import(cu::OpaqueHandle fabric_handle) {
  cu::AllocationHandle handle;
  MEMLANE_CU(cuMemImportFromShareableHandle, &handle, &fabric_handle, cu::kHandleFabric);
  return PhysicalMemory(handle);
}

PhysicalMemory PhysicalMemory::Retain(cu::Address address) {
  cu::AllocationHandle handle;
  MEMLANE_CU(cuMemRetainAllocationHandle, &handle, ToPointer(address));
  return PhysicalMemory(handle);
}

size_t PhysicalMemory::Granularity(cu::Device device, int handle_types) {
  const auto properties = PropertiesFor(device, handle_types);
  size_t granularity;
  MEMLANE_CU(cuMemGetAllocationGranularity, &granularity, &properties, cu::kGranularityMinimum);
  return granularity;
}

cu::AllocationProperties PhysicalMemory::Properties() const {
  cu::AllocationProperties properties{};
  MEMLANE_CU(cuMemGetAllocationPropertiesFromHandle, &properties, handle_);
  return properties;
}

std::shared_ptr<MemoryFd> PhysicalMemory::ExportFd() const {
  int number;
  MEMLANE_CU(cuMemExportToShareableHandle, &number, handle_, cu::kHandlePosixDescriptor, 0);
  // The driver does not guarantee FD_CLOEXEC, and a child that inherited the fd would keep the
  // memory allocated.
  fcntl(number, F_SETFD, FD_CLOEXEC);
  return std::make_shared<MemoryFd>(Fd(number));
}

cu::OpaqueHandle PhysicalMemory::ExportFabricHandle() const {
  cu::OpaqueHandle exported{};
  MEMLANE_CU(cuMemExportToShareableHandle, &exported, handle_, cu::kHandleFabric, 0);
  return exported;
}

std::shared_ptr<VirtualMemory> VirtualMemory::Map(ContextPtr context, const PhysicalMemory& memory,
                                                  size_t size, bool writable) {
  auto range = std::make_shared<VirtualMemory>(context, size);
  range->Append(memory, size, writable);
  return range;
}

VirtualMemory::VirtualMemory(ContextPtr context, size_t size)
    : context_(std::move(context)), size_(size) {
  MEMLANE_CU(cuMemAddressReserve, &address_, size, 0, 0, 0);
}

VirtualMemory::~VirtualMemory() {
  if (mapped_bytes_) MEMLANE_CU_RELEASE(cuMemUnmap, address_, mapped_bytes_);
  MEMLANE_CU_RELEASE(cuMemAddressFree, address_, size_);
}

void VirtualMemory::Append(const PhysicalMemory& memory, size_t size, bool writable) {
  const cu::Address start = address_ + mapped_bytes_;
  MEMLANE_CU(cuMemMap, start, size, 0, memory.get(), 0);
  mapped_bytes_ += size;
  SetAccess(start, size, context_->device(), writable);
}

cu::Address DevicePointerOf(const Context& context, uint64_t host_address) {
  const auto scope = context.Enter();
  cu::Address address;
  MEMLANE_CU(cuMemHostGetDevicePointer, &address, ToPointer(host_address), 0);
  return address;
}

void SetAccess(cu::Address address, size_t size, cu::Device device, bool writable) {
  const cu::AccessDescription access{{cu::kLocationDevice, device},
                                     writable ? cu::kAccessReadWrite : cu::kAccessRead};
  MEMLANE_CU(cuMemSetAccess, address, size, &access, 1);
}

}  // namespace memlane::cuda
