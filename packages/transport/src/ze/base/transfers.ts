// Chooses the path for each copy that has Level Zero memory on at least one side.
import { MemlaneError } from '@memlane/topology';
import { addon, withErrorMapping } from '../../base/addon.js';
import type { Completion } from '../../base/promises.js';
import { writeUint64 } from '../../base/segments.js';
import { withAddress } from '../../domain/addresses.js';
import type { TransferOptions } from '../../domain/contract.js';
import { lengthAt, wordOf } from '../../domain/element.js';
import { isView, mappingOf, type Extent, type Side } from '../../domain/extent.js';
import type { Mapping } from '../../domain/mapping.js';
import { notifyAfter } from '../../domain/notify.js';
import type { Pairs } from '../../domain/pairs.js';
import { stageThroughHost } from '../../domain/routes.js';
import { isCopyOnWrite } from '../../shm/shm-mapping.js';
import { canAccess } from './devices.js';
import type { ZeGpu } from './gpu.js';
import { ZeMapping } from './ze-mapping.js';

/** A `source, target, byteLength` triple of 64-bit values, in 32-bit words. */
const tripleWords = 6;

export function copy(source: Side, target: Side, options: TransferOptions): Completion {
  return notifyAfter(move(source, target, options.signal), options);
}

/** @param pairwise Copies the pairs one by one, for when no single GPU can access them all. */
export function copyList(
  pairs: Pairs,
  options: TransferOptions,
  pairwise: () => Completion,
): Completion {
  const gpu = gpuFor([...pairs.source.mappings, ...pairs.target.mappings]);
  if (!gpu) return pairwise();
  const triples = triplesOf(pairs);
  const moved = triples.length > 0 ? gpu.transfer(triples, options.signal) : undefined;
  return notifyAfter(moved, options);
}

function move(source: Side, target: Side, signal?: AbortSignal): Promise<void> {
  const gpu = gpuFor([mappingOf(source), mappingOf(target)]);
  if (!gpu) return stageThroughHost(source, target, move, move);
  if (isView(source) && isCopyOnWrite(source)) return bounce(source, target as Extent);
  return withExactAddress(source, (from) =>
    withExactAddress(target, (to) =>
      gpu.transfer(BigUint64Array.of(from, to, BigInt(source.byteLength)), signal),
    ),
  );
}

/** Copies a view with the CPU first, since the driver may pin any host pointer that it is given. */
function bounce(source: ArrayBufferView, target: Extent): Promise<void> {
  // By address, because releasing the view's memory detaches it while the copy goes on.
  return withAddress(source, (start) => {
    const read = (piece: Side, host: Side): Promise<void> =>
      withAddress(host, (to) => {
        const from = start + (piece as Extent).offset - target.offset;
        return addon.copySegmentsAsync(Float64Array.of(from, to, piece.byteLength));
      });
    return stageThroughHost(target, target, read, move);
  });
}

function withExactAddress(side: Side, use: (address: bigint) => Promise<void>): Promise<void> {
  return !isView(side) && side.mapping instanceof ZeMapping
    ? use(side.mapping.addressAt(side.offset))
    : withAddress(side, (address) => use(BigInt(address)));
}

const rank = ({ type, origin }: ZeMapping): number =>
  type === 'ze-host' ? 2 : origin === 'opened' ? 1 : 0;

/**
 * One of the mappings' GPUs that can access them all. Prefers that of this process's own memory.
 */
function gpuFor(mappings: readonly (Mapping | undefined)[]): ZeGpu | undefined {
  const known = mappings.filter((mapping) => mapping instanceof ZeMapping);
  if (known.length === 0) {
    const message = 'Neither side is in Level Zero memory; use the shm domain';
    throw new MemlaneError('UNSUPPORTED', message);
  }
  const gpus = new Set(known.sort((a, b) => rank(a) - rank(b)).map(({ gpu }) => gpu));
  return [...gpus].find((gpu) => known.every((mapping) => reaches(gpu, mapping)));
}

function reaches({ device }: ZeGpu, { allocation }: ZeMapping): boolean {
  if (allocation.type === 'ze-host') return device.driver === allocation.device.driver;
  return canAccess(device, allocation.device) && canAccess(device, allocation.home);
}

/**
 * Addresses are copied as two words, since they do not fit in a number. Empty pairs are skipped.
 */
function triplesOf({ source, target, sourceIndices, targetIndices, count }: Pairs): Uint32Array {
  const triples = withErrorMapping(() => new Uint32Array(tripleWords * count));
  const [sources, targets] = [source.words, target.words];
  let at = 0;
  for (let pair = 0; pair < count; pair++) {
    const from = wordOf(sourceIndices ? sourceIndices[pair] : pair);
    const to = wordOf(targetIndices ? targetIndices[pair] : pair);
    const byteLength = lengthAt(sources, from);
    if (byteLength === 0) continue;
    triples[at] = sources[from];
    triples[at + 1] = sources[from + 1];
    triples[at + 2] = targets[to];
    triples[at + 3] = targets[to + 1];
    writeUint64(triples, at + 4, byteLength);
    at += tripleWords;
  }
  return triples.subarray(0, at);
}
