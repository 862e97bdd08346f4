const KiB = 1 << 10;
const MiB = 1 << 20;

/**
 * The sizes at which a transfer takes a different path. `bench/src/thresholds.ts` times both paths
 * around each one, and the times below are from it, on an H100 and a Xeon. For scale, a GPU context
 * switch between processes takes 150 µs.
 */
export const thresholds = {
  /**
   * Host copies up to this size run on the main thread, where this much takes 6 µs. Handing a copy
   * to another thread takes 15 µs.
   */
  maxInlineBytes: 128 * KiB,
  /** Each copy thread gets at least this much. 1 MiB takes 61 µs on one thread, and 75 µs on four. */
  minBytesPerThread: MiB,
  /**
   * Host scatters from this size use non-temporal stores, which bypass the cache. 117 MiB then takes
   * 2.8 ms instead of 3.8 ms. At 35 MiB the two are equally fast.
   */
  minStreamedBytes: 32 * MiB,
  /** A strided host copy of more pieces than this leaves the main thread, whatever its size. */
  maxInlinePieces: 1024,

  /**
   * Pageable memory up to this size is staged by the main thread, in 29 µs instead of 52 µs. More
   * would block the event loop for too long.
   */
  maxSmallStagedBytes: 128 * KiB,
  /** The smallest piece to stage. 1 MiB takes 155 µs as one piece, and 206 µs as four. */
  minPieceBytes: MiB,
  /** The largest. 256 MiB takes 11 ms in 2 MiB pieces, 16 ms in 1 MiB ones and 14 ms in 4 MiB ones. */
  maxPieceBytes: 2 * MiB,

  /**
   * PCIe copies up to this size, which take 7 µs each, are batched on one stream. Larger copies use
   * other streams, so that they do not delay the small ones.
   */
  maxSmallHostBytes: 256 * KiB,
  /**
   * A batch of more small PCIe copies than this becomes one kernel. Eight memcpys take 38 µs and
   * cause no GPU context switch. One kernel takes 23 µs, but can cause one.
   */
  maxSmallDriverCopies: 8,
  /**
   * Device-to-device copies from this size each get a memcpy, and smaller ones share a kernel. Four
   * copies of this size take 32 µs either way.
   */
  minDriverBytes: 4 * MiB,

  /**
   * The driver takes 0.5 µs of CPU time for each piece of a batch of DMAs, and this many go in one
   * call, so that it prepares the next batch while one runs. 512 MiB in 32 KiB pieces then move at
   * 51 GB/s, against 32 GB/s in one call.
   */
  dmaBatchPieces: 256,
  /** DMAs of this mean size keep PCIe full, and a gather would add nothing. */
  minFullSpeedDmaBytes: 128 * KiB,
  /** DMAs of this mean size reach 30 GB/s, which is what a kernel gets beside a running model. */
  minDmaBytes: 16 * KiB,
  /** This many pieces take the driver 2 ms, which is how long a gather may wait for its time slice. */
  maxUngatheredPieces: 4096,
  /**
   * While a gather waits for its time slice, this many pieces go by a DMA each. Beside a model,
   * 512 MiB then reach the host in about 11.3 ms, against 12.3 with 4,096 and 12 with 1,536.
   */
  piecesBesideGather: 2048,
  /** A kernel moves this much over PCIe in 20 µs. Staging would not make it shorter. */
  minGatheredBytes: MiB,

  /**
   * A segment up to this size is copied by a warp, and a longer one by thread blocks. At this size
   * the two are equally fast.
   */
  maxWarpBytes: 8 * KiB,
  /**
   * From this many pairs (or 32 KiB pieces of them), the kernel reads device lists instead of a plan
   * from the host. That saves 7 µs on each transfer, and uploading the lists costs 20 µs once.
   */
  minDeviceListPairs: 256,
  /**
   * Device lists are used only if the longest pair is at most this many times the mean. At 64 times,
   * the idle threads cost 125 µs, and writing a plan costs 175 µs.
   */
  maxImbalance: 64,

  /**
   * On a contended GPU, copies up to this size bounce through pinned host memory. The two PCIe
   * copies take 104 µs at this size, and longer than a context switch at twice the size.
   */
  maxBounceBytes: 2 * MiB,
  /** Four small bounces take 33 µs. Four of 1 MiB already take longer than a context switch. */
  maxBouncesPerTick: 4,

  /**
   * Counters closer together than this are read by one memcpy. At this distance one takes 15 µs, and
   * two take 17 µs.
   */
  maxCounterSpanBytes: 32 * KiB,
};
