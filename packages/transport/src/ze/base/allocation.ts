import { randomBytes } from 'node:crypto';
import type { Fd, ZeKind } from '@memlane/native';
import { RangeIndex } from '../../base/range-index.js';
import { Resource } from '../../base/resource.js';
import type { MappingAttributes } from '../../domain/mapping.js';
import { addMarkerSoon, createMemfdName } from '../../domain/memfd-name.js';
import type { ZeDevice } from './devices.js';
import { CounterLock } from './counter-lock.js';

export const zeTypes = ['ze-device', 'ze-host', 'ze-managed'] as const;
export type ZeType = (typeof zeTypes)[number];

export const typeOfKind: Readonly<Record<ZeKind, ZeType>> = {
  device: 'ze-device',
  host: 'ze-host',
  shared: 'ze-managed',
};

export interface AllocationAttributes {
  readonly type: ZeType;
  /** The GPU that it is on. For host memory, any GPU of the driver that allocated it. */
  readonly home: ZeDevice;
  readonly base: bigint;
  readonly byteLength: number;
  readonly origin: MappingAttributes['origin'];
  /** For `memlane ps`: its label, and its size without padding. */
  readonly listing?: { readonly label: string | undefined; readonly byteLength: number };
}

/** What an opened allocation gets from its owner, and the device that it was opened for. */
export interface Opening {
  readonly id: string;
  readonly counterLockFd: Fd;
  readonly device: ZeDevice;
}

/** This thread's live allocations. */
const live = new RangeIndex<Allocation>();
/** Those that have an id. One may be open for several devices. */
const byId = new Map<string, Set<Allocation>>();

/** One driver allocation, or one opened IPC handle. All mappings of the same bytes share it. */
export class Allocation extends Resource implements AllocationAttributes {
  readonly type: ZeType;
  readonly home: ZeDevice;
  readonly base: bigint;
  readonly byteLength: number;
  readonly origin: AllocationAttributes['origin'];
  /** The device that it was allocated or opened for. */
  readonly device: ZeDevice;
  readonly #memfdName: string | undefined;
  #id: string | undefined;
  #counterLock: CounterLock | undefined;

  constructor(attributes: AllocationAttributes, opening?: Opening) {
    super('memory');
    this.type = attributes.type;
    this.home = attributes.home;
    this.base = attributes.base;
    this.byteLength = attributes.byteLength;
    this.origin = attributes.origin;
    this.device = opening?.device ?? attributes.home;
    const { type, listing } = attributes;
    const device = type === 'ze-host' ? null : this.home.sysDevice;
    this.#memfdName = listing && createMemfdName({ ...listing, type, device }, listing.label);
    if (this.#memfdName && this.origin === 'allocated')
      addMarkerSoon(this, this.#memfdName, () => this.#counterLock !== undefined);
    if (opening)
      this.#counterLock = this.adopt(new CounterLock(attributes.base, opening.counterLockFd));
    this.defer(live.add(this.base, this.byteLength, this));
    if (opening) this.#setId(opening.id);
  }

  static containing(address: bigint): Allocation | undefined {
    return live.find(address, ({ isAlive }) => isAlive);
  }

  /** The allocation with that id, if this thread owns it or has opened it for that device. */
  static withId(id: string, device: ZeDevice): Allocation | undefined {
    return [...(byId.get(id) ?? [])].find(
      (one) => one.isAlive && (one.origin !== 'opened' || one.device.ordinal === device.ordinal),
    );
  }

  /** Identifies it across processes. */
  get id(): string {
    return this.#id ?? this.#setId(randomBytes(16).toString('hex'));
  }

  /** Created when the memory is first shared, added to or waited on. */
  get counterLock(): CounterLock {
    return (this.#counterLock ??= this.adopt(new CounterLock(this.base, this.#memfdName)));
  }

  #setId(id: string): string {
    const sharers = byId.get(id) ?? new Set();
    byId.set(id, sharers.add(this));
    this.defer(() => sharers.delete(this) && sharers.size === 0 && byId.delete(id));
    return (this.#id = id);
  }
}
