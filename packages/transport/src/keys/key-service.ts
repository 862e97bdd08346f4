import { randomBytes } from 'node:crypto';
import type { KeyEvent, KeyServer } from '@memlane/native';
import { MemlaneError } from '@memlane/topology';
import { addon } from '../base/addon.js';
import { Resource } from '../base/resource.js';
import { opsOf, requireOps } from '../domain/declare-ops.js';
import type { Mapping } from '../domain/mapping.js';
import type { MemoryDomain } from '../domain/memory-domain.js';
import type { Listener, Network, Ticket } from '../domain/network.js';
import { startListening, type ListenOptions } from './listening.js';
import { exposeMembers, packMembers } from './members.js';
import { encodeGrant } from './messages.js';
import { Offer, type OfferOptions } from './offer.js';
import { prepareFolder, SocketFile } from './socket-file.js';
import { localIds, ticketId, socketAddress, ticketSizes } from './ticket.js';

/** Limits local connections, one for each opened key, and separately the keys open over links. */
export const maxConnections = 65536;

/** Milliseconds after which a connection that has sent no request is closed. */
const requestTimeout = 30_000;

let randomPool = Buffer.alloc(0);

/** `randomBytes` costs several microseconds a call, so one call serves many offers. */
function takeRandomBytes(count: number): Buffer {
  if (randomPool.length < count) randomPool = randomBytes(64 * count);
  const bytes = randomPool.subarray(0, count);
  randomPool = randomPool.subarray(count);
  return bytes;
}

/**
 * Serves keys on a Unix socket and, after `listen`, on a TCP port, from a native thread that starts
 * on first use. After `release()` it lasts until its importers have left. It never keeps the
 * process running.
 */
export class KeyService extends Resource {
  readonly #socketDir: string | null;
  readonly #spinTime: number;
  readonly #name = randomBytes(ticketSizes.service);
  readonly #offers = new Map<number, Offer>();
  readonly #offersBySecret = new Map<string, Offer>();
  #server: KeyServer | undefined;
  #socketFile: SocketFile | undefined;
  #remote: { readonly network: Network; readonly listener: Listener } | undefined;
  #awaited = 0;

  constructor(socketDir: string | null, spinTime = 0) {
    super('key service');
    this.#socketDir = socketDir;
    this.#spinTime = spinTime;
    this.onRelease(() => {
      for (const offer of this.offers) offer.abandon();
      if (this.#server && this.#remote) addon.stopListeningForKeys(this.#server);
    });
  }

  /** The offers that can still be opened, or that still have importers. */
  get offers(): Offer[] {
    return [...this.#offers.values()];
  }

  /** Where it accepts connections from other machines, if it does. */
  get listener(): Listener | undefined {
    return this.#remote?.listener;
  }

  /** The native service. Reading this starts it, or restores its socket file. */
  get server(): KeyServer {
    this.#socketFile?.restore();
    return (this.#server ??= this.#start());
  }

  /** Lets other machines open the offers that are made from now on. */
  listen(network: Network, options: ListenOptions): void {
    this.checkNotReleased();
    this.#remote = { network, listener: startListening(this.server, options) };
  }

  /** Whether the ticket names this service. */
  made(ticket: Ticket): boolean {
    return this.#name.equals(ticket.service);
  }

  /** Finds the ticket's offer, unless that has been withdrawn and its importers have left. */
  find(ticket: Ticket): Offer | undefined {
    return this.#offersBySecret.get(ticketId(ticket));
  }

  /** Lets whoever has the offer's ticket open the mapping through `domain`, or across the network. */
  offer(domain: MemoryDomain, mapping: Mapping, options: OfferOptions): Offer {
    this.checkNotReleased();
    mapping.checkNotReleased();
    const isChannel = options.onConnect !== undefined;
    const remote = isChannel ? undefined : this.#remote;
    const { members, offset = 0, anyUser = false } = options;
    const access = members ? 'read' : options.access;
    const isRemoteOnly = [{ domain }, ...(members ?? [])].some(
      (each) => remote !== undefined && opsOf(each.domain).network === remote.network,
    );
    const key = isRemoteOnly ? undefined : requireOps(domain, 'sharing').packKey(mapping, access);
    const server = this.server;

    const random = takeRandomBytes(ticketSizes.secret + ticketSizes.seal);
    const secret = random.subarray(0, ticketSizes.secret);
    const seal = random.subarray(ticketSizes.secret);
    const grant = key ? encodeGrant(seal, { domain: domain.name, key, offset }) : new Uint8Array();
    const isQuiet = !options.onOpen && !options.onClose;
    const handles = new Resource('offer');
    let id: number;
    try {
      let exposure = remote?.network.expose(mapping, access, seal, options.tensor);
      let batches = key?.batches;
      if (exposure) handles.own(exposure);
      if (members) {
        const set = { manifest: mapping, members, access: options.access, handles };
        exposure = remote && exposure && exposeMembers(set, remote.network, exposure);
        if (!key && !exposure)
          throw new MemlaneError(
            'UNSUPPORTED',
            'This set has opened memory, which is shared only over the network, and memory that the network does not serve; put them in separate sets',
          );
        batches = key && packMembers(set);
      }
      id = addon.offerKey(
        server,
        secret,
        grant,
        key?.descriptors ?? [],
        anyUser,
        exposure,
        isQuiet,
        batches,
        isChannel,
      );
    } finally {
      handles.release();
    }

    const ticket: Ticket = {
      ...localIds(),
      service: this.#name,
      secret,
      seal,
      socketDir: this.#socketDir,
      ...(this.#remote && { listener: this.#remote.listener }),
    };
    const needsOwner = members !== undefined || (key?.needsOwner ?? true);
    const offer = new Offer(mapping, ticket, needsOwner, options, {
      count: () => addon.countImporters(server, id),
      countRemote: () => addon.countRemoteImporters(server, id),
      list: () => addon.listImporters(server, id),
      withdraw: () => addon.withdrawKey(server, id),
      announceOwnerGone: () => addon.announceOwnerGone(server, id),
      keepAlive: (keep) => addon.keepAlive(server, (this.#awaited += keep ? 1 : -1) > 0),
    });
    this.#offers.set(id, offer);
    this.#offersBySecret.set(ticketId(ticket), offer);
    this.retain();
    return offer;
  }

  #start(): KeyServer {
    const folder = this.#socketDir;
    const address = socketAddress(this.#name, folder);
    if (folder !== null) prepareFolder(folder);
    const server = this.own(
      addon.serveKeys(
        address,
        maxConnections,
        requestTimeout,
        (event) => this.#handleEvent(event),
        this.#spinTime,
      ),
    );
    if (folder !== null) {
      const file = new SocketFile(folder, address, () => addon.rebindKeys(server));
      this.#socketFile = file;
      this.defer(() => file.close());
    }
    return server;
  }

  #handleEvent(event: KeyEvent): void {
    const offer = this.#offers.get(event.offer);
    offer?.handleEvent(event);
    if (!offer || event.event !== 'drained') return;
    this.#offers.delete(event.offer);
    this.#offersBySecret.delete(ticketId(offer.ticket));
    void this.drop();
  }
}
