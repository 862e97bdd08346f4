// Groups a transfer's segments by remote mapping, by direction, and by the accessor for the local memory.
import type { MemoryAccessor } from '@memlane/native';
import { allCompleted, type Completion } from '../base/promises.js';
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
import { RemoteMapping } from './remote-mapping.js';

interface Route {
  readonly remote: RemoteMapping;
  readonly verb: 'put' | 'get';
  readonly accessor: MemoryAccessor;
}

/** How the link's thread can use a local mapping, if it can. Asking creates nothing. */
export function nativeAccessTo(mapping: Mapping): NativeAccessOps | undefined {
  const ops = opsOf(mapping.domain).nativeAccess ?? hostAccess;
  return ops.supports(mapping) ? ops : undefined;
}

/** Returns `undefined` unless exactly one side is remote. A view has no mapping. */
function routeBetween(source: Mapping | undefined, target: Mapping | undefined): Route | undefined {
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

/** All pairs with the same route become one operation, wherever they are in the lists. */
export function copyPairs(pairs: Pairs, options: TransferOptions): Completion {
  const { source, target, sourceIndices, targetIndices } = pairs;
  const batchesByRemote = new Map<RemoteMapping, (Route & { segments: Segments })[]>();
  const others: number[] = [];
  const batchBetween = memoize((from, to) => {
    const route = routeBetween(from, to);
    if (!route) return undefined;
    const batches = batchesByRemote.get(route.remote) ?? [];
    batchesByRemote.set(route.remote, batches);
    const same = batches.find(
      ({ verb, accessor }) => verb === route.verb && accessor === route.accessor,
    );
    return same ?? batches[batches.push({ ...route, segments: new Segments() }) - 1];
  });

  for (let pair = 0; pair < pairs.count; pair++) {
    const from = sourceIndices ? sourceIndices[pair] : pair;
    const to = targetIndices ? targetIndices[pair] : pair;
    const batch = batchBetween(source.mappingAt(from), target.mappingAt(to));
    if (!batch) {
      others.push(pair);
      continue;
    }
    const sourceAt = addressAt(source.words, wordOf(from));
    const targetAt = addressAt(target.words, wordOf(to));
    const byteLength = lengthAt(source.words, wordOf(from));
    const { keyOffset } = batch.remote;
    if (batch.verb === 'put') batch.segments.add(sourceAt, keyOffset + targetAt, byteLength);
    else batch.segments.add(targetAt, keyOffset + sourceAt, byteLength);
  }
  return allCompleted([
    ...[...batchesByRemote.values()]
      .flat()
      .map(({ remote, verb, accessor, segments }) =>
        remote.key.transfer(verb, accessor, segments, options),
      ),
    others.length > 0 ? routeEachPair(pairs, options, others) : undefined,
  ]);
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
