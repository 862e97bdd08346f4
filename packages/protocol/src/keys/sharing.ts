// The owner's side of a key.
import {
  checkBoolean,
  checkChoice,
  checkFunction,
  checkOptions,
  MemlaneError,
} from '@memlane/topology';
import { opsOf, type Access, type Mapping, type MemoryDomain } from '@memlane/transport';
import type { Importer } from '@memlane/transport/internal';
import type { ContextState } from '../context/context-state.js';
import { formatKey, parseKey } from './key-text.js';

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

export function share(state: ContextState, mapping: Mapping, options: ShareOptions = {}): string {
  checkOptions('share', options, ['access', 'anyUser', 'onOpen', 'onClose']);
  const { access = mapping.access, anyUser = false, onOpen, onClose } = options;
  checkChoice('access', access, ['read-write', 'read']);
  checkBoolean('anyUser', anyUser);
  if (onOpen !== undefined) checkFunction('onOpen', onOpen);
  if (onClose !== undefined) checkFunction('onClose', onClose);
  if (mapping.origin === 'opened') {
    throw new MemlaneError(
      'UNSUPPORTED',
      "Only the memory's owner makes keys; pass on the key that opened it",
    );
  }
  if (access === 'read-write') mapping.checkWritable();
  const offer = state.keys.offer(sharerOf(state, mapping), mapping, {
    access,
    anyUser,
    onOpen,
    onClose,
  });
  return formatKey(offer.ticket);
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

export async function revoke({ keys }: ContextState, mapping: Mapping, key: string): Promise<void> {
  const ticket = parseKey(key);
  const offer = keys.find(ticket);
  if (offer ? offer.mapping !== mapping : !keys.made(ticket)) {
    throw new MemlaneError(
      'INVALID_PARAM',
      'This key belongs to other memory; revoke it where it was shared',
    );
  }
  offer?.withdraw();
  await offer?.drained();
}
