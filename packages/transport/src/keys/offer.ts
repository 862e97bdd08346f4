import type { KeyEvent } from '@memlane/native';
import { Deferred } from '../base/promises.js';
import type { Access, Mapping } from '../domain/mapping.js';
import type { MemoryDomain } from '../domain/memory-domain.js';
import type { Ticket } from '../domain/network.js';
import { ChannelSocket } from './channel-socket.js';

/**
 * A process that has opened a key. Its ids are in the owner's namespaces; `pid` is 0 if it is
 * outside them.
 */
export interface Importer {
  readonly pid: number;
  readonly uid: number;
  /** Its IP address, if it came by the network. `pid` is then 0, and `uid` is -1. */
  readonly address?: string;
}

export interface OfferOptions {
  readonly access: Access;
  /** Lets processes of other users open it too. */
  readonly anyUser?: boolean | undefined;
  /** Where in the memory an IPC handle points. */
  readonly offset?: number | undefined;
  readonly onOpen?: ((importer: Importer) => void) | undefined;
  /** Called when an importer has unmapped the memory, or died. */
  readonly onClose?: ((importer: Importer) => void) | undefined;
  /** Makes it a channel's offer, which opens only on this machine. The callee owns the socket. */
  readonly onConnect?: ((socket: ChannelSocket) => void) | undefined;
  /** Makes it a tensor set's offer. The mapping is the manifest, and must hold these. */
  readonly members?: readonly Member[] | undefined;
  /** For memory that is relayed: the description of the tensor that its own key was made from. */
  readonly tensor?: unknown;
}

/** Memory, and the domain that shares it. */
export interface Member {
  readonly domain: MemoryDomain;
  readonly mapping: Mapping;
}

/** The native key service's operations on one offer. */
interface Entry {
  count(): number;
  countRemote(): number;
  list(): Required<Importer>[];
  withdraw(): void;
  announceOwnerGone(): void;
  keepAlive(keep: boolean): void;
}

const toImporter = ({ pid, uid, address }: Required<Importer>): Importer =>
  address ? { pid: 0, uid: -1, address } : { pid, uid };

/** The owner's side of one key. It is abandoned when the mapping's creator releases the mapping. */
export class Offer {
  readonly mapping: Mapping;
  readonly #ticket: Ticket;
  readonly #options: OfferOptions;
  readonly #entry: Entry;
  readonly #needsOwner: boolean;
  readonly #onDrained: (() => void)[] = [];
  #holdsMapping = true;
  #isWithdrawn = false;
  #isDrained = false;
  #drained: Deferred | undefined;

  /** @internal */
  constructor(
    mapping: Mapping,
    ticket: Ticket,
    needsOwner: boolean,
    options: OfferOptions,
    entry: Entry,
  ) {
    this.mapping = mapping;
    this.#ticket = ticket;
    this.#needsOwner = needsOwner;
    this.#options = options;
    this.#entry = entry;
    mapping.retain();
    this.onDrained(mapping.onRelease(() => this.abandon()));
  }

  get ticket(): Ticket {
    return this.#ticket;
  }

  /** The bytes that each importer maps. */
  get byteLength(): number {
    const { members = [this] } = this.#options;
    return members.reduce((sum, { mapping }) => sum + mapping.byteLength, 0);
  }

  /** The number of importers that have it open now. */
  get importers(): number {
    return this.#isDrained ? 0 : this.#entry.count();
  }

  get isWithdrawn(): boolean {
    return this.#isWithdrawn;
  }

  /** Its importers, if it grants that mapping, alone or in a tensor set. */
  importersOf(mapping: Mapping): Importer[] {
    const { members = [this] } = this.#options;
    if (this.#isDrained || !members.some((member) => member.mapping === mapping)) return [];
    return this.#entry.list().map(toImporter);
  }

  /** Stops it from being opened again. Existing importers keep their mappings. */
  withdraw(): void {
    if (this.#isDrained) return;
    this.#entry.withdraw();
    this.#isWithdrawn = true;
    this.#dropMappingIfUnneeded();
  }

  /** Withdraws it, and tells its importers that the owner has gone. */
  abandon(): void {
    if (this.#isDrained) return;
    this.withdraw();
    this.#entry.announceOwnerGone();
  }

  /** Resolves when it has been withdrawn and has no importer. Keeps the process running. */
  async drained(): Promise<void> {
    if (this.#isDrained) return;
    if (!this.#drained) this.#entry.keepAlive(true);
    await (this.#drained ??= new Deferred()).promise;
  }

  /** Calls `listener` when it has been withdrawn and has no importer. */
  onDrained(listener: () => void): void {
    this.#onDrained.push(listener);
  }

  /** @internal */
  handleEvent(event: KeyEvent): void {
    if (event.event === 'drained') {
      this.#isDrained = true;
      for (const listener of this.#onDrained) listener();
      this.#dropMapping();
      if (this.#drained) this.#entry.keepAlive(false);
      this.#drained?.resolve();
    } else if (event.connection) {
      this.#options.onConnect?.(ChannelSocket.accepted(event.connection));
    } else {
      if (this.#isWithdrawn) this.#dropMappingIfUnneeded();
      const callback = event.event === 'open' ? this.#options.onOpen : this.#options.onClose;
      callback?.(toImporter(event));
    }
  }

  /** Importers on other machines always need the owner's mapping. */
  #dropMappingIfUnneeded(): void {
    if ((this.#needsOwner ? this.#entry.count() : this.#entry.countRemote()) === 0)
      this.#dropMapping();
  }

  #dropMapping(): void {
    if (this.#holdsMapping) void this.mapping.drop();
    this.#holdsMapping = false;
  }
}
