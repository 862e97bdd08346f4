#include <memlane/device.cuh>

using memlane::u32;

// Offsets in an inbox, as in rows.mjs.
constexpr u32 kDone = 0, kRowsReceived = 8, kRows = 256;

// `rows` has an element for each row, and `inboxes` one for each receiver. One warp per row.
extern "C" __global__ void route(const memlane::mem_list* rows, const memlane::mem_list* inboxes,
                                 u32* slots_taken, u32 row_bytes) {
  const u32 row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize;

  if (row < memlane::length(rows)) {
    const u32 receiver = static_cast<const u32*>(memlane::get_ptr(rows, row))[1];

    u32 slot = 0;
    if (threadIdx.x % warpSize == 0) slot = atomicAdd(&slots_taken[receiver], 1);
    slot = __shfl_sync(~0u, slot, 0);

    const u32 offset = kRows + slot * row_bytes;
    memlane::put<memlane::warp>(rows, row, 0, inboxes, receiver, offset, row_bytes);
    memlane::counter_inc<memlane::warp>(inboxes, receiver, kRowsReceived);
  }

  // Each receiver is signalled once, after every block's rows have landed.
  for (u32 receiver = 0; receiver < memlane::length(inboxes); ++receiver) {
    memlane::counter_inc<memlane::grid>(inboxes, receiver, kDone);
  }
}
