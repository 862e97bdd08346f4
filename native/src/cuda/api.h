// The part of the CUDA driver's ABI that memlane calls, declared here so that building needs no
// toolkit. native/abi-check compares it with NVIDIA's cuda.h.
#pragma once

#include <cstddef>
#include <cstdint>

namespace memlane::cu {

using Result = int;
using Device = int;
using Address = uint64_t;
using AllocationHandle = uint64_t;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;

constexpr Result kSuccess = 0;
constexpr Result kInvalidValue = 1;
constexpr Result kNotReady = 600;
constexpr Result kPeerAccessAlreadyEnabled = 704;
constexpr Result kCaptureImplicit = 906;

constexpr int kMemoryTypeHost = 1;
constexpr int kLocationDevice = 1;
constexpr int kLocationHost = 2;
constexpr int kLocationHostNuma = 3;
constexpr int kAllocationPinned = 1;
constexpr int kHandlePosixDescriptor = 1;
constexpr int kHandleFabric = 8;
constexpr int kAccessRead = 1;
constexpr int kAccessReadWrite = 3;
constexpr int kGranularityMinimum = 0;

constexpr int kPeerNativeAtomics = 3;

constexpr int kPointerContext = 1;
constexpr int kPointerMemoryType = 2;
constexpr int kPointerIsManaged = 8;
constexpr int kPointerDeviceOrdinal = 9;
constexpr int kPointerIsLegacyIpcCapable = 10;
constexpr int kPointerRangeStart = 11;
constexpr int kPointerRangeSize = 12;
constexpr int kPointerPoolHandle = 17;
constexpr int kPointerMappingSize = 18;
constexpr int kPointerMappingBase = 19;

constexpr unsigned kAttachGlobal = 1;
constexpr unsigned kIpcLazyPeerAccess = 1;
constexpr unsigned kRegisterPortable = 1;
constexpr unsigned kRegisterDeviceMap = 2;
constexpr unsigned kRegisterReadOnly = 8;
constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventBlockingSync = 1;
constexpr unsigned kEventDisableTiming = 2;
constexpr unsigned kWaitAtLeast = 0;
constexpr int kSourceAccessInStreamOrder = 1;
constexpr int kCaptureRelaxed = 2;
constexpr int kCaptureStatusNone = 0;

constexpr int kJitErrorLog = 5;
constexpr int kJitErrorLogSize = 6;
constexpr int kFunctionMaxDynamicSharedBytes = 8;
constexpr uintptr_t kLaunchEnd = 0;
constexpr uintptr_t kLaunchBuffer = 1;
constexpr uintptr_t kLaunchBufferSize = 2;

struct Uuid {
  unsigned char bytes[16];
};

// Legacy IPC handles and fabric handles have the same size.
struct OpaqueHandle {
  unsigned char bytes[64];
};

struct Location {
  int type;
  int id;
};

struct AllocationProperties {
  int type;
  int handle_types;
  Location location;
  void* windows_metadata;
  unsigned char compression;
  unsigned char gpu_direct_rdma;
  unsigned short usage;
  unsigned char reserved[4];
};

struct AccessDescription {
  Location location;
  int flags;
};

struct CopyAttributes {
  int source_access_order;
  Location source_hint;
  Location target_hint;
  unsigned flags;
};

// Every function that a CUDA 12.0 driver has, as X(name, version suffix, parameters).
// clang-format off
#define MEMLANE_CUDA_FUNCTIONS(X)                                                                  \
  X(cuInit, , (unsigned))                                                                          \
  X(cuDriverGetVersion, , (int*))                                                                  \
  X(cuGetErrorName, , (Result, const char**))                                                      \
  X(cuGetErrorString, , (Result, const char**))                                                    \
  X(cuDeviceGetCount, , (int*))                                                                    \
  X(cuDeviceGetName, , (char*, int, Device))                                                       \
  X(cuDeviceGetUuid, _v2, (Uuid*, Device))                                                         \
  X(cuDeviceGetPCIBusId, , (char*, int, Device))                                                   \
  X(cuDeviceTotalMem, _v2, (size_t*, Device))                                                      \
  X(cuDeviceGetAttribute, , (int*, int, Device))                                                   \
  X(cuDeviceCanAccessPeer, , (int*, Device, Device))                                               \
  X(cuDeviceGetP2PAttribute, , (int*, int, Device, Device))                                        \
  X(cuDevicePrimaryCtxRetain, , (Context*, Device))                                                \
  X(cuDevicePrimaryCtxRelease, _v2, (Device))                                                      \
  X(cuDevicePrimaryCtxGetState, , (Device, unsigned*, int*))                                       \
  X(cuCtxGetCurrent, , (Context*))                                                                 \
  X(cuCtxPushCurrent, _v2, (Context))                                                              \
  X(cuCtxPopCurrent, _v2, (Context*))                                                              \
  X(cuCtxGetDevice, , (Device*))                                                                   \
  X(cuCtxEnablePeerAccess, , (Context, unsigned))                                                  \
  X(cuMemGetInfo, _v2, (size_t*, size_t*))                                                         \
  X(cuMemAlloc, _v2, (Address*, size_t))                                                           \
  X(cuMemAllocManaged, , (Address*, size_t, unsigned))                                             \
  X(cuMemFree, _v2, (Address))                                                                     \
  X(cuMemHostRegister, _v2, (void*, size_t, unsigned))                                             \
  X(cuMemHostUnregister, , (void*))                                                                \
  X(cuMemHostGetDevicePointer, _v2, (Address*, void*, unsigned))                                   \
  X(cuPointerGetAttributes, , (unsigned, int*, void**, Address))                                   \
  X(cuIpcGetMemHandle, , (OpaqueHandle*, Address))                                                 \
  X(cuIpcOpenMemHandle, _v2, (Address*, OpaqueHandle, unsigned))                                   \
  X(cuIpcCloseMemHandle, , (Address))                                                              \
  X(cuMemGetAllocationGranularity, , (size_t*, const AllocationProperties*, int))                  \
  X(cuMemCreate, , (AllocationHandle*, size_t, const AllocationProperties*, uint64_t))             \
  X(cuMemRelease, , (AllocationHandle))                                                            \
  X(cuMemAddressReserve, , (Address*, size_t, size_t, Address, uint64_t))                          \
  X(cuMemAddressFree, , (Address, size_t))                                                         \
  X(cuMemMap, , (Address, size_t, size_t, AllocationHandle, uint64_t))                             \
  X(cuMemUnmap, , (Address, size_t))                                                               \
  X(cuMemSetAccess, , (Address, size_t, const AccessDescription*, size_t))                         \
  X(cuMemGetAccess, , (uint64_t*, const Location*, Address))                                       \
  X(cuMemExportToShareableHandle, , (void*, AllocationHandle, int, uint64_t))                      \
  X(cuMemImportFromShareableHandle, , (AllocationHandle*, void*, int))                             \
  X(cuMemRetainAllocationHandle, , (AllocationHandle*, void*))                                     \
  X(cuMemGetAllocationPropertiesFromHandle, , (AllocationProperties*, AllocationHandle))           \
  X(cuMemcpyAsync, , (Address, Address, size_t, Stream))                                           \
  X(cuMemsetD8Async, , (Address, unsigned char, size_t, Stream))                                   \
  X(cuStreamCreate, , (Stream*, unsigned))                                                         \
  X(cuStreamDestroy, _v2, (Stream))                                                                \
  X(cuStreamQuery, , (Stream)) \
  X(cuStreamSynchronize, , (Stream))                                                               \
  X(cuStreamGetCtx, , (Stream, Context*))                                                          \
  X(cuStreamWaitValue64, _v2, (Stream, Address, uint64_t, unsigned))                               \
  X(cuStreamIsCapturing, , (Stream, int*))                                                         \
  X(cuThreadExchangeStreamCaptureMode, , (int*))                                                   \
  X(cuEventCreate, , (Event*, unsigned))                                                           \
  X(cuEventDestroy, _v2, (Event))                                                                  \
  X(cuEventRecord, , (Event, Stream))                                                              \
  X(cuEventQuery, , (Event))                                                                       \
  X(cuModuleLoadDataEx, , (Module*, const void*, unsigned, int*, void**))                          \
  X(cuModuleUnload, , (Module))                                                                    \
  X(cuModuleGetFunction, , (Function*, Module, const char*))                                       \
  X(cuFuncSetAttribute, , (Function, int, int))                                                    \
  X(cuLaunchKernel, , (Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,       \
                       unsigned, Stream, void**, void**))

// Functions of later drivers, which may be missing.
#define MEMLANE_CUDA_OPTIONAL_FUNCTIONS(X)                                                         \
  X(cuFuncGetParamInfo, , (Function, size_t, size_t*, size_t*))                                    \
  X(cuMemcpyBatchAsync, , (Address*, Address*, size_t*, size_t, CopyAttributes*, size_t*, size_t,  \
                           size_t*, Stream))
// clang-format on

}  // namespace memlane::cu
