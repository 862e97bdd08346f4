// Chooses the path for each copy that has CUDA memory on at least one side.
import { addon } from '../../base/addon.js';
import type { Completion } from '../../base/promises.js';
import type { Segments } from '../../base/segments.js';
import type { TransferOptions } from '../../domain/contract.js';
import { headerBytes } from '../../domain/element.js';
import { isView, mappingOf, startOf, type Extent, type Side } from '../../domain/extent.js';
import type { Mapping } from '../../domain/mapping.js';
import { notifyAfter } from '../../domain/notify.js';
import type { Pairs } from '../../domain/pairs.js';
import { routeStrided } from '../../strided/route.js';
import { StridedPairs } from '../../strided/strided-pairs.js';
import { thresholds } from '../../thresholds.js';
import { dmaCost } from '../strided/paths.js';
import { CudaMapping } from './cuda-mapping.js';
import { deviceListOn } from './device-lists.js';
import type { Gpu } from './gpu.js';
import { notifyWithin } from './notify.js';
import { isPinned, kernelAddressOf, pin, pinAll, resumeAfter, shiftOf } from './pins.js';
import { enableAccess, executingGpu, gpuOf, preferredExecutor, reachesAll } from './peer-access.js';
import { bytesPerBlock, maxPieces } from './transfer-kernels.js';

export function copy(source: Side, target: Side, options: TransferOptions): Completion {
  const from = mappingOf(source);
  const to = mappingOf(target);
  const gpu = gpuOf(preferredExecutor(preferredExecutor(undefined, from), to));
  if (from instanceof CudaMapping && to instanceof CudaMapping) {
    return copyWithinGpus(gpu, source as Extent, target as Extent, options);
  }

  const isUpload = to instanceof CudaMapping;
  const host = isUpload ? from : to;
  const pinning = host && pin(host, gpu);
  if (pinning) return resumeAfter(pinning, options, () => copy(source, target, options));

  if (isView(source) || isView(target) || !host || !isPinned(host)) {
    const staged = isUpload
      ? gpu.staging.upload(source, startOf(target as Extent), options.kernels)
      : gpu.staging.download(startOf(source as Extent), target, options.kernels);
    return notifyAfter(staged, options);
  }
  const { byteLength } = source;
  const isSmall = byteLength <= thresholds.maxSmallHostBytes;
  const { batch } = gpu.queues[isSmall ? 'small' : isUpload ? 'upload' : 'download'];
  if (isSmall)
    batch.copy(kernelAddressOf(source), kernelAddressOf(target), byteLength, options.kernels);
  else batch.driverCopy(startOf(source), startOf(target), byteLength);
  return notifyAfter(batch.done, options);
}

function copyWithinGpus(
  gpu: Gpu,
  source: Extent,
  target: Extent,
  options: TransferOptions,
): Completion {
  const { byteLength } = source;
  const from = startOf(source);
  const to = startOf(target);
  const reachesSource = enableAccess(gpu, source.mapping);
  const kernelReaches = enableAccess(gpu, target.mapping) && reachesSource;
  const { device, small } = gpu.queues;

  // Adding to a GPU counter takes a kernel, and so a context switch, which a bounce cannot avoid.
  const mayBounce =
    !device.hasOpenBatch &&
    byteLength <= thresholds.maxBounceBytes &&
    !(options.notify?.mapping instanceof CudaMapping) &&
    !(small.hasOpenBatch && small.batch.commandCount >= thresholds.maxBouncesPerTick);
  if (mayBounce && gpu.contention.shouldBounce()) {
    const { batch } = small;
    const { start } = batch.scratch(byteLength);
    batch.command((stream) => {
      addon.cudaCopy(gpu.context, stream, from, start, byteLength);
      addon.cudaCopy(gpu.context, stream, start, to, byteLength);
    });
    return notifyAfter(batch.done, options);
  }

  const { batch } = device;
  if (kernelReaches && byteLength < thresholds.minDriverBytes)
    batch.copy(from, to, byteLength, options.kernels);
  else batch.driverCopy(from, to, byteLength);
  return notifyWithin(gpu, batch, options);
}

/** @param pairwise Copies the pairs one by one, for when no single GPU can access them all. */
export function copyList(
  pairs: Pairs,
  options: TransferOptions,
  pairwise: () => Completion,
): Completion {
  const { source, target } = pairs;
  const mappings = [...source.mappings, ...target.mappings];
  const gpu = executingGpu(mappings);
  const pinning = pinAll(mappings, gpu);
  if (pinning) return resumeAfter(pinning, options, () => copyList(pairs, options, pairwise));
  if (!reachesAll(gpu, mappings, () => endsOfPairs(pairs))) return pairwise();
  if (options.kernels === false || suitsDma(gpu, pairs, mappings))
    return copyAsStrided(pairs, options);

  if (!suitsDeviceLists(pairs)) {
    const { batch } = gpu.queues.device;
    if (mappings.some(shiftOf)) addShifted(pairs, batch.segments);
    else pairs.addTo(batch.segments);
    return notifyWithin(gpu, batch, options);
  }
  const from = deviceListOn(gpu, source) + headerBytes;
  const to = deviceListOn(gpu, target) + headerBytes;
  const { batch } = gpu.queues.device;
  batch.command((stream) => gpu.kernels.copyBlocks(stream, batch, pairs, from, to));
  return notifyWithin(gpu, batch, options);
}

/** As `pairs.addTo`, for lists whose elements do not hold the addresses that a kernel needs. */
function addShifted(pairs: Pairs, segments: Segments): void {
  for (let pair = 0; pair < pairs.count; pair++) {
    const [source, target] = pairs.at(pair);
    segments.add(kernelAddressOf(source), kernelAddressOf(target), source.byteLength);
  }
}

/** Whether the kernel should read the device lists, rather than a plan that the host writes. */
function suitsDeviceLists({
  count,
  byteLength,
  longestBytes,
  sourceIndices,
  targetIndices,
}: Pairs): boolean {
  const pieces = Math.ceil(longestBytes / bytesPerBlock);
  // Every pair gets as many threads as the longest needs, so uneven lengths leave threads idle.
  const isEven = byteLength > 0 && count * longestBytes <= thresholds.maxImbalance * byteLength;
  // Thread blocks read indices over PCIe, and reads of the same index are serialized.
  const sharesIndices = pieces > 1 && (sourceIndices ?? targetIndices) !== undefined;
  return (
    count * pieces >= thresholds.minDeviceListPairs &&
    isEven &&
    !sharesIndices &&
    count * pieces <= maxPieces
  );
}

function* endsOfPairs(pairs: Pairs): Generator<readonly Mapping[]> {
  for (let pair = 0; pair < pairs.count; pair++) yield pairs.at(pair).map(({ mapping }) => mapping);
}

/** Whether the pairs cross PCIe in pieces that the copy engines move as fast as a kernel does. */
function suitsDma(gpu: Gpu, { byteLength, count }: Pairs, mappings: readonly Mapping[]): boolean {
  const costPerPiece = dmaCost(gpu.device.features.batchCopy);
  const isLarge =
    byteLength >=
    Math.max(count * costPerPiece * thresholds.minDmaBytes, thresholds.minGatheredBytes);
  return isLarge && mappings.some(({ isHost }) => isHost);
}

async function copyAsStrided(pairs: Pairs, options: TransferOptions): Promise<void> {
  using strided = new StridedPairs(
    { list: pairs.source, indices: pairs.sourceIndices, name: 'source' },
    { list: pairs.target, indices: pairs.targetIndices, name: 'target' },
  );
  await routeStrided(strided, options);
}
