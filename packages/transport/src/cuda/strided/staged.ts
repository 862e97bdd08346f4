// Moves scattered GPU memory over PCIe through GPU staging memory, in rounds. A round is one kernel,
// which gathers into several buffers or scatters from them, and a DMA for each buffer.
import { allCompleted, Outstanding } from '../../base/promises.js';
import { SliceReader, type Slice } from '../../strided/slices.js';
import type { Slab } from '../base/arena.js';
import type { Direction } from '../base/gpu-staging.js';
import type { Gpu } from '../base/gpu.js';
import { copyByKernel, maxLaunch, type Tiling } from './kernel.js';

export interface StagedTransfer {
  readonly gpu: Gpu;
  readonly direction: Direction;
  readonly tiling: Tiling;
  /** Moves slices between a staging buffer and the host. */
  readonly crossPcie: (slices: SliceReader) => Promise<void>;
  /** Other DMAs, which keep PCIe busy while the first gather or the last scatter waits for the GPU. */
  readonly meanwhile?: (() => Promise<void>) | undefined;
}

/** Stops early, with bytes left in `slices`, if the GPU has no room for a buffer. */
export function copyStaged(transfer: StagedTransfer, slices: SliceReader): Promise<void> {
  const { gpuStaging } = transfer.gpu;
  return gpuStaging.use(transfer.direction, async () => {
    const rounds = new Outstanding();
    let { meanwhile } = transfer;
    try {
      while (slices.bytesLeft > 0 && !rounds.hasFailed) {
        const buffers = await gpuStaging.take(Math.min(slices.bytesLeft, maxLaunch.bytes));
        if (buffers.length === 0) break;
        rounds.add(runRound(transfer, slices, buffers));
        if (!meanwhile || transfer.direction === 'upload') continue;
        // In a microtask, so that the gather is launched first.
        rounds.add(Promise.resolve().then(meanwhile));
        meanwhile = undefined;
      }
      if (meanwhile) rounds.add(meanwhile());
    } finally {
      await rounds.completed();
    }
  });
}

async function runRound(
  { gpu, direction, tiling, crossPcie }: StagedTransfer,
  slices: SliceReader,
  buffers: readonly Slab[],
): Promise<void> {
  const { gpuStaging } = gpu;
  const held = new Set(buffers);
  const giveBack = (buffer: Slab): void => {
    held.delete(buffer);
    gpuStaging.giveBack(buffer);
  };
  try {
    const loads = buffers.map(({ start }) =>
      passThrough(start, slices.take(gpuStaging.bufferBytes, tiling.maxSliceBytes)),
    );
    if (direction === 'download') {
      await copyByKernel(
        gpu,
        loads.flatMap(({ into }) => into),
        tiling,
      ).done;
      await allCompleted(
        loads.map(async ({ outOf }, i) => {
          await crossPcie(SliceReader.ofSlices(outOf));
          giveBack(buffers[i]);
        }),
      );
    } else {
      await allCompleted(loads.map(({ into }) => crossPcie(SliceReader.ofSlices(into))));
      await copyByKernel(
        gpu,
        loads.flatMap(({ outOf }) => outOf),
        tiling,
      ).done;
    }
  } finally {
    held.forEach(giveBack);
  }
}

/** Splits each slice into a copy into the buffer at `start`, and a copy out of it. */
function passThrough(start: number, slices: readonly Slice[]): { into: Slice[]; outOf: Slice[] } {
  const into: Slice[] = [];
  const outOf: Slice[] = [];
  let address = start;
  for (const { source, target, begin, end } of slices) {
    into.push({ source, target: address, begin, end });
    outOf.push({ source: address, target, begin, end });
    address += end - begin;
  }
  return { into, outOf };
}
