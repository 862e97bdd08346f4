import { lookup } from 'node:dns/promises';
import type { UcxSettings } from '@memlane/native';
import { MemlaneError } from '@memlane/topology';
import { onAbort } from '../base/abort.js';
import { Deferred } from '../base/promises.js';
import { startTimeout } from '../base/timeout.js';
import type { Listener, Ticket } from '../domain/network.js';
import type { Grant } from '../keys/messages.js';
import { formatListener } from '../keys/ticket.js';
import { timedOutError } from './failures.js';
import { Link } from './link.js';
import { RemoteKey } from './remote-key.js';

export interface OpenedKey {
  readonly key: RemoteKey;
  readonly grant: Grant;
}

/** A context on another machine. One open at a time connects to it, and the others wait. */
interface Peer {
  link: Link | undefined;
  isConnecting: boolean;
  readonly waiting: Set<Deferred>;
}

/** Resolves as the promise does, unless the open is aborted or times out first. */
type Race = <T>(promise: Promise<T>) => Promise<T>;

/** Opens keys from other machines, over one link for each owner. */
export class LinkPool {
  readonly #settings: () => UcxSettings;
  readonly #timeout: number;
  readonly #peers = new Map<string, Peer>();

  /** @param timeout The milliseconds that an open may take. */
  constructor(settings: () => UcxSettings, timeout: number) {
    this.#settings = settings;
    this.#timeout = timeout;
  }

  async open(ticket: Ticket, listener: Listener, signal?: AbortSignal): Promise<OpenedKey> {
    const owner = formatListener(listener);
    const id = `${Buffer.from(ticket.service).toString('hex')}@${owner}`;
    const aborted = new Deferred<never>();
    const cancelTimeout = startTimeout(this.#timeout, () => {
      const peer = this.#peers.get(id);
      const answer = peer?.isConnecting ? peer.link?.answer : undefined;
      aborted.reject(timedOutError(owner, this.#timeout, answer));
    });
    const stopListening = onAbort(signal, () => aborted.reject(signal?.reason));
    const race: Race = (promise) => Promise.race([promise, aborted.promise]);
    try {
      for (;;) {
        const peer = this.#peerAt(id);
        if (peer.isConnecting) {
          await waitForTurn(peer, race);
        } else if (peer.link?.takesMoreKeys) {
          // The link can end first, as it does when the owner releases the last key on it.
          const key = new RemoteKey(peer.link);
          const grant = await releaseUnlessGranted(key, race(key.request(ticket)));
          if (grant) return { key, grant };
        } else {
          return await this.#connect(id, ticket, listener, race);
        }
      }
    } finally {
      cancelTimeout();
      stopListening();
      this.#passTurn(id);
    }
  }

  #peerAt(id: string): Peer {
    const peer = this.#peers.get(id) ?? {
      link: undefined,
      isConnecting: false,
      waiting: new Set(),
    };
    this.#peers.set(id, peer);
    return peer;
  }

  async #connect(id: string, ticket: Ticket, listener: Listener, race: Race): Promise<OpenedKey> {
    const peer = this.#peerAt(id);
    peer.isConnecting = true;
    peer.link = undefined;
    let link: Link | undefined;
    try {
      const ip = await race(addressOf(listener));
      peer.link = link = new Link(this.#settings(), ticket, listener, ip);
      link.defer(() => this.#passTurn(id));
      const key = new RemoteKey(link);
      link.release();
      return { key, grant: await releaseUnlessGranted(key, race(link.firstGrant)) };
    } catch (error) {
      if (link?.isUnreachable) for (const turn of peer.waiting) turn.reject(error);
      throw error;
    } finally {
      peer.isConnecting = false;
    }
  }

  /** Wakes all the waiting opens if they have a link to use, and otherwise the first. */
  #passTurn(id: string): void {
    const peer = this.#peers.get(id);
    if (!peer || peer.isConnecting) return;
    const hasLink = peer.link?.takesMoreKeys ?? false;
    if (!hasLink && peer.waiting.size === 0) this.#peers.delete(id);
    for (const turn of peer.waiting) {
      peer.waiting.delete(turn);
      turn.resolve();
      if (!hasLink) return;
    }
  }
}

async function waitForTurn({ waiting }: Peer, race: Race): Promise<void> {
  const turn = new Deferred();
  waiting.add(turn);
  try {
    await race(turn.promise);
  } finally {
    waiting.delete(turn);
  }
}

async function releaseUnlessGranted<G extends Grant | undefined>(
  key: RemoteKey,
  granting: Promise<G>,
): Promise<G> {
  let grant: G | undefined;
  try {
    return (grant = await granting);
  } finally {
    if (!grant) {
      key.release();
      await key.released;
    }
  }
}

async function addressOf({ host }: Listener): Promise<string> {
  try {
    // Prefer IPv4: a host that has both kinds of address more often listens on that one.
    return (await lookup(host, { verbatim: false })).address;
  } catch (cause) {
    const message = `This key's owner is at ${host}, which cannot be resolved here; have it set listen.advertise to a name that can`;
    throw new MemlaneError('UNREACHABLE', message, { cause });
  }
}
