import type { Fd } from '@memlane/native';
import { MemlaneError, type SysDevice } from '@memlane/topology';
import { addon } from '../base/addon.js';
import { checkInside } from '../domain/addresses.js';
import { checkDefaultMethod } from '../domain/checked-ops.js';
import type { AllocateOptions, PointerInfo } from '../domain/contract.js';
import { Mapping } from '../domain/mapping.js';
import { createMemfdName } from '../domain/memfd-name.js';
import type { MemoryDomain } from '../domain/memory-domain.js';
import type { Allocator } from '../domain/ops.js';
import {
  availableHostBytes,
  checkHostHasRoom,
  pagesAround,
  trackPendingBytes,
} from './host-memory.js';
import { ShmMapping } from './shm-mapping.js';

export const hostTypes = ['host'] as const;

/** An asynchronous allocation can be cancelled between steps of this size, which take about 10 ms. */
const commitStepBytes = 64 << 20;

export const hostAllocator = (domain: MemoryDomain): Allocator => ({
  types: hostTypes,
  detect,
  freeBytes: availableHostBytes,

  allocate(byteLength, options = {}) {
    checkAllocation(byteLength, options);
    const fd = addon.createSharedMemory(byteLength, nameOf(byteLength, options));
    return mapAllocation(domain, fd, byteLength);
  },

  async allocateAsync(byteLength, options = {}) {
    checkAllocation(byteLength, options);
    const fd = addon.reserveSharedMemory(byteLength, nameOf(byteLength, options));
    let left = byteLength;
    trackPendingBytes(left);
    try {
      while (left > 0) {
        const step = Math.min(left, commitStepBytes);
        await addon.commitSharedMemoryAsync(fd, byteLength - left, step);
        left -= step;
        trackPendingBytes(-step);
        options.signal?.throwIfAborted();
        domain.checkNotReleased();
      }
    } catch (error) {
      trackPendingBytes(-left);
      await addon.release(fd);
      throw error;
    }
    return mapAllocation(domain, fd, byteLength);
  },

  register(address, byteLength) {
    const { allocator } = checkInside(detect(address), address, byteLength);
    // Reading /proc/self/maps takes longer with each allocation, and memlane's own are writable.
    const access = allocator === 'shm' || pagesAround(address)?.writable ? 'read-write' : 'read';
    const location = { type: 'host', device: null, address };
    return new Mapping(domain, { ...location, byteLength, access, origin: 'registered' });
  },
});

const nameOf = (byteLength: number, { label }: AllocateOptions): string =>
  createMemfdName({ type: 'host', device: null, byteLength }, label);

function checkAllocation(byteLength: number, options: AllocateOptions): void {
  checkNoDevice(options.device);
  checkDefaultMethod('Host', options);
  checkHostHasRoom(byteLength);
}

/** Takes ownership of `fd`, even if it throws. */
function mapAllocation(domain: MemoryDomain, fd: Fd, byteLength: number): Mapping {
  try {
    return new ShmMapping(domain, fd, { byteLength, access: 'read-write', origin: 'allocated' });
  } catch (error) {
    void addon.release(fd);
    throw error;
  }
}

function detect(address: bigint): PointerInfo | undefined {
  const own = Mapping.allocatedAt(address);
  const host = { type: 'host', device: null, cpuAccessible: true };
  if (own instanceof ShmMapping) {
    return { ...host, allocator: 'shm', base: BigInt(own.start), byteLength: own.byteLength };
  }
  const pages = pagesAround(address);
  if (!pages?.readable) return undefined;
  const { start, end } = pages;
  return { ...host, allocator: 'system', base: start, byteLength: Number(end - start) };
}

export function checkNoDevice(device: SysDevice | undefined): void {
  if (device === undefined) return;
  throw new MemlaneError('INVALID_PARAM', 'Host memory is on no device; leave device out');
}
