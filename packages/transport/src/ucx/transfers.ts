// Groups a transfer's segments by remote mapping, by direction, and by the accessor for the local memory.
import type { MemoryAccessor } from '@memlane/native';
import { allCompleted, repeatInParallel, type Completion } from '../base/promises.js';
import { Segments } from '../base/segments.js';
import { withAddress } from '../domain/addresses.js';
import type { TransferOptions } from '../domain/contract.js';
import { opsOf } from '../domain/declare-ops.js';
import { addressAt, lengthAt, wordOf } from '../domain/element.js';
import { isView, mappingOf, type Extent, type Side } from '../domain/extent.js';
import { hostAccess, readOnlyHostAccessor } from '../domain/host-access.js';
import type { Mapping } from '../domain/mapping.js';
import type { NativeAccessOps } from '../domain/ops.js';
import type { Pairs } from '../domain/pairs.js';
import { routeEachPair } from '../domain/routes.js';
import { isReadOnlyView } from '../shm/shm-mapping.js';
import { copyAsPieces } from '../strided/route.js';
import { RowReader } from '../strided/rows.js';
import { SliceReader } from '../strided/slices.js';
import type { StridedPairs } from '../strided/strided-pairs.js';
import { RemoteMapping } from './remote-mapping.js';

interface LinkRoute {
  readonly remote: RemoteMapping;
  readonly verb: 'put' | 'get';
  readonly accessor: MemoryAccessor;
}

const isRemote = (mapping: Mapping): boolean => mapping instanceof RemoteMapping;

/** How the link's thread can use a local mapping, if it can. Asking creates nothing. */
export function nativeAccessTo(mapping: Mapping): NativeAccessOps | undefined {
  const ops = opsOf(mapping.domain).nativeAccess ?? hostAccess;
  return ops.supports(mapping) ? ops : undefined;
}

/** Returns `undefined` unless exactly one side is remote. A view has no mapping. */
function routeBetween(
  source: Mapping | undefined,
  target: Mapping | undefined,
): LinkRoute | undefined {
  const verb = target instanceof RemoteMapping ? 'put' : 'get';
  const [local, remote] = verb === 'put' ? [source, target] : [target, source];
  if (!(remote instanceof RemoteMapping)) return undefined;
  const binding = local ? nativeAccessTo(local)?.open(local) : hostAccess.open();
  return binding && { remote, verb, accessor: binding.accessor };
}

/** Returns `undefined`, and copies nothing, unless exactly one side is remote. */
export function copyOverLink(source: Side, target: Side, options: TransferOptions): Completion {
  const route = routeBetween(mappingOf(source), mappingOf(target));
  if (!route) return undefined;
  const [local, remote] = route.verb === 'put' ? [source, target] : [target, source];
  const accessor = isView(local) && isReadOnlyView(local) ? readOnlyHostAccessor() : route.accessor;
  return withAddress(local, (address) => {
    const segments = new Segments();
    segments.add(address, route.remote.keyOffset + (remote as Extent).offset, source.byteLength);
    return route.remote.key.transfer(route.verb, accessor, segments, options);
  });
}

/** The pieces that have one route. They become one operation. */
class Batch {
  readonly route: LinkRoute;
  readonly #segments = new Segments();

  constructor(route: LinkRoute) {
    this.route = route;
  }

  /** The remote side's position is an offset in its mapping, and the local side's an address. */
  add(sourceAt: number, targetAt: number, byteLength: number): void {
    const { verb, remote } = this.route;
    if (verb === 'put') this.#segments.add(sourceAt, remote.keyOffset + targetAt, byteLength);
    else this.#segments.add(targetAt, remote.keyOffset + sourceAt, byteLength);
  }

  start(options: TransferOptions): Promise<void> {
    const { remote, verb, accessor } = this.route;
    return remote.key.transfer(verb, accessor, this.#segments, options);
  }
}

class Batches {
  readonly #byRemote = new Map<RemoteMapping, Batch[]>();

  /** Returns `undefined` unless exactly one side is remote. */
  readonly between = memoize((source, target) => {
    const route = routeBetween(source, target);
    if (!route) return undefined;
    const batches = this.#byRemote.get(route.remote) ?? [];
    this.#byRemote.set(route.remote, batches);
    const same = batches.find(
      ({ route: { verb, accessor } }) => verb === route.verb && accessor === route.accessor,
    );
    return same ?? batches[batches.push(new Batch(route)) - 1];
  });

  start(options: TransferOptions): Promise<void>[] {
    return [...this.#byRemote.values()].flat().map((batch) => batch.start(options));
  }
}

export function copyPairs(pairs: Pairs, options: TransferOptions): Completion {
  const { source, target, sourceIndices, targetIndices } = pairs;
  const batches = new Batches();
  const others: number[] = [];
  for (let pair = 0; pair < pairs.count; pair++) {
    const from = sourceIndices ? sourceIndices[pair] : pair;
    const to = targetIndices ? targetIndices[pair] : pair;
    const batch = batches.between(source.mappingAt(from), target.mappingAt(to));
    if (!batch) {
      others.push(pair);
      continue;
    }
    const sourceAt = addressAt(source.words, wordOf(from));
    const targetAt = addressAt(target.words, wordOf(to));
    batch.add(sourceAt, targetAt, lengthAt(source.words, wordOf(from)));
  }
  return allCompleted([
    ...batches.start(options),
    others.length > 0 ? routeEachPair(pairs, options, others) : undefined,
  ]);
}

/** Strided pieces are listed in rounds. These limits keep a link busy, with 1.5 MiB of segments. */
const round = { bytes: Infinity, pieces: 16384 };
const roundsInFlight = 4;

export function copyStrided(pairs: StridedPairs, options: TransferOptions): Completion {
  const slices = SliceReader.ofPairs(pairs);
  const sides = [pairs.source.mappings, pairs.target.mappings];
  const allCrossLinks =
    sides.some((side) => side.every(isRemote)) && sides.some((side) => !side.some(isRemote));
  if (!allCrossLinks) return copyAsPieces(slices, options);

  const rows = new RowReader(slices);
  const { source, target } = rows;
  return repeatInParallel(
    roundsInFlight,
    () => rows.isDone,
    async () => {
      const batches = new Batches();
      rows.read(round, (pieceBytes, count) => {
        const batch = batches.between(source.mapping, target.mapping) as Batch;
        const [from, to] = [source.address, target.address];
        for (let i = 0; i < count; i++)
          batch.add(from + i * source.stride, to + i * target.stride, pieceBytes);
      });
      await allCompleted(batches.start(options));
    },
  );
}

type ByMappings<T> = (first: Mapping | undefined, second: Mapping | undefined) => T;

function memoize<T>(find: ByMappings<T>): ByMappings<T> {
  const known = new Map<Mapping | undefined, Map<Mapping | undefined, { found: T }>>();
  return (first, second) => {
    let row = known.get(first);
    if (!row) known.set(first, (row = new Map<Mapping | undefined, { found: T }>()));
    let cell = row.get(second);
    if (!cell) row.set(second, (cell = { found: find(first, second) }));
    return cell.found;
  };
}
