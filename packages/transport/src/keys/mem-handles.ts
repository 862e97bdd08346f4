import { types } from 'node:util';
import { checkUint64, invalidValue, MemlaneError, type SysDevice } from '@memlane/topology';
import { releaseAll, Resource } from '../base/resource.js';
import { hex } from '../domain/addresses.js';
import type { Mapping } from '../domain/mapping.js';
import type { MemoryDomain } from '../domain/memory-domain.js';
import type { Ticket } from '../domain/network.js';
import type { IpcHandles } from '../domain/ops.js';
import { KeyService } from './key-service.js';
import { Lease, type LeaseConfig } from './lease.js';
import { decodeTicket, encodeTicket, ticketId } from './ticket.js';

/** The size of every IPC handle. */
const memHandleBytes = 128;

/** `MLH` and the format's version. */
const prefix = Buffer.from([0x4d, 0x4c, 0x48, 1]);

interface Opening {
  readonly name: string;
  readonly address: bigint;
  readonly mapping: Mapping;
  count: number;
}

/** The four calls of oneAPI's IPC extension, implemented with a domain's keys. */
export class MemHandles extends Resource implements IpcHandles {
  readonly #domain: MemoryDomain;
  readonly #allocationAt: (address: bigint) => Mapping;
  readonly #config: LeaseConfig;
  readonly #service: KeyService;
  /** By handle and device. */
  readonly #openings = new Map<string, Opening>();
  /** Two handles to the same memory may be open at one address. */
  readonly #openingsAt = new Map<bigint, Set<Opening>>();
  /** Registrations that exist only to back a handle, by its ticket's id. */
  readonly #borrowed = new Map<string, Mapping>();

  /** @param allocationAt Returns one of this thread's allocations, or else a new registration. */
  constructor(
    domain: MemoryDomain,
    config: LeaseConfig,
    allocationAt: (address: bigint) => Mapping,
  ) {
    super('memory domain');
    this.#domain = domain;
    this.#allocationAt = allocationAt;
    this.#config = config;
    this.#service = new KeyService(config.socketDir);
    this.onRelease(() => {
      this.#service.release();
      const opened = [...this.#openings.values()].map(({ mapping }) => mapping);
      const mappings = [...opened, ...this.#borrowed.values()];
      this.#openings.clear();
      this.#openingsAt.clear();
      const released = releaseAll(mappings);
      this.defer(() => released);
    });
  }

  get(address: bigint): Uint8Array {
    this.checkNotReleased();
    const mapping = this.#allocationAt(checkUint64('address', address));
    const isBorrowed = mapping.origin === 'registered';
    const offset = Number(address - (mapping.address ?? 0n));
    const offer = (): Ticket =>
      this.#service.offer(this.#domain, mapping, { access: mapping.access, offset }).ticket;
    const ticket = isBorrowed ? mapping.releaseOnError(offer) : offer();
    if (isBorrowed) {
      this.#borrowed.set(ticketId(ticket), mapping);
      mapping.onRelease(() => this.#borrowed.delete(ticketId(ticket)));
    }

    const handle = new Uint8Array(memHandleBytes);
    handle.set(prefix);
    handle.set(encodeTicket(ticket), prefix.length);
    return handle;
  }

  put(handle: Uint8Array): void {
    this.checkNotReleased();
    const ticket = decodeHandle(handle);
    if (!this.#service.made(ticket)) {
      const message = `This handle is not from this ${this.#domain.name} domain; put it in the domain that made it`;
      throw new MemlaneError('INVALID_PARAM', message);
    }
    this.#service.find(ticket)?.withdraw();
    this.#borrowed.get(ticketId(ticket))?.release();
  }

  async open(handle: Uint8Array, device?: SysDevice): Promise<bigint> {
    this.checkNotReleased();
    const ticket = decodeHandle(handle);
    // Ask the owner even for a handle that is already open, since it may have put the handle since.
    const lease = new Lease(ticket, this.#config);
    const { domain, offset } = await lease.granted;
    if (domain !== this.#domain.name) {
      lease.release();
      throw new MemlaneError(
        'INVALID_PARAM',
        `This handle belongs to the ${domain} domain; open it there`,
      );
    }

    const name = `${ticketId(ticket)} ${String(device?.id)}`;
    const fresh = this.#openings.has(name) ? undefined : await lease.open(this.#domain, device);
    const opening = this.#openings.get(name);
    if (fresh && !opening && !this.isReleased) {
      const address = (fresh.address ?? 0n) + BigInt(offset);
      const added = { name, address, mapping: fresh, count: 1 };
      this.#openings.set(name, added);
      this.#openingsAt.set(address, (this.#openingsAt.get(address) ?? new Set()).add(added));
      return address;
    }
    (fresh ?? lease).release();
    if (!opening) throw this.releasedError();
    opening.count++;
    return opening.address;
  }

  close(address: bigint): void {
    this.checkNotReleased();
    checkUint64('address', address);
    const openings = this.#openingsAt.get(address);
    const [opening] = openings ?? [];
    if (!openings) {
      const message = `${hex(address)} is not open; pass what ipc.open returned, once for each open`;
      throw new MemlaneError('INVALID_PARAM', message);
    }
    if (--opening.count > 0) return;
    this.#openings.delete(opening.name);
    openings.delete(opening);
    if (openings.size === 0) this.#openingsAt.delete(address);
    opening.mapping.release();
  }
}

function decodeHandle(handle: Uint8Array): Ticket {
  if (!types.isUint8Array(handle)) throw invalidValue('handle', 'a Uint8Array', handle);
  if (handle.length !== memHandleBytes) {
    const message = `An IPC handle has ${memHandleBytes} bytes, not ${handle.length}; pass all that ipc.get returned`;
    throw new MemlaneError('INVALID_PARAM', message);
  }
  const hasPrefix = prefix.equals(handle.subarray(0, prefix.length));
  const ticket = hasPrefix ? decodeTicket(handle.subarray(prefix.length)) : undefined;
  if (ticket) return ticket;
  throw new MemlaneError(
    'INVALID_KEY',
    'These bytes are not an IPC handle from this version of memlane; pass what ipc.get returned',
  );
}
