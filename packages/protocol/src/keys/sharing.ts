// The owner's side of a key.
import {
  checkBoolean,
  checkChoice,
  checkFunction,
  checkOptions,
  MemlaneError,
} from '@memlane/topology';
import {
  opsOf,
  type Access,
  type Mapping,
  type MemoryDomain,
  type Ticket,
} from '@memlane/transport';
import type { Importer, Offer, OfferOptions } from '@memlane/transport/internal';
import type { ContextState } from '../context/context-state.js';
import type { Memory } from '../memory/memory.js';
import { formatKey } from './key-text.js';

export interface ShareOptions {
  /** `'read'` guards against mistakes, not against a hostile holder. The default is `'read-write'`. */
  readonly access?: Access | undefined;
  /** Lets processes of other users open the key too. */
  readonly anyUser?: boolean | undefined;
  /** Called when an importer has been granted the memory. */
  readonly onOpen?: ((importer: Importer) => void) | undefined;
  /** Called when an importer has unmapped the memory, or died. */
  readonly onClose?: ((importer: Importer) => void) | undefined;
}

/** @param tensor The description that came with the key that opened the memory, if any. */
export function share(memory: Memory, options: ShareOptions | undefined, tensor: unknown): string {
  const [state, mapping] = [memory.context.resource, memory.live()];
  const checked = checkSharing([memory], options);
  const offer = state.keys.offer(sharerOf(state, mapping), mapping, { ...checked, tensor });
  abandonWithOwners(offer, [memory]);
  return formatKey(offer.ticket);
}

/** A key to opened memory ends when that memory's owner releases it or dies. */
export function abandonWithOwners(offer: Offer, memories: readonly Memory[]): void {
  const opened = memories.filter(({ resource }) => resource.origin === 'opened');
  for (const owner of new Set(opened.map(({ owner }) => owner)))
    offer.onDrained(owner.onGone(() => offer.abandon()));
}

/** Checks the options, and that this process may share the memories with them. */
export function checkSharing(
  memories: readonly Memory[],
  options: ShareOptions = {},
): OfferOptions {
  const mappings = memories.map((memory) => memory.live());
  checkOptions('share', options, ['access', 'anyUser', 'onOpen', 'onClose']);
  const isWritable = mappings.every((mapping) => mapping.access === 'read-write');
  const { access = isWritable ? 'read-write' : 'read', anyUser = false, onOpen, onClose } = options;
  checkChoice('access', access, ['read-write', 'read']);
  checkBoolean('anyUser', anyUser);
  if (onOpen !== undefined) checkFunction('onOpen', onOpen);
  if (onClose !== undefined) checkFunction('onClose', onClose);
  if (memories.some(({ owner }) => owner.isGone)) {
    const message =
      "This memory's owner has released it or died, so it cannot be relayed; open a new key";
    throw new MemlaneError('PEER_GONE', message);
  }
  if (access === 'read-write') for (const mapping of mappings) mapping.checkWritable();
  return { access, anyUser, onOpen, onClose };
}

/** Prefers a domain that shares on this machine, since its keys also open across the network. */
export function sharerOf(state: ContextState, mapping: Mapping): MemoryDomain {
  if (mapping.origin === 'opened') return relayOf(state, mapping);
  const { domain, type } = mapping;
  const sharers = [domain, ...state.openedDomains].filter(({ capabilities }) =>
    capabilities.shares.includes(type),
  );
  const sharer = sharers.find((sharer) => !opsOf(sharer).network) ?? sharers.at(0);
  if (sharer && (!opsOf(sharer).network || state.keys.listener)) return sharer;
  if (sharer) {
    const message = `Only ${sharer.name} shares "${type}" memory in this context; pass listen to createContext, or add to transports`;
    throw new MemlaneError('UNSUPPORTED', message);
  }
  const types = new Set(state.openedDomains.flatMap(({ capabilities }) => capabilities.shares));
  const shared = [...types].map((other) => `"${other}"`);
  const cure =
    shared.length > 0
      ? `; allocate ${shared.join(' or ')} memory and copy into it`
      : state.whyUnavailable();
  throw new MemlaneError('UNSUPPORTED', `No domain of this context shares "${type}" memory${cure}`);
}

/** An importer keeps no handle that it could pass on, so it serves the bytes over the network. */
function relayOf(state: ContextState, { type, address }: Mapping): MemoryDomain {
  const relay = state.openedDomains.find((domain) => opsOf(domain).network?.types?.includes(type));
  if (relay && address !== null && state.keys.listener) return relay;
  const problem =
    address === null
      ? 'Memory across a network cannot be relayed;'
      : state.keys.listener
        ? `The network does not serve "${type}" memory, so it cannot be relayed;`
        : 'Opened memory is shared again only over the network; pass listen to createContext, or';
  throw new MemlaneError('UNSUPPORTED', `${problem} pass on the key that opened it`);
}

/** @param mappings Those that the key may have been made for. */
export async function revoke(
  { keys }: ContextState,
  mappings: readonly Mapping[],
  ticket: Ticket,
): Promise<void> {
  const offer = keys.find(ticket);
  if (offer ? !mappings.includes(offer.mapping) : !keys.made(ticket)) {
    throw new MemlaneError(
      'INVALID_PARAM',
      'This key belongs to other memory; revoke it where it was shared',
    );
  }
  offer?.withdraw();
  await offer?.drained();
}
