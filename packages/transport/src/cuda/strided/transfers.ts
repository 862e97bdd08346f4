// Moves strided elements that have CUDA memory on at least one side.
import { repeatInParallel, type Completion } from '../../base/promises.js';
import { roundUp } from '../../base/segments.js';
import type { TransferOptions } from '../../domain/contract.js';
import type { Mapping } from '../../domain/mapping.js';
import { notifyAfter } from '../../domain/notify.js';
import { copyAsPieces } from '../../strided/route.js';
import { RowReader } from '../../strided/rows.js';
import { SliceReader } from '../../strided/slices.js';
import type { SelectedBlocks, StridedPairs } from '../../strided/strided-pairs.js';
import { thresholds } from '../../thresholds.js';
import type { Direction } from '../base/gpu-staging.js';
import type { Gpu } from '../base/gpu.js';
import { notifyWithin } from '../base/notify.js';
import { executingGpu, reachesAll } from '../base/peer-access.js';
import { pinAll, resumeAfter } from '../base/pins.js';
import { copyByDma } from './dma.js';
import { launchAll, launchInline, maxLaunch, tilingOf } from './kernel.js';
import { choosePciePath, dmaCost, type Path } from './paths.js';
import { copyStaged } from './staged.js';

/** The mappings that one GPU has been found to reach. They stay pinned and accessible. */
const reached = new WeakMap<readonly Mapping[], { gpu: Gpu; direction: Direction | undefined }>();

export function copyStrided(pairs: StridedPairs, options: TransferOptions): Completion {
  const known = reached.get(pairs.mappings);
  if (!known) return reachAndCopy(pairs, options);
  const { gpu, direction } = known;
  if (options.kernels === false) {
    const queue = gpu.queues[direction ?? 'device'];
    return notifyAfter(copyByDma(gpu, queue, SliceReader.ofPairs(pairs)), options);
  }
  if (direction) return notifyAfter(copyOverPcie(gpu, pairs, direction), options);
  const batch = launchInline(gpu, pairs);
  if (!batch) return launchAll(gpu, pairs, SliceReader.ofPairs(pairs), options);
  return notifyWithin(gpu, batch, options);
}

function reachAndCopy(pairs: StridedPairs, options: TransferOptions): Completion {
  const { mappings } = pairs;
  const gpu = executingGpu(mappings);
  const pinning = pinAll(mappings, gpu);
  if (pinning) return resumeAfter(pinning, options, () => copyStrided(pairs, options));
  if (!reachesAll(gpu, mappings, () => endsOfRows(pairs)))
    return notifyAfter(copyUnreachable(gpu, pairs, options), options);
  reached.set(mappings, { gpu, direction: directionOf(pairs) });
  return copyStrided(pairs, options);
}

/** `undefined` unless one side is all host memory, and the other all GPU memory. */
function directionOf({ source, target }: StridedPairs): Direction | undefined {
  const isHost = ({ isHost }: Mapping): boolean => isHost;
  const [host, other] = source.mappings[0].isHost ? [source, target] : [target, source];
  if (!host.mappings.every(isHost) || other.mappings.some(isHost)) return undefined;
  return host === source ? 'upload' : 'download';
}

const hostAndDevice = (
  { source, target }: StridedPairs,
  direction?: Direction,
): SelectedBlocks[] => (direction === 'upload' ? [source, target] : [target, source]);

async function copyOverPcie(gpu: Gpu, pairs: StridedPairs, direction: Direction): Promise<void> {
  const slices = SliceReader.ofPairs(pairs);
  const [host, device] = hostAndDevice(pairs, direction);
  const { batchCopy } = gpu.device.features;
  const pathIf = (canStage: boolean): Path =>
    choosePciePath({
      byteLength: pairs.byteLength,
      gpuPieces: device.pieceCount,
      hostPieces: host.pieceCount,
      batchCopy,
      canStage,
    });
  const crossPcie = (some: SliceReader): Promise<void> =>
    copyByDma(gpu, gpu.queues[direction], some);
  const isDmaFast = pathIf(false) === 'dma';
  if (pathIf(gpu.gpuStaging.maxBuffers > 0) === 'staged') {
    const share = thresholds.piecesBesideGather / (dmaCost(batchCopy) * pairs.pieceCount);
    const direct = slices.take(isDmaFast ? roundUp(share * pairs.byteLength, 256) : 0);
    const meanwhile = (): Promise<void> => crossPcie(SliceReader.ofSlices(direct));
    await copyStaged({ gpu, direction, tiling: tilingOf(pairs), crossPcie, meanwhile }, slices);
  }
  // What is left, if anything, could not be staged.
  if (slices.bytesLeft === 0) return;
  await (isDmaFast ? crossPcie(slices) : launchAll(gpu, pairs, slices));
}

/** The host side is pageable, or no one GPU can access it all. */
async function copyUnreachable(
  gpu: Gpu,
  pairs: StridedPairs,
  options: TransferOptions,
): Promise<void> {
  const slices = SliceReader.ofPairs(pairs);
  const direction = directionOf(pairs);
  const [host, device] = hostAndDevice(pairs, direction);
  const gatherHelps =
    direction !== undefined &&
    options.kernels !== false &&
    gpu.gpuStaging.maxBuffers > 0 &&
    pairs.count <= maxLaunch.slices &&
    device.pieceCount > Math.max(2 * host.pieceCount, thresholds.maxSmallDriverCopies) &&
    reachesAll(gpu, device.mappings);
  if (gatherHelps) {
    const crossPcie = (packed: SliceReader): Promise<void> => copyPageable(gpu, packed);
    await copyStaged({ gpu, direction, tiling: tilingOf(pairs), crossPcie }, slices);
  }
  await copyAsPieces(slices, options);
}

/** Moves slices between a GPU address and pageable host memory, through pinned memory. */
function copyPageable({ staging }: Gpu, slices: SliceReader): Promise<void> {
  const rows = new RowReader(slices);
  const { source, target } = rows;
  const copyOnePiece = (): Promise<void> => {
    let copied = Promise.resolve();
    rows.read({ bytes: Infinity, pieces: 1 }, (byteLength) => {
      const { mapping, offset } = source.mapping ? source : target;
      const host = { mapping: mapping as Mapping, offset, byteLength };
      copied = source.mapping
        ? staging.upload(host, target.address)
        : staging.download(source.address, host);
    });
    return copied;
  };
  return repeatInParallel(64, () => rows.isDone, copyOnePiece);
}

/** The two mappings of every row. */
function* endsOfRows(pairs: StridedPairs): Generator<readonly Mapping[]> {
  for (const rows = new RowReader(SliceReader.ofPairs(pairs)); !rows.isDone;) {
    const ends: Mapping[][] = [];
    rows.read({ bytes: Infinity, pieces: Infinity }, () =>
      ends.push([rows.source.mapping, rows.target.mapping] as Mapping[]),
    );
    yield* ends;
  }
}
