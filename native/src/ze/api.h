// The part of Level Zero's ABI that memlane calls, declared here so that building needs no headers.
// native/abi-check compares it with ze_api.h.
#pragma once

#include <cstddef>
#include <cstdint>

namespace memlane::ze {

using Result = uint32_t;
using DriverHandle = struct OpaqueDriver*;
using DeviceHandle = struct OpaqueDevice*;
using ContextHandle = struct OpaqueContext*;
using QueueHandle = struct OpaqueQueue*;
using ListHandle = struct OpaqueList*;
using FenceHandle = struct OpaqueFence*;
using EventHandle = struct OpaqueEvent*;

constexpr Result kSuccess = 0;
constexpr Result kUninitialized = 0x78000001;
constexpr Result kUnsupportedFeature = 0x78000003;

constexpr uint32_t kInitGpuOnly = 1;
constexpr uint32_t kDeviceGpu = 1;
constexpr uint32_t kGroupCopies = 2;
constexpr uint32_t kQueueAsynchronous = 2;
constexpr uint32_t kMemoryUnknown = 0;
constexpr uint32_t kMemoryHost = 1;
constexpr uint32_t kMemoryDevice = 2;
constexpr uint32_t kMemoryShared = 3;
constexpr uint32_t kExternalDmaBuf = 2;
constexpr uint32_t kRelaxedMaxSize = 1;

// Each structure starts with its type (stype), and a pointer to the next in a chain (pNext).

struct DeviceProperties {
  uint32_t structure = 0x3;
  void* next = nullptr;
  uint32_t type = 0;
  uint32_t unused[5] = {};
  uint64_t max_allocation_bytes = 0;
  uint64_t unused_too[6] = {};
  uint8_t uuid[16] = {};
  char name[256] = {};
};

struct PciProperties {
  uint32_t structure = 0x10008;
  void* next = nullptr;
  uint32_t domain = 0, bus = 0, device = 0, function = 0;
  uint64_t unused[2] = {};
};

struct GroupProperties {
  uint32_t structure = 0x6;
  void* next = nullptr;
  uint32_t flags = 0;
  size_t max_pattern_bytes = 0;
  uint32_t queues = 0;
};

struct AllocationProperties {
  uint32_t structure = 0x17;
  void* next = nullptr;
  uint32_t type = 0;
  uint64_t unused[2] = {};
};

struct ContextDescription {
  uint32_t structure = 0xd;
  const void* next = nullptr;
  uint32_t flags = 0;
};

struct QueueDescription {
  uint32_t structure = 0xe;
  const void* next = nullptr;
  uint32_t group = 0, index = 0, flags = 0, mode = 0, priority = 0;
};

struct ListDescription {
  uint32_t structure = 0xf;
  const void* next = nullptr;
  uint32_t group = 0, flags = 0;
};

struct FenceDescription {
  uint32_t structure = 0x12;
  const void* next = nullptr;
  uint32_t flags = 0;
};

struct DeviceMemoryDescription {
  uint32_t structure = 0x15;
  const void* next = nullptr;
  uint32_t flags = 0, ordinal = 0;
};

struct HostMemoryDescription {
  uint32_t structure = 0x16;
  const void* next = nullptr;
  uint32_t flags = 0;
};

struct ExportDescription {
  uint32_t structure = 0x18;
  const void* next = nullptr;
  uint32_t flags = 0;
};

struct RelaxedLimitsDescription {
  uint32_t structure = 0x20001;
  const void* next = nullptr;
  uint32_t flags = 0;
};

struct IpcHandle {
  uint8_t bytes[64];
};

// clang-format off
// Results that a message should name, without ZE_RESULT_.
#define MEMLANE_ZE_RESULTS(X)                                                                      \
  X(NOT_READY, 1)                                                                                  \
  X(ERROR_DEVICE_LOST, 0x70000001)                                                                 \
  X(ERROR_OUT_OF_HOST_MEMORY, 0x70000002)                                                          \
  X(ERROR_OUT_OF_DEVICE_MEMORY, 0x70000003)                                                        \
  X(ERROR_DEVICE_REQUIRES_RESET, 0x70000006)                                                       \
  X(ERROR_INSUFFICIENT_PERMISSIONS, 0x70010000)                                                    \
  X(ERROR_NOT_AVAILABLE, 0x70010001)                                                               \
  X(ERROR_DEPENDENCY_UNAVAILABLE, 0x70020000)                                                      \
  X(ERROR_UNINITIALIZED, 0x78000001)                                                               \
  X(ERROR_UNSUPPORTED_VERSION, 0x78000002)                                                         \
  X(ERROR_UNSUPPORTED_FEATURE, 0x78000003)                                                         \
  X(ERROR_INVALID_ARGUMENT, 0x78000004)                                                            \
  X(ERROR_INVALID_NULL_HANDLE, 0x78000005)                                                         \
  X(ERROR_HANDLE_OBJECT_IN_USE, 0x78000006)                                                        \
  X(ERROR_INVALID_NULL_POINTER, 0x78000007)                                                        \
  X(ERROR_INVALID_SIZE, 0x78000008)                                                                \
  X(ERROR_UNSUPPORTED_SIZE, 0x78000009)                                                            \
  X(ERROR_INVALID_ENUMERATION, 0x7800000c)                                                         \
  X(ERROR_UNSUPPORTED_ENUMERATION, 0x7800000d)                                                     \
  X(ERROR_OVERLAPPING_REGIONS, 0x7800001a)                                                         \
  X(ERROR_UNKNOWN, 0x7ffffffe)

// As X(name, version suffix, parameters), like CUDA's list. No function here has a suffix.
#define MEMLANE_ZE_FUNCTIONS(X)                                                                    \
  X(zeInit, , (uint32_t))                                                                          \
  X(zeDriverGet, , (uint32_t*, DriverHandle*))                                                     \
  X(zeDeviceGet, , (DriverHandle, uint32_t*, DeviceHandle*))                                       \
  X(zeDeviceGetProperties, , (DeviceHandle, DeviceProperties*))                                    \
  X(zeDevicePciGetPropertiesExt, , (DeviceHandle, PciProperties*))                                 \
  X(zeDeviceGetCommandQueueGroupProperties, , (DeviceHandle, uint32_t*, GroupProperties*))         \
  X(zeDeviceCanAccessPeer, , (DeviceHandle, DeviceHandle, uint8_t*))                               \
  X(zeContextCreate, , (DriverHandle, const ContextDescription*, ContextHandle*))                  \
  X(zeContextDestroy, , (ContextHandle))                                                           \
  X(zeMemAllocDevice, , (ContextHandle, const DeviceMemoryDescription*, size_t, size_t,            \
                         DeviceHandle, void**))                                                    \
  X(zeMemAllocHost, , (ContextHandle, const HostMemoryDescription*, size_t, size_t, void**))       \
  X(zeMemAllocShared, , (ContextHandle, const DeviceMemoryDescription*,                            \
                         const HostMemoryDescription*, size_t, size_t, DeviceHandle, void**))      \
  X(zeMemFree, , (ContextHandle, void*))                                                           \
  X(zeMemGetAllocProperties, , (ContextHandle, const void*, AllocationProperties*, DeviceHandle*)) \
  X(zeMemGetAddressRange, , (ContextHandle, const void*, void**, size_t*))                         \
  X(zeMemGetIpcHandle, , (ContextHandle, const void*, IpcHandle*))                                 \
  X(zeMemOpenIpcHandle, , (ContextHandle, DeviceHandle, IpcHandle, uint32_t, void**))              \
  X(zeMemCloseIpcHandle, , (ContextHandle, const void*))                                           \
  X(zeCommandQueueCreate, , (ContextHandle, DeviceHandle, const QueueDescription*, QueueHandle*))  \
  X(zeCommandQueueDestroy, , (QueueHandle))                                                        \
  X(zeCommandQueueExecuteCommandLists, , (QueueHandle, uint32_t, ListHandle*, FenceHandle))        \
  X(zeCommandListCreate, , (ContextHandle, DeviceHandle, const ListDescription*, ListHandle*))     \
  X(zeCommandListDestroy, , (ListHandle))                                                          \
  X(zeCommandListClose, , (ListHandle))                                                            \
  X(zeCommandListAppendMemoryCopy, , (ListHandle, void*, const void*, size_t, EventHandle,         \
                                      uint32_t, EventHandle*))                                     \
  X(zeCommandListAppendMemoryFill, , (ListHandle, void*, const void*, size_t, size_t, EventHandle, \
                                      uint32_t, EventHandle*))                                     \
  X(zeFenceCreate, , (QueueHandle, const FenceDescription*, FenceHandle*))                         \
  X(zeFenceDestroy, , (FenceHandle))                                                               \
  X(zeFenceHostSynchronize, , (FenceHandle, uint64_t))

// Functions of Level Zero 1.6, which the loader or the driver may lack.
#define MEMLANE_ZE_OPTIONAL_FUNCTIONS(X)                                                           \
  X(zeMemPutIpcHandle, , (ContextHandle, IpcHandle))                                               \
  X(zeMemGetFileDescriptorFromIpcHandleExp, , (ContextHandle, IpcHandle, uint64_t*))               \
  X(zeMemGetIpcHandleFromFileDescriptorExp, , (ContextHandle, uint64_t, IpcHandle*))
// clang-format on

}  // namespace memlane::ze
