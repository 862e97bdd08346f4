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
const relay = { pieceBytes: 8 << 20, piecesInFlight: 2 };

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

/**
 * Copies through a domain that reaches both sides, or else through host memory.
 *
 * @param hostDomain Returns the domain for a copy between two views.
 */
export function routeCopy(
  source: Side,
  target: Side,
  options: TransferOptions,
  hostDomain: () => MemoryDomain,
): Promise<void> {
  if (isView(source)) {
    return (isView(target) ? hostDomain() : target.mapping.domain).copy(source, target, options);
  }
  if (isView(target)) return source.mapping.domain.copy(source, target, options);
  return routeExtents(source, target, options);
}

export function routeExtents(
  source: Extent,
  target: Extent,
  options: TransferOptions = {},
): Promise<void> {
  const mappings = [source.mapping, target.mapping];
  const domain = domainFor(mappings);
  if (domain) return domain.copy(source, target, options);
  checkCopy(source, target);
  return acrossDomains(mappings, options, () => copyThroughHost(source, target, options));
}

/** Copies through a domain that reaches both lists, or else routes each pair by itself. */
export function routeList(pairs: Pairs, options: TransferOptions): Promise<void> {
  const domain = domainFor([...pairs.source.mappings, ...pairs.target.mappings]);
  if (domain) return domain.copyList(pairs, options);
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
export function relayThroughHost(
  source: Side,
  target: Side,
  read: Copy,
  write: Copy,
): Promise<void> {
  const { byteLength } = source;
  const { pieceBytes, piecesInFlight } = relay;
  return inParallel(Math.ceil(byteLength / pieceBytes), piecesInFlight, async (piece) => {
    const offset = piece * pieceBytes;
    const length = Math.min(pieceBytes, byteLength - offset);
    const host = withErrorMapping(() => Buffer.allocUnsafeSlow(length));
    await read(sliceOf(source, offset, length), host);
    await write(host, sliceOf(target, offset, length));
  });
}

/** Relays with each side's own domain. The caller holds both mappings. */
export function copyThroughHost(
  source: Extent,
  target: Extent,
  options: TransferOptions = {},
): Promise<void> {
  const inherited = pieceOptions(options);
  return relayThroughHost(
    source,
    target,
    (piece, host) => source.mapping.domain.copy(piece, host, inherited),
    (host, piece) => target.mapping.domain.copy(host, piece, inherited),
  );
}
