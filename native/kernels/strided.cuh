// The parameters of copy_strided, and its mapping from threads to bytes. The fields are
// in the order that the TypeScript and Python planners write them.
//
// An element is a sequence of bytes, numbered by `position`. Each side of a pair turns positions
// into addresses by itself, so the two sides may have any shapes.
#pragma once

#include "memlane/copy_bytes.cuh"

namespace memlane::kernels {

// How many loads a thread issues before its first store.
constexpr int kStridedLoads = 4;

struct alignas(16) Axis {
  u64 count, stride;  // The stride is in bytes.
};

// One tensor's share of each element of a stack.
struct alignas(16) Part {
  u64 address, block_stride;  // Block i starts at address + i * block_stride.
  u64 begin, end;             // Its positions in the element.
  // Its axes, from the innermost, which counts contiguous bytes. The outermost axis needs no count,
  // and so is not among them. `axes` is an offset in bytes from the Stack.
  u64 axes, axis_count;
  u64 outer_stride;
  u64 alignment;  // A power of two that divides the contiguous bytes and every other stride.
};

// The shape of a series of elements. It is followed by its parts in order, and then their axes.
struct alignas(16) Stack {
  u64 part_count;
  u64 part_bytes;  // 0 if the parts differ in length.
};

struct alignas(16) Block {
  const Stack* stack;  // Null for contiguous memory.
  u64 index;           // For contiguous memory, the address of the pair's first byte.
};

// Copies the positions from `begin` to `end` of one element to the same positions of another.
struct Pair {
  Block source, target;
  u64 begin, end;
};

// A position in a part.
struct Cursor {
  u64 address;   // Of the part's first byte.
  u64 position;  // From that byte.
  u64 left;      // Bytes until the part ends.
  const Axis* axes;
  u64 outer_stride;
  u32 axis_count;
  u32 alignment;  // Its lowest set bit is the widest access that stays aligned and contiguous.

  template <typename Memory>
  __device__ __forceinline__ Cursor(Memory& memory, Block block, const Pair& pair, u64 at) {
    if (!block.stack) {
      address = block.index + (at - pair.begin);
      position = axis_count = 0;
      left = pair.end - at;
      axes = nullptr;
      outer_stride = 1;
      alignment = address;
      return;
    }
    const Stack stack = memory.load(block.stack);
    const Part* const parts = reinterpret_cast<const Part*>(block.stack + 1);
    u32 low = stack.part_bytes ? at / stack.part_bytes : 0;
    for (u32 high = stack.part_bytes ? low : stack.part_count - 1; low < high;) {
      const u32 middle = (low + high) / 2;
      if (at < memory.load(&parts[middle].end)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    const Part part = memory.load(parts + low);
    address = part.address + block.index * part.block_stride;
    position = at - part.begin;
    left = part.end - at;
    axes = reinterpret_cast<const Axis*>(reinterpret_cast<u64>(block.stack) + part.axes);
    axis_count = part.axis_count;
    outer_stride = part.outer_stride;
    alignment = part.alignment | address | position;
  }

  // Finds the addresses of the bytes that lie `first`, `first + step`, ... past the cursor.
  template <typename Memory>
  __device__ __forceinline__ void locate(Memory& memory, u32 first, u32 step,
                                         u64 (&addresses)[kStridedLoads]) const {
    // A GPU divides 32-bit numbers several times faster.
    if ((position + left) >> 32) return locate_as<u64>(memory, first, step, addresses);
    locate_as<u32>(memory, first, step, addresses);
  }

  template <typename Index, typename Memory>
  __device__ __forceinline__ void locate_as(Memory& memory, u32 first, u32 step,
                                            u64 (&addresses)[kStridedLoads]) const {
    Index rest[kStridedLoads];
    for (int i = 0; i < kStridedLoads; ++i) {
      rest[i] = position + first + i * step;
      addresses[i] = address;
    }
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (u32 k = 0; k < axis_count; ++k) {
      const Axis axis = memory.load(axes + k);
      const Index count = axis.count;
      for (int i = 0; i < kStridedLoads; ++i) {
        const Index outer = rest[i] / count;
        addresses[i] += (rest[i] - outer * count) * axis.stride;
        rest[i] = outer;
      }
    }
    for (int i = 0; i < kStridedLoads; ++i) addresses[i] += rest[i] * outer_stride;
  }
};

// The most pairs whose indices fit in the kernel's parameters.
constexpr int kMaxInlinePairs = 256;

// Copies pairs of strided elements. Every pair is split into as many pieces as the longest needs.
struct StridedCopy {
  const Pair* pairs;
  u64 count;
  u64 piece_bytes;
  u64 pieces_per_pair;
  u64 team_shift;  // A piece is copied by 2^team_shift threads.

  // If `pairs` is null, whole elements of these two stacks are paired by the indices. With the
  // stacks already on the GPU, such a launch needs no upload.
  const Stack *source, *target;
  u64 element_bytes;
  u32 source_indices[kMaxInlinePairs], target_indices[kMaxInlinePairs];

  // `memory.load(pointer)` reads the plan. `memory.move(width, targets, sources, bytes, step)`
  // copies `width` bytes to targets[i] from sources[i], for each i where i * step < bytes.
  template <typename Memory>
  __device__ __forceinline__ void run(u64 thread, Memory& memory) const {
    const u32 team = 1u << team_shift;
    const u32 rank = static_cast<u32>(thread) & (team - 1);
    const u32 piece = thread >> team_shift;
    const u32 index = piece / static_cast<u32>(pieces_per_pair);
    if (index >= count) return;
    const Pair pair = pairs ? memory.load(pairs + index)
                            : Pair{{source, source_indices[index]},
                                   {target, target_indices[index]},
                                   0,
                                   element_bytes};
    u64 at = pair.begin + (piece - index * pieces_per_pair) * piece_bytes;
    const u64 end = smaller(pair.end, at + piece_bytes);

    // Each turn copies up to the end of the piece, or of a part on either side.
    while (at < end) {
      const Cursor from(memory, pair.source, pair, at), to(memory, pair.target, pair, at);
      const u32 length = smaller(end - at, smaller(from.left, to.left));
      const u32 bits = from.alignment | to.alignment | length | sizeof(detail::Word);
      const u32 width = bits & (0 - bits);
      const u32 step = team * width;
      for (u32 first = rank * width; first < length; first += kStridedLoads * step) {
        u64 sources[kStridedLoads], targets[kStridedLoads];
        from.locate(memory, first, step, sources);
        to.locate(memory, first, step, targets);
        memory.move(width, targets, sources, length - first, step);
      }
      at += length;
    }
  }

  __device__ __forceinline__ static u64 smaller(u64 a, u64 b) { return a < b ? a : b; }
};

}  // namespace memlane::kernels
