// Opens a key: on this machine if its owner is here, and otherwise across the network.
import { MemlaneError, type SysDevice } from '@memlane/topology';
import { onAbort } from '../base/abort.js';
import type { Resource } from '../base/resource.js';
import { opsOf } from '../domain/declare-ops.js';
import type { Mapping } from '../domain/mapping.js';
import type { MemoryDomain } from '../domain/memory-domain.js';
import type { Network, Opened, Ticket } from '../domain/network.js';
import { Lease, type LeaseConfig } from './lease.js';
import type { Grant } from './messages.js';
import { mayBeHere } from './ticket.js';

/** The context that opens the key. Releasing it cancels the open. */
export interface Opener extends Resource {
  readonly config: LeaseConfig;
  /** The domains that are open so far, in order of preference. */
  readonly openedDomains: readonly MemoryDomain[];
  /** Opens the rest too. */
  allDomains(): readonly MemoryDomain[];
  /** Opens that domain, if it is not open yet. */
  domainNamed(name: string): MemoryDomain | undefined;
  /** The end of a message, saying why the context lacks the named domain. */
  whyUnavailable(name: string): string;
}

export interface OpenKeyOptions {
  readonly device?: SysDevice | undefined;
  readonly signal?: AbortSignal | undefined;
}

/**
 * The owner counts as local if it has this machine's boot id and its Unix socket answers. With
 * `isSet`, the mapping is a tensor set's manifest, and `device` is for its allocations.
 */
export async function openKey(
  opener: Opener,
  ticket: Ticket,
  { device, signal }: OpenKeyOptions,
  isSet = false,
): Promise<Opened> {
  const network = opener.openedDomains.map((domain) => opsOf(domain).network).find(Boolean);
  if (network && ((ticket.listener && !mayBeHere(ticket)) || !sharesLocally(opener))) {
    return openRemote(opener, network, ticket, signal);
  }

  const lease = new Lease(ticket, opener.config, signal);
  try {
    return await openLocal(opener, lease, device, isSet);
  } catch (error) {
    if (!network || !ticket.listener || !lease.wasMisdirected) throw error;
    return openRemote(opener, network, ticket, signal);
  }
}

/** Opens a key of a channel, or of a receiver's replies, and never uses the network. */
export async function openChannelKey(
  opener: Opener,
  ticket: Ticket,
  { device, signal }: OpenKeyOptions,
): Promise<Opened & { readonly tenancy: Lease }> {
  if (!mayBeHere(ticket)) throw channelIsRemote();
  const lease = new Lease(ticket, opener.config, signal);
  try {
    return { ...(await openLocal(opener, lease, device)), tenancy: lease };
  } catch (error) {
    const isElsewhere = lease.wasMisdirected && (error as MemlaneError).code === 'UNREACHABLE';
    throw isElsewhere && ticket.listener ? channelIsRemote() : error;
  }
}

function channelIsRemote(): MemlaneError {
  const message =
    "A channel does not work across a network, and this one's owner is not on this machine; run the receiver beside it, or share memory with a key";
  return new MemlaneError('UNSUPPORTED', message);
}

function sharesLocally(opener: Opener): boolean {
  const isSharer = (domain: MemoryDomain): boolean =>
    !opsOf(domain).network && domain.capabilities.shares.length > 0;
  return opener.openedDomains.some(isSharer) || opener.allDomains().some(isSharer);
}

async function openLocal(
  opener: Opener,
  lease: Lease,
  device?: SysDevice,
  isSet = false,
): Promise<Opened> {
  const removeListener = opener.onRelease(() => lease.release());
  try {
    const grant = await lease.granted;
    const mapping = await lease.open(domainOf(opener, grant), isSet ? undefined : device);
    const openMember = async (): Promise<Mapping> => {
      const member = await lease.nextMember();
      const itsDevice = member.key.type === 'host' ? undefined : device;
      return lease.openMember(domainOf(opener, member), member.key, itsDevice);
    };
    return { mapping, tenancy: lease, tensor: grant.tensor, openMember };
  } catch (error) {
    lease.release();
    await lease.released;
    throw error;
  } finally {
    removeListener();
  }
}

function domainOf(opener: Opener, { domain: name, key }: Grant): MemoryDomain {
  const domain = opener.domainNamed(name);
  if (domain) return domain;
  const message = `This key's "${key.type}" memory needs the ${name} domain${opener.whyUnavailable(name)}`;
  throw new MemlaneError('UNREACHABLE', message);
}

async function openRemote(
  opener: Opener,
  network: Network,
  ticket: Ticket,
  signal?: AbortSignal,
): Promise<Opened> {
  signal?.throwIfAborted();
  const controller = new AbortController();
  const abort = (): void => controller.abort(signal?.reason);
  const removeListener = opener.onRelease(abort);
  const stopListening = onAbort(signal, abort);
  try {
    return await network.open(ticket, controller.signal);
  } finally {
    stopListening();
    removeListener();
  }
}
