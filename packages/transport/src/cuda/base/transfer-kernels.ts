// Plans and launches the kernels of native/kernels/transfer.cu. Their parameters are in work.cuh.
import type { CudaKernel, CudaModule } from '@memlane/native';
import { addon } from '../../base/addon.js';
import { writeUint64, type Segments } from '../../base/segments.js';
import type { Pairs } from '../../domain/pairs.js';
import { thresholds } from '../../thresholds.js';
import type { Gpu } from './gpu.js';
import type { Batch, Increment } from './stream-queue.js';
import { devicePointerOf, pinnedAddress } from './slabs.js';

const threadsPerBlock = 256;
const threadsPerWarp = 32;

/** Each thread has loads of this many bytes in flight at once. */
const bytesPerThread = 128;
export const bytesPerBlock = threadsPerBlock * bytesPerThread;

/** The kernel indexes pieces with 32 bits. */
export const maxPieces = 2 ** 31 - 1;

const shape = Uint32Array.of(1, 1, 1, threadsPerBlock, 1, 1, 0);
const parameterWords = new Uint32Array(new ArrayBuffer(128));
const parameterViews = Array.from({ length: 16 }, (_, count) =>
  parameterWords.subarray(0, 2 * count),
);

function launch(
  kernel: CudaKernel,
  stream: bigint,
  threads: number,
  parameters: readonly number[],
): void {
  for (let i = 0; i < parameters.length; i++) writeUint64(parameterWords, 2 * i, parameters[i]);
  launchPacked(kernel, stream, threads, parameterViews[parameters.length]);
}

function launchPacked(
  kernel: CudaKernel,
  stream: bigint,
  threads: number,
  parameters: Uint32Array,
): void {
  if (threads === 0) return;
  shape[0] = Math.ceil(threads / threadsPerBlock);
  addon.cudaLaunch(kernel, stream, shape, parameters);
}

export class TransferKernels {
  readonly addCountersKernel: CudaKernel;
  readonly copySegmentsKernel: CudaKernel;
  readonly #copyBlocks: CudaKernel;
  readonly #copyStrided: CudaKernel;

  constructor(gpu: Gpu, module: CudaModule) {
    const find = (name: string): CudaKernel => gpu.own(addon.cudaFindKernel(module, name));
    this.#copyBlocks = find('copy_blocks');
    this.copySegmentsKernel = find('copy_segments');
    this.#copyStrided = find('copy_strided');
    this.addCountersKernel = find('add_counters');
  }

  /**
   * Copies elements of similar lengths. `source` and `target` point to device lists' first
   * elements.
   */
  copyBlocks(stream: bigint, batch: Batch, pairs: Pairs, source: number, target: number): void {
    const { count, longestBytes } = pairs;
    const pieces = Math.ceil(longestBytes / bytesPerBlock);
    const threadsNeeded = Math.min(longestBytes, bytesPerBlock) / bytesPerThread;
    // At least two threads for each piece: one would use only half of each 32-byte sector.
    const teamShift = Math.max(1, Math.ceil(Math.log2(threadsNeeded)));
    launch(this.#copyBlocks, stream, count * pieces * 2 ** teamShift, [
      source,
      target,
      pinnedCopy(batch, pairs.sourceIndices),
      pinnedCopy(batch, pairs.targetIndices),
      count,
      bytesPerBlock,
      pieces,
      teamShift,
    ]);
  }

  /** Copies segments of any lengths, from a plan that it writes to pinned memory. */
  copySegments(stream: bigint, batch: Batch, { triples, count }: Segments): void {
    const { maxWarpBytes } = thresholds;
    let longCount = 0;
    let shortCount = 0;
    for (let at = 2; at < 3 * count; at += 3) {
      if (triples[at] > maxWarpBytes) longCount += Math.ceil(triples[at] / bytesPerBlock);
      else shortCount++;
    }

    const plan = batch.scratch(24 * (longCount + shortCount));
    const { words } = plan.slab;
    let nextLong = plan.offset / 4;
    let nextShort = nextLong + 6 * longCount;
    for (let at = 0; at < 3 * count; at += 3) {
      const byteLength = triples[at + 2];
      if (byteLength <= maxWarpBytes) {
        writeSegment(words, nextShort, triples[at], triples[at + 1], byteLength);
        nextShort += 6;
        continue;
      }
      for (let done = 0; done < byteLength; done += bytesPerBlock, nextLong += 6) {
        const piece = Math.min(bytesPerBlock, byteLength - done);
        writeSegment(words, nextLong, triples[at] + done, triples[at + 1] + done, piece);
      }
    }
    const threads = longCount * threadsPerBlock + shortCount * threadsPerWarp;
    launch(this.copySegmentsKernel, stream, threads, [
      devicePointerOf(plan),
      longCount,
      shortCount,
    ]);
  }

  copyStrided(stream: bigint, threads: number, parameters: Uint32Array): void {
    launchPacked(this.#copyStrided, stream, threads, parameters);
  }

  addCounters(stream: bigint, batch: Batch, increments: readonly Increment[]): void {
    const block = batch.scratch(16 * increments.length);
    const { slab, offset } = block;
    const values = new BigUint64Array(slab.words.buffer, offset, 2 * increments.length);
    increments.forEach(({ address, amount }, i) => {
      values[2 * i] = BigInt(address);
      values[2 * i + 1] = amount;
    });
    launch(this.addCountersKernel, stream, increments.length, [
      devicePointerOf(block),
      increments.length,
    ]);
  }
}

function writeSegment(
  words: Uint32Array,
  at: number,
  source: number,
  target: number,
  byteLength: number,
): void {
  writeUint64(words, at, source);
  writeUint64(words, at + 2, target);
  words[at + 4] = byteLength;
  words[at + 5] = 0;
}

/** The device pointer of the indices in pinned memory, or 0 if there are none. */
function pinnedCopy(batch: Batch, indices: Uint32Array | undefined): number {
  if (!indices) return 0;
  const already = pinnedAddress(indices);
  if (already !== undefined) return already;
  const block = batch.scratch(indices.byteLength);
  block.slab.words.set(indices, block.offset / 4);
  return devicePointerOf(block);
}
