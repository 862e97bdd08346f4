// Compiles only if native/src/cuda/api.h agrees with the cuda.h on the include path.
#include "cuda/api.h"
// After api.h, so that its macros rename nothing there.
#include <cuda.h>

namespace api = memlane::cu;

#include "compare.h"

SAME_VALUE(kSuccess, CUDA_SUCCESS);
SAME_VALUE(kInvalidValue, CUDA_ERROR_INVALID_VALUE);
SAME_VALUE(kNotReady, CUDA_ERROR_NOT_READY);
SAME_VALUE(kPeerAccessAlreadyEnabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
SAME_VALUE(kCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);

SAME_VALUE(kMemoryTypeHost, CU_MEMORYTYPE_HOST);
SAME_VALUE(kLocationDevice, CU_MEM_LOCATION_TYPE_DEVICE);
SAME_VALUE(kAllocationPinned, CU_MEM_ALLOCATION_TYPE_PINNED);
SAME_VALUE(kHandlePosixDescriptor, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
SAME_VALUE(kAccessRead, CU_MEM_ACCESS_FLAGS_PROT_READ);
SAME_VALUE(kAccessReadWrite, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
SAME_VALUE(kGranularityMinimum, CU_MEM_ALLOC_GRANULARITY_MINIMUM);

SAME_VALUE(kPeerNativeAtomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED);

SAME_VALUE(kPointerContext, CU_POINTER_ATTRIBUTE_CONTEXT);
SAME_VALUE(kPointerMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME_VALUE(kPointerIsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED);
SAME_VALUE(kPointerDeviceOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME_VALUE(kPointerIsLegacyIpcCapable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE);
SAME_VALUE(kPointerRangeStart, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
SAME_VALUE(kPointerRangeSize, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
SAME_VALUE(kPointerPoolHandle, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE);
SAME_VALUE(kPointerMappingSize, CU_POINTER_ATTRIBUTE_MAPPING_SIZE);
SAME_VALUE(kPointerMappingBase, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR);

SAME_VALUE(kAttachGlobal, CU_MEM_ATTACH_GLOBAL);
SAME_VALUE(kIpcLazyPeerAccess, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
SAME_VALUE(kRegisterPortable, CU_MEMHOSTREGISTER_PORTABLE);
SAME_VALUE(kRegisterDeviceMap, CU_MEMHOSTREGISTER_DEVICEMAP);
SAME_VALUE(kRegisterReadOnly, CU_MEMHOSTREGISTER_READ_ONLY);
SAME_VALUE(kStreamNonBlocking, CU_STREAM_NON_BLOCKING);
SAME_VALUE(kEventBlockingSync, CU_EVENT_BLOCKING_SYNC);
SAME_VALUE(kEventDisableTiming, CU_EVENT_DISABLE_TIMING);
SAME_VALUE(kWaitAtLeast, CU_STREAM_WAIT_VALUE_GEQ);
SAME_VALUE(kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(kCaptureStatusNone, CU_STREAM_CAPTURE_STATUS_NONE);

SAME_VALUE(kJitErrorLog, CU_JIT_ERROR_LOG_BUFFER);
SAME_VALUE(kJitErrorLogSize, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
SAME_VALUE(kFunctionMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME_VALUE(kLaunchEnd, CU_LAUNCH_PARAM_END_AS_INT);
SAME_VALUE(kLaunchBuffer, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
SAME_VALUE(kLaunchBufferSize, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);

SAME_SIZE(Uuid, CUuuid);
SAME_SIZE(OpaqueHandle, CUipcMemHandle);

SAME_SIZE(Location, CUmemLocation);
SAME_FIELD_AS(Location, type, CUmemLocation, type);
SAME_FIELD_AS(Location, id, CUmemLocation, id);

SAME_SIZE(AllocationProperties, CUmemAllocationProp);
SAME_FIELD_AS(AllocationProperties, type, CUmemAllocationProp, type);
SAME_FIELD_AS(AllocationProperties, handle_types, CUmemAllocationProp, requestedHandleTypes);
SAME_FIELD_AS(AllocationProperties, location, CUmemAllocationProp, location);
SAME_FIELD_AS(AllocationProperties, windows_metadata, CUmemAllocationProp, win32HandleMetaData);
SAME_FIELD_AS(AllocationProperties, compression, CUmemAllocationProp, allocFlags.compressionType);
SAME_FIELD_AS(AllocationProperties, gpu_direct_rdma, CUmemAllocationProp,
              allocFlags.gpuDirectRDMACapable);
SAME_FIELD_AS(AllocationProperties, usage, CUmemAllocationProp, allocFlags.usage);
SAME_FIELD_AS(AllocationProperties, reserved, CUmemAllocationProp, allocFlags.reserved);

SAME_SIZE(AccessDescription, CUmemAccessDesc);
SAME_FIELD_AS(AccessDescription, location, CUmemAccessDesc, location);
SAME_FIELD_AS(AccessDescription, flags, CUmemAccessDesc, flags);

SAME_TYPE(Context, CUcontext);
SAME_TYPE(Stream, CUstream);
SAME_TYPE(Event, CUevent);
SAME_TYPE(Module, CUmodule);
SAME_TYPE(Function, CUfunction);

constexpr Match kMatch = Match::kBySize;
using VendorResult = CUresult;
MEMLANE_CUDA_FUNCTIONS(SAME_DRIVER_FUNCTION)

#ifdef RECENT_HEADER
SAME_VALUE(kLocationHost, CU_MEM_LOCATION_TYPE_HOST);
SAME_VALUE(kLocationHostNuma, CU_MEM_LOCATION_TYPE_HOST_NUMA);
SAME_VALUE(kHandleFabric, CU_MEM_HANDLE_TYPE_FABRIC);
SAME_SIZE(OpaqueHandle, CUmemFabricHandle);
SAME_VALUE(kSourceAccessInStreamOrder, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM);
SAME_SIZE(CopyAttributes, CUmemcpyAttributes);
SAME_FIELD_AS(CopyAttributes, source_access_order, CUmemcpyAttributes, srcAccessOrder);
SAME_FIELD_AS(CopyAttributes, flags, CUmemcpyAttributes, flags);
#endif

// We load CUDA 12.8's cuMemcpyBatchAsync, which later drivers keep beside its _v2. Their cuda.h
// declares it only under this macro.
#ifdef __CUDA_API_VERSION_INTERNAL
MEMLANE_CUDA_OPTIONAL_FUNCTIONS(SAME_DRIVER_FUNCTION)
#endif
