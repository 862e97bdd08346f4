// Initialization, and device queries.
#include <cstdio>

#include "call.h"
#include "launch_limits.h"
#include "machine.h"

namespace stand_in {
namespace {

constexpr int kLastAttribute = 147;

// The case labels are CUdevice_attribute values. Any other attribute reads as 0.
int attribute_of(int gpu, int attribute) {
  switch (attribute) {
    case 1:
      return kMaxThreadsPerBlock;
    case 2:
    case 3:
    case 4:
      return kMaxBlock[attribute - 2];
    case 5:
    case 6:
    case 7:
      return kMaxGrid[attribute - 5];
    case 8:
      return kDefaultSharedBytes;
    case 10:  // Warp size
      return 32;
    case 16:  // Multiprocessors
      return 132;
    case 33:
      return pci_bus_of(gpu);
    case 39:  // Threads on a multiprocessor
      return 2048;
    case 75:  // Compute capability, major; the minor is 0
      return 9;
    case 91:
      return machine().has_host_pointers;
    case 97:
      return kMaxSharedBytes;
    case 102:
      return machine().has_vmm;
    case 103:
      return machine().has_fd_export;
    case 113:
      return machine().has_read_only_register;
    case 19:   // Maps host memory
    case 31:   // Concurrent kernels
    case 41:   // Unified addressing
    case 83:   // Managed memory
    case 89:   // Concurrent managed access
    case 99:   // Host register
    case 115:  // Memory pools
    case 122:  // 64-bit stream memory operations
    case 123:  // Stream waits with NOR
    case 125:  // IPC
    case 128:  // Fabric handles, whether or not they are permitted
    case 141:  // Host NUMA virtual memory management
      return 1;
    default:
      return 0;
  }
}

}  // namespace

extern "C" Result cuInit(unsigned flags) {
  return call_uninitialized(__func__, [&] {
    require(flags == 0);
    require(device_count() > 0, kNoDevice);
    initialized = true;
  });
}

extern "C" Result cuDriverGetVersion(int* version) {
  return call_uninitialized(__func__, [&] {
    require(version);
    *version = machine().driver_version;
  });
}

extern "C" Result cuDeviceGetCount(int* count) {
  return call(__func__, [&] {
    require(count);
    *count = device_count();
  });
}

extern "C" Result cuDeviceGetName(char* name, int capacity, Device device) {
  return call(__func__, [&] {
    require(name && capacity > 0);
    snprintf(name, capacity, "Stand-in GPU %d", gpu_of(device));
  });
}

extern "C" Result cuDeviceGetUuid_v2(Uuid* uuid, Device device) {
  return call(__func__, [&] {
    require(uuid);
    *uuid = uuid_of(gpu_of(device));
  });
}

extern "C" Result cuDeviceGetPCIBusId(char* text, int capacity, Device device) {
  return call(__func__, [&] {
    require(text && capacity > 0);
    snprintf(text, capacity, "0000:%02X:00.0", pci_bus_of(gpu_of(device)));
  });
}

extern "C" Result cuDeviceTotalMem_v2(size_t* bytes, Device device) {
  return call(__func__, [&] {
    require(bytes);
    gpu_of(device);
    *bytes = machine().gpu_bytes;
  });
}

extern "C" Result cuDeviceGetAttribute(int* value, int attribute, Device device) {
  return call(__func__, [&] {
    require(value && attribute >= 1 && attribute <= kLastAttribute);
    *value = attribute_of(gpu_of(device), attribute);
  });
}

extern "C" Result cuDeviceCanAccessPeer(int* can, Device device, Device peer) {
  return call(__func__, [&] {
    require(can);
    *can = are_peers(gpu_of(device), gpu_of(peer));
  });
}

extern "C" Result cuDeviceGetP2PAttribute(int* value, int attribute, Device device, Device peer) {
  return call(__func__, [&] {
    require(gpu_of(device) != gpu_of(peer), kInvalidDevice);
    require(value && attribute == kPeerNativeAtomics);
    *value = machine().has_peer_atomics && are_peers(gpu_of(device), gpu_of(peer));
  });
}

}  // namespace stand_in
