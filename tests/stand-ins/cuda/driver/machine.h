// The simulated machine, configured by environment variables. A "GPU" is a physical index, the same
// in every process; a Device is this process's ordinal for one.
#pragma once

#include <string>
#include <vector>

#include "exports.h"

namespace stand_in {

constexpr int kMaxGpus = 16;
constexpr int kNoGpu = -1;

struct Machine {
  uint64_t id;       // Shared by the processes that have one STAND_IN_MACHINE.
  uint64_t process;  // A random id for this process, since pids are reused.
  int gpu_count;
  size_t gpu_bytes;
  int driver_version;
  bool has_fabric;
  bool has_peer_atomics;
  bool has_host_pointers;  // Whether kernels see registered memory at the CPU's address.
  bool has_vmm;
  bool has_fd_export;
  bool has_read_only_register;
  int gpus_per_card;         // More than 1 makes each GPU a MIG instance.
  std::vector<int> visible;  // The GPU behind each ordinal.
};

// Reads the environment on first use.
const Machine& machine();

int device_count();

// Fails with INVALID_DEVICE for an ordinal that is out of range.
int gpu_of(Device device);

// -1 for a GPU that this process cannot see.
Device device_of(int gpu);

Uuid uuid_of(int gpu);

inline int pci_bus_of(int gpu) { return 0x1a + 0x0c * (gpu / machine().gpus_per_card); }

// GPUs are linked in pairs: 0 with 1, 2 with 3, and so on. MIG instances have no peers.
inline bool are_peers(int gpu, int other) {
  return machine().gpus_per_card == 1 && (gpu ^ 1) == other;
}

}  // namespace stand_in
