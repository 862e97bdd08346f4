// Compiles only if native/src/ze/api.h agrees with the ze_api.h on the include path.
#include <ze_api.h>

#include "ze/api.h"

namespace api = memlane::ze;

#include "compare.h"

SAME_VALUE(kSuccess, ZE_RESULT_SUCCESS);
SAME_VALUE(kUninitialized, ZE_RESULT_ERROR_UNINITIALIZED);
SAME_VALUE(kUnsupportedFeature, ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);

SAME_VALUE(kInitGpuOnly, ZE_INIT_FLAG_GPU_ONLY);
SAME_VALUE(kDeviceGpu, ZE_DEVICE_TYPE_GPU);
SAME_VALUE(kGroupCopies, ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY);
SAME_VALUE(kQueueAsynchronous, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
SAME_VALUE(kMemoryUnknown, ZE_MEMORY_TYPE_UNKNOWN);
SAME_VALUE(kMemoryHost, ZE_MEMORY_TYPE_HOST);
SAME_VALUE(kMemoryDevice, ZE_MEMORY_TYPE_DEVICE);
SAME_VALUE(kMemoryShared, ZE_MEMORY_TYPE_SHARED);
SAME_VALUE(kExternalDmaBuf, ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF);
SAME_VALUE(kRelaxedMaxSize, ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE);

#define SAME_RESULT(name, value) static_assert(value == ZE_RESULT_##name, #name " is not " #value);
MEMLANE_ZE_RESULTS(SAME_RESULT)

SAME_TYPE(DriverHandle, ze_driver_handle_t);
SAME_TYPE(DeviceHandle, ze_device_handle_t);
SAME_TYPE(ContextHandle, ze_context_handle_t);
SAME_TYPE(QueueHandle, ze_command_queue_handle_t);
SAME_TYPE(ListHandle, ze_command_list_handle_t);
SAME_TYPE(FenceHandle, ze_fence_handle_t);
SAME_TYPE(EventHandle, ze_event_handle_t);

#define SAME_FIELD(ours, our_field, their_field) \
  SAME_FIELD_AS(ours, our_field, VendorType<ours>::Type, their_field)

#define SAME_STRUCTURE(ours, theirs, type) \
  SAME_SIZE(ours, theirs);                 \
  SAME_TYPE(ours, theirs);                 \
  SAME_FIELD(ours, structure, stype);      \
  SAME_FIELD(ours, next, pNext);           \
  static_assert(api::ours{}.structure == ZE_STRUCTURE_TYPE_##type, #ours " is not a " #type)

SAME_SIZE(IpcHandle, ze_ipc_mem_handle_t);
SAME_TYPE(IpcHandle, ze_ipc_mem_handle_t);

SAME_STRUCTURE(DeviceProperties, ze_device_properties_t, DEVICE_PROPERTIES);
SAME_FIELD(DeviceProperties, type, type);
SAME_FIELD(DeviceProperties, max_allocation_bytes, maxMemAllocSize);
SAME_FIELD(DeviceProperties, uuid, uuid);
SAME_FIELD(DeviceProperties, name, name);

SAME_STRUCTURE(PciProperties, ze_pci_ext_properties_t, PCI_EXT_PROPERTIES);
SAME_FIELD(PciProperties, domain, address.domain);
SAME_FIELD(PciProperties, bus, address.bus);
SAME_FIELD(PciProperties, device, address.device);
SAME_FIELD(PciProperties, function, address.function);

SAME_STRUCTURE(GroupProperties, ze_command_queue_group_properties_t,
               COMMAND_QUEUE_GROUP_PROPERTIES);
SAME_FIELD(GroupProperties, flags, flags);
SAME_FIELD(GroupProperties, max_pattern_bytes, maxMemoryFillPatternSize);
SAME_FIELD(GroupProperties, queues, numQueues);

SAME_STRUCTURE(AllocationProperties, ze_memory_allocation_properties_t,
               MEMORY_ALLOCATION_PROPERTIES);
SAME_FIELD(AllocationProperties, type, type);

SAME_STRUCTURE(ContextDescription, ze_context_desc_t, CONTEXT_DESC);
SAME_FIELD(ContextDescription, flags, flags);

SAME_STRUCTURE(QueueDescription, ze_command_queue_desc_t, COMMAND_QUEUE_DESC);
SAME_FIELD(QueueDescription, group, ordinal);
SAME_FIELD(QueueDescription, index, index);
SAME_FIELD(QueueDescription, flags, flags);
SAME_FIELD(QueueDescription, mode, mode);
SAME_FIELD(QueueDescription, priority, priority);

SAME_STRUCTURE(ListDescription, ze_command_list_desc_t, COMMAND_LIST_DESC);
SAME_FIELD(ListDescription, group, commandQueueGroupOrdinal);
SAME_FIELD(ListDescription, flags, flags);

SAME_STRUCTURE(FenceDescription, ze_fence_desc_t, FENCE_DESC);
SAME_FIELD(FenceDescription, flags, flags);

SAME_STRUCTURE(DeviceMemoryDescription, ze_device_mem_alloc_desc_t, DEVICE_MEM_ALLOC_DESC);
SAME_FIELD(DeviceMemoryDescription, flags, flags);
SAME_FIELD(DeviceMemoryDescription, ordinal, ordinal);

SAME_STRUCTURE(HostMemoryDescription, ze_host_mem_alloc_desc_t, HOST_MEM_ALLOC_DESC);
SAME_FIELD(HostMemoryDescription, flags, flags);

SAME_STRUCTURE(ExportDescription, ze_external_memory_export_desc_t, EXTERNAL_MEMORY_EXPORT_DESC);
SAME_FIELD(ExportDescription, flags, flags);

SAME_STRUCTURE(RelaxedLimitsDescription, ze_relaxed_allocation_limits_exp_desc_t,
               RELAXED_ALLOCATION_LIMITS_EXP_DESC);
SAME_FIELD(RelaxedLimitsDescription, flags, flags);

constexpr Match kMatch = Match::kExactly;
using VendorResult = ze_result_t;
MEMLANE_ZE_FUNCTIONS(SAME_DRIVER_FUNCTION)

#ifdef RECENT_HEADER
MEMLANE_ZE_OPTIONAL_FUNCTIONS(SAME_DRIVER_FUNCTION)
#endif
