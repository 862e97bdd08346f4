// Launches `copy_strided`. Its parameters are a `StridedCopy` of native/kernels/strided.cuh.
import { roundUp, writeUint64 } from '../../base/segments.js';
import type { TransferOptions } from '../../domain/contract.js';
import type { Slice, SliceReader } from '../../strided/slices.js';
import type { StridedPairs } from '../../strided/strided-pairs.js';
import type { Gpu } from '../base/gpu.js';
import { notifyWithin } from '../base/notify.js';
import type { Batch } from '../base/stream-queue.js';
import { residentStack, uploadPlan } from './plan.js';

/**
 * Each thread finds its place once and then copies this much. 512 MiB take 390 µs so, and 444 µs at
 * 64 bytes for each thread.
 */
const bytesPerThread = 256;
const maxPieceBytes = 16 << 10;
const minPieceBytes = 64;

/** What one launch takes. They keep its pieces within 32 bits, and its plan within 12 MiB. */
export const maxLaunch = { bytes: 2 ** 35, slices: 2 ** 18 };

/** How the kernel divides one transfer among its threads. */
export interface Tiling {
  /** What one team of threads copies. It is the mean part, so that few pieces span two. */
  readonly pieceBytes: number;
  /** Every slice gets the threads that the longest needs, so longer pairs are cut to this. */
  readonly maxSliceBytes: number;
}

export function tilingOf({ byteLength, count, source, target }: StridedPairs): Tiling {
  const meanPart = byteLength / Math.max(source.partCount, target.partCount);
  const pieceBytes = Math.max(Math.min(roundUp(meanPart, 16), maxPieceBytes), minPieceBytes);
  return { pieceBytes, maxSliceBytes: roundUp((2 * byteLength) / count, pieceBytes) };
}

const maxInlinePairs = 256;
/** The index in `parameters` of each field. */
const field = {
  pairs: 0,
  count: 2,
  pieceBytes: 4,
  pieces: 6,
  teamShift: 8,
  source: 10,
  target: 12,
  elementBytes: 14,
  indices: 16,
};
const parameters = new Uint32Array(new ArrayBuffer(4 * (field.indices + 2 * maxInlinePairs)));
const inOrder = Uint32Array.from({ length: maxInlinePairs }, (_, i) => i);

function launch(
  gpu: Gpu,
  stream: bigint,
  plan: number,
  count: number,
  longest: number,
  pieceBytes: number,
): void {
  const pieces = Math.ceil(longest / pieceBytes);
  // At least two threads for each piece: one would use only half of each 32-byte sector.
  const teamShift = Math.max(1, Math.ceil(Math.log2(pieceBytes / bytesPerThread)));
  writeUint64(parameters, field.pairs, plan);
  parameters[field.count] = count;
  parameters[field.pieceBytes] = pieceBytes;
  parameters[field.pieces] = pieces;
  parameters[field.teamShift] = teamShift;
  gpu.kernels.copyStrided(stream, count * pieces * 2 ** teamShift, parameters);
}

/** Adds one launch to this tick's batch. `gpu`'s kernels must be able to reach the slices. */
export function copyByKernel(gpu: Gpu, slices: readonly Slice[], { pieceBytes }: Tiling): Batch {
  return gpu.queues.device.batch.command((stream, batch) => {
    const longest = slices.reduce((max, { begin, end }) => Math.max(max, end - begin), 0);
    launch(gpu, stream, uploadPlan(gpu, stream, batch, slices), slices.length, longest, pieceBytes);
  });
}

/** One launch, unless the transfer is larger than `maxLaunch`. Each is planned when the last has ended. */
export async function launchAll(
  gpu: Gpu,
  pairs: StridedPairs,
  reader: SliceReader,
  options: TransferOptions = {},
): Promise<void> {
  const tiling = tilingOf(pairs);
  for (;;) {
    const slices = reader.take(maxLaunch.bytes, tiling.maxSliceBytes, maxLaunch.slices);
    const batch = copyByKernel(gpu, slices, tiling);
    if (reader.bytesLeft === 0) return notifyWithin(gpu, batch, options);
    await batch.done;
  }
}

/**
 * The usual transfer, of a few blocks from one cache to another, needs no work for each pair and no
 * upload: its indices go in the parameters. Returns `undefined` for any other.
 */
export function launchInline(gpu: Gpu, pairs: StridedPairs): Batch | undefined {
  const { source, target, count, byteLength } = pairs;
  const isSmall = count <= maxInlinePairs && byteLength <= maxLaunch.bytes;
  if (!isSmall || !source.onlyStack || !target.onlyStack) return undefined;
  const from = residentStack(gpu, source.list, source.onlyStack);
  const to = residentStack(gpu, target.list, target.onlyStack);
  if (from === undefined || to === undefined) return undefined;
  return gpu.queues.device.batch.command((stream) => {
    writeUint64(parameters, field.source, from);
    writeUint64(parameters, field.target, to);
    writeUint64(parameters, field.elementBytes, byteLength / count);
    parameters.set(source.indices ?? inOrder, field.indices);
    parameters.set(target.indices ?? inOrder, field.indices + maxInlinePairs);
    launch(gpu, stream, 0, count, byteLength / count, tilingOf(pairs).pieceBytes);
  });
}
