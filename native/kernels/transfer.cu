// The kernels behind copy, put, get and counters. scripts/generate-ptx.sh makes transfer.ptx.
#include "strided.cuh"
#include "work.cuh"

using namespace memlane;
using namespace memlane::kernels;

namespace {

__device__ __forceinline__ u64 thread_index() {
  return static_cast<u64>(blockIdx.x) * kThreadsPerBlock + threadIdx.x;
}

__device__ __forceinline__ void copy_assigned(const Assignment& work) {
  detail::copy_bytes(__cvta_global_to_generic(work.segment.target),
                     __cvta_global_to_generic(work.segment.source), work.segment.length, work.rank,
                     work.team);
}

template <typename T>
__device__ __forceinline__ T& at(u64 address) {
  return *static_cast<T*>(__cvta_global_to_generic(address));
}

// The memory that copy_strided works on.
struct GlobalMemory {
  using Addresses = const u64 (&)[kStridedLoads];

  template <typename T>
  __device__ __forceinline__ T load(const T* pointer) const {
    return at<const T>(reinterpret_cast<u64>(pointer));
  }

  __device__ __forceinline__ void move(u32 width, Addresses targets, Addresses sources, u32 bytes,
                                       u32 step) const {
    if (width == 16) return move_as<uint4>(targets, sources, bytes, step);
    if (width == 8) return move_as<u64>(targets, sources, bytes, step);
    if (width == 4) return move_as<u32>(targets, sources, bytes, step);
    if (width == 2) return move_as<unsigned short>(targets, sources, bytes, step);
    move_as<char>(targets, sources, bytes, step);
  }

  template <typename T>
  __device__ __forceinline__ void move_as(Addresses targets, Addresses sources, u32 bytes,
                                          u32 step) const {
    T held[kStridedLoads] = {};
    for (int i = 0; i < kStridedLoads; ++i) {
      if (i * step < bytes) held[i] = at<const T>(sources[i]);
    }
    for (int i = 0; i < kStridedLoads; ++i) {
      if (i * step < bytes) at<T>(targets[i]) = held[i];
    }
  }
};

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 4) copy_blocks(BlockCopy copy) {
  copy_assigned(copy.assign(thread_index()));
}

extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 4) copy_segments(SegmentCopy copy) {
  copy_assigned(copy.assign(thread_index()));
}

extern "C" __global__ void __launch_bounds__(kThreadsPerBlock, 2) copy_strided(StridedCopy copy) {
  const GlobalMemory memory;
  copy.run(thread_index(), memory);
}

extern "C" __global__ void __launch_bounds__(kThreadsPerBlock) add_counters(CounterAdd add) {
  if (thread_index() >= add.count) return;
  const Increment increment = add.increments[thread_index()];
  // A reader that sees the new value must also see the copies launched before this kernel.
  __threadfence_system();
  atomicAdd_system(reinterpret_cast<u64*>(increment.address), increment.amount);
}
