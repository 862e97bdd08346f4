import type { Memory, MemList, Region } from '@memlane/protocol';
import { kernelSource } from '../kernels.js';
import type { Placement } from '../perf-process.js';
import { GiB, KiB, MiB, type Measurement, type Harness } from '../harness.js';
import { shuffled } from '../../shuffled.js';

type Call = 'put' | 'get';

/** Mem lists over local and peer memory, and a function that verifies a transfer between them. */
interface PreparedLists {
  readonly local: MemList;
  readonly remote: MemList;
  verify(placement: Placement): Promise<void>;
}

/**
 * Places the blocks in random order on both sides. Source offsets are shifted by `misalignment`
 * bytes.
 */
function randomPlacement(byteLengths: readonly number[], misalignment = 0): Placement {
  const offsets = (first: number): Float64Array => {
    const placed = new Float64Array(byteLengths.length);
    let next = first;
    for (const block of shuffled(byteLengths.length)) {
      placed[block] = next;
      next += byteLengths[block];
    }
    return placed;
  };
  return { from: offsets(misalignment), to: offsets(0), byteLengths };
}

const totalBytes = ({ byteLengths }: Placement): number =>
  Array.from(byteLengths).reduce((sum, n) => sum + n, 0);

async function prepare(
  harness: Harness,
  call: Call,
  { from, to, byteLengths }: Placement,
  poolBytes: number,
): Promise<PreparedLists> {
  const isPut = call === 'put';
  const localPool = await harness.allocateLocal(poolBytes, isPut ? 'data' : 'zeros');
  const remotePool = await harness.openRemote(poolBytes, isPut ? 'zeros' : 'data');
  const regions = (memory: Memory, offsets: ArrayLike<number>): Region[] =>
    Array.from(offsets, (offset, i) => memory.region(offset, byteLengths[i]));
  return {
    local: harness.context.createLocalMemList(regions(localPool, isPut ? from : to)),
    remote: harness.context.createRemoteMemList(regions(remotePool, isPut ? to : from)),
    verify: (placement) =>
      isPut
        ? harness.peer.call('verifyPool', placement)
        : harness.perfProcess.verify(localPool, placement),
  };
}

const equalLengths = (count: number, byteLength: number): number[] =>
  new Array<number>(count).fill(byteLength);

async function measure(
  harness: Harness,
  call: Call,
  placement: Placement,
  extraBytes = 0,
): Promise<Measurement> {
  const bytes = totalBytes(placement);
  const prepared = await prepare(harness, call, placement, bytes + extraBytes);
  const seconds = await harness.time(() => harness.context[call](prepared.local, prepared.remote));
  await prepared.verify(placement);
  return { seconds, bytes, blocks: placement.from.length };
}

export function scattered(
  harness: Harness,
  call: Call,
  count: number,
  blockBytes: number,
  misalignment = 0,
): Promise<Measurement> {
  return measure(
    harness,
    call,
    randomPlacement(equalLengths(harness.scaled(count), blockBytes), misalignment),
    misalignment,
  );
}

/**
 * Eight blocks between consecutive powers of two from 1 B to 2 MiB, then one between each pair up
 * to 64 MiB, plus one block of 1 B and one of 64 MiB.
 */
export function mixedSizes(harness: Harness): Promise<Measurement> {
  const byteLengths = [1, harness.scaled(64 * MiB)];
  for (let size = 1; size < byteLengths[1]; size *= 2) {
    for (let i = 0; i < (size <= MiB ? 8 : 1); i++)
      byteLengths.push(size + Math.floor((size * (i + 1)) / 9));
  }
  return measure(harness, 'put', randomPlacement(byteLengths));
}

/** The lists have `2 * count` blocks, and each call selects a different random half by indices. */
export async function withNewIndices(
  harness: Harness,
  call: Call,
  count: number,
  blockBytes: number,
): Promise<Measurement> {
  const blocks = harness.scaled(count);
  const inOrder = Float64Array.from({ length: 2 * blocks }, (_, i) => i * blockBytes);
  const all = { from: inOrder, to: inOrder, byteLengths: equalLengths(2 * blocks, blockBytes) };
  const prepared = await prepare(harness, call, all, 2 * blocks * blockBytes);
  const [localOrder, remoteOrder] = [shuffled(2 * blocks), shuffled(2 * blocks)];
  const [localIndices, remoteIndices] = [new Uint32Array(blocks), new Uint32Array(blocks)];
  const choose = (indices: Uint32Array, order: Uint32Array): void => {
    const first = Math.floor(Math.random() * blocks);
    indices.set(order.subarray(first, first + blocks));
  };

  const seconds = await harness.time(
    () => harness.context[call](prepared.local, prepared.remote, { localIndices, remoteIndices }),
    () => {
      choose(localIndices, localOrder);
      choose(remoteIndices, remoteOrder);
    },
  );
  const [localOffsets, remoteOffsets] = [localIndices, remoteIndices].map((indices) =>
    Float64Array.from(indices, (i) => i * blockBytes),
  );
  const [from, to] = call === 'put' ? [localOffsets, remoteOffsets] : [remoteOffsets, localOffsets];
  await prepared.verify({ from, to, byteLengths: equalLengths(blocks, blockBytes) });
  return { seconds, bytes: blocks * blockBytes, blocks };
}

/** Puts 1 GiB from inside a kernel, with one thread for every 128 bytes. */
export async function putFromKernel(
  harness: Harness,
  level: 'warp' | 'block' | 'grid',
): Promise<Measurement> {
  const bytes = harness.scaled(GiB);
  const blockBytes = { warp: 4 * KiB, block: 32 * KiB, grid: bytes }[level];
  const placement = randomPlacement(equalLengths(bytes / blockBytes, blockBytes));
  const prepared = await prepare(harness, 'put', placement, bytes);
  const kernel = (await harness.context.compile(kernelSource)).kernel(`put_by_${level}`, [
    'list',
    'list',
    'u64',
  ]);
  const launchConfig = { grid: bytes / (32 * KiB), block: 256 };
  const seconds = await harness.time(() =>
    kernel.launch([prepared.local, prepared.remote, blockBytes], launchConfig),
  );
  await prepared.verify(placement);
  return { seconds, bytes, blocks: bytes / blockBytes };
}
