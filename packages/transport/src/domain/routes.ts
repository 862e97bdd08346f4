// Routes a transfer to a domain by what each domain reaches, and never by its name.
import { withErrorMapping } from '../base/addon.js';
import { inParallel } from '../base/promises.js';
import { whileUsing } from '../base/resource.js';
import type { TransferOptions } from './contract.js';
import { checkCopy, isView, sliceOf, type Extent, type Side } from './extent.js';
import type { Mapping } from './mapping.js';
import { allowAbort, pieceOptions, type MemoryDomain } from './memory-domain.js';
import { checkNotify, notifyAfter } from './notify.js';
import type { Pairs } from './pairs.js';

/** Double buffering: one piece is read while the other is written. */
const staging = { pieceBytes: 8 << 20, piecesInFlight: 2 };

/** One of the mappings' own domains that reaches them all, preferring one that opened a key. */
export function domainFor(mappings: readonly Mapping[]): MemoryDomain | undefined {
  let found: MemoryDomain | undefined;
  for (const { domain, origin } of mappings) {
    if (domain !== found && !mappings.every((mapping) => domain.reaches(mapping))) continue;
    if (origin === 'opened') return domain;
    found ??= domain;
  }
  return found;
}

/** The domain that carries a whole transfer, or `undefined` if none reaches all of its memory. */
export type Route = MemoryDomain | undefined;

/** @param hostDomain Returns the domain for a copy between two views. */
export function routeOfCopy(source: Side, target: Side, hostDomain: () => MemoryDomain): Route {
  if (isView(source)) return isView(target) ? hostDomain() : target.mapping.domain;
  return isView(target) ? source.mapping.domain : domainFor([source.mapping, target.mapping]);
}

/** Copies through the route's domain, or else through host memory. */
export function copyByRoute(
  route: Route,
  source: Side,
  target: Side,
  options: TransferOptions,
): Promise<void> {
  if (route) return route.copy(source, target, options);
  checkCopy(source, target);
  // Every domain reaches a view, so neither side is one.
  const [from, to] = [source as Extent, target as Extent];
  return acrossDomains([from.mapping, to.mapping], options, () =>
    copyThroughHost(from, to, options),
  );
}

export function routeCopy(
  source: Side,
  target: Side,
  options: TransferOptions,
  hostDomain: () => MemoryDomain,
): Promise<void> {
  return copyByRoute(routeOfCopy(source, target, hostDomain), source, target, options);
}

function routeExtents(source: Extent, target: Extent, options: TransferOptions): Promise<void> {
  return copyByRoute(domainFor([source.mapping, target.mapping]), source, target, options);
}

export const routeOfList = ({ source, target }: Pairs): Route =>
  domainFor([...source.mappings, ...target.mappings]);

/** Copies through a domain that reaches both lists, or else routes each pair by itself. */
export function routeList(
  pairs: Pairs,
  options: TransferOptions,
  route = routeOfList(pairs),
): Promise<void> {
  if (route) return route.copyList(pairs, options);
  return acrossDomains([], options, () => routeEachPair(pairs, options));
}

/** Routes each pair by itself, or those that `only` lists. It leaves `notify` to the caller. */
export function routeEachPair(
  pairs: Pairs,
  options: TransferOptions,
  only?: readonly number[],
): Promise<void> {
  const inherited = pieceOptions(options);
  return pairs.eachPair((source, target) => routeExtents(source, target, inherited), only);
}

/** Holds `held` and honours `signal` and `notify`, as `MemoryDomain.copy` does within one domain. */
function acrossDomains(
  held: readonly Mapping[],
  options: TransferOptions,
  move: () => Promise<void>,
): Promise<void> {
  return whileUsing([...held, checkNotify(options)], async () => {
    await allowAbort(options.signal);
    await notifyAfter(move(), options);
  });
}

type Copy = (source: Side, target: Side) => Promise<void>;

/** Copies in pieces: `read` copies each one to a host buffer, and `write` copies it from there. */
export function stageThroughHost(
  source: Side,
  target: Side,
  read: Copy,
  write: Copy,
): Promise<void> {
  const { byteLength } = source;
  const { pieceBytes, piecesInFlight } = staging;
  return inParallel(Math.ceil(byteLength / pieceBytes), piecesInFlight, async (piece) => {
    const offset = piece * pieceBytes;
    const length = Math.min(pieceBytes, byteLength - offset);
    const host = withErrorMapping(() => Buffer.allocUnsafeSlow(length));
    await read(sliceOf(source, offset, length), host);
    await write(host, sliceOf(target, offset, length));
  });
}

/** Reads and writes with each side's own domain. The caller holds both mappings. */
export function copyThroughHost(
  source: Extent,
  target: Extent,
  options: TransferOptions = {},
): Promise<void> {
  const inherited = pieceOptions(options);
  return stageThroughHost(
    source,
    target,
    (piece, host) => source.mapping.domain.copy(piece, host, inherited),
    (host, piece) => target.mapping.domain.copy(host, piece, inherited),
  );
}
