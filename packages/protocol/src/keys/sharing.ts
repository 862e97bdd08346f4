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
import type { Importer, OfferOptions } from '@memlane/transport/internal';
import type { ContextState } from '../context/context-state.js';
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

export function share(state: ContextState, mapping: Mapping, options?: ShareOptions): string {
  const checked = checkSharing([mapping], options);
  return formatKey(state.keys.offer(sharerOf(state, mapping), mapping, checked).ticket);
}

/** Checks the options, and that this process may share the mappings with them. */
export function checkSharing(
  mappings: readonly Mapping[],
  options: ShareOptions = {},
): OfferOptions {
  checkOptions('share', options, ['access', 'anyUser', 'onOpen', 'onClose']);
  const isWritable = mappings.every((mapping) => mapping.access === 'read-write');
  const { access = isWritable ? 'read-write' : 'read', anyUser = false, onOpen, onClose } = options;
  checkChoice('access', access, ['read-write', 'read']);
  checkBoolean('anyUser', anyUser);
  if (onOpen !== undefined) checkFunction('onOpen', onOpen);
  if (onClose !== undefined) checkFunction('onClose', onClose);
  if (mappings.some(({ origin }) => origin === 'opened')) {
    throw new MemlaneError(
      'UNSUPPORTED',
      "Only the memory's owner makes keys; pass on the key that opened it",
    );
  }
  if (access === 'read-write') for (const mapping of mappings) mapping.checkWritable();
  return { access, anyUser, onOpen, onClose };
}

/** Prefers a domain that shares on this machine, since its keys also open across the network. */
export function sharerOf(state: ContextState, { domain, type }: Mapping): MemoryDomain {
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
