// Moves pieces with the copy engines, which work beside another process's kernels.
import { addon } from '../../base/addon.js';
import { Outstanding } from '../../base/promises.js';
import { RowReader } from '../../strided/rows.js';
import type { SliceReader } from '../../strided/slices.js';
import { thresholds } from '../../thresholds.js';
import type { Gpu } from '../base/gpu.js';
import type { StreamQueue } from '../base/stream-queue.js';

/** The main thread makes this many driver calls itself, in 0.5 ms. Their DMAs cover a thread's wake. */
const inlineBatches = 4;
/** Without `cuMemcpyBatchAsync`, this many copies take the driver as long as one batch. */
const unbatchedPieces = 64;
/** Another thread enqueues the rest, in jobs of this many pieces. */
const piecesPerJob = 4096;
/** The last job is this short, so that the event loop is already awake and polling when it ends. */
const lastJobBytes = 16 << 20;

/** Any host memory in `slices` must be pinned. */
export async function copyByDma(
  gpu: Gpu,
  { stream }: StreamQueue,
  slices: SliceReader,
): Promise<void> {
  const { context, device, tracker } = gpu;
  const batchPieces = device.features.batchCopy ? thresholds.dmaBatchPieces : 0;
  const rows = new RowReader(slices);
  const packJob = (): Float64Array => {
    const bytes = rows.bytesLeft > 2 * lastJobBytes ? rows.bytesLeft - lastJobBytes : Infinity;
    return rows.pack({ bytes, pieces: piecesPerJob }).slice();
  };
  const inline = { bytes: Infinity, pieces: batchPieces || unbatchedPieces };
  const enqueueInline = (): void =>
    addon.cudaCopyRows(context, stream, rows.pack(inline), batchPieces);

  const dmas = new Outstanding();
  try {
    for (let i = 0; i < inlineBatches && !rows.isDone; i++)
      dmas.add(tracker.run(stream, enqueueInline));
    for (let job = packJob(); job.length > 0 && !dmas.hasFailed;) {
      const enqueued = addon.cudaCopyRowsAsync(context, stream, job, batchPieces);
      try {
        job = packJob();
        await enqueued;
      } finally {
        // Even after a failure, what was enqueued must end before its memory can be released.
        dmas.add(tracker.run(stream, () => undefined));
      }
    }
  } finally {
    await dmas.completed();
  }
}
