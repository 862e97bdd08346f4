import { MemlaneError, type MemoryType } from '@memlane/topology';
import { Mapping } from '../domain/mapping.js';
import type { MemoryDomain } from '../domain/memory-domain.js';
import type { Sharing } from '../domain/ops.js';
import { isSize, malformedGrant } from '../keys/messages.js';
import { checkNoDevice } from './allocator.js';
import { ShmMapping } from './shm-mapping.js';

/** Shares host memory by passing its `memfd`. */
export const hostSharing = (domain: MemoryDomain, types: readonly MemoryType[]): Sharing => ({
  types,

  packKey(mapping, access) {
    if (!(mapping instanceof ShmMapping) || !mapping.fd) throw cannotShare();
    const { type, byteLength, fd } = mapping;
    return { type, byteLength, access, needsOwner: false, details: {}, descriptors: [fd] };
  },

  unpackKey({ descriptors: fds, byteLength, access, details: { offset = 0 } }, device) {
    checkNoDevice(device);
    if (fds.length !== 1) throw malformedGrant('has no file descriptor of host memory');
    if (!isSize(offset)) throw malformedGrant('has no valid offset in the host memory');
    const mapping = new ShmMapping(
      domain,
      fds[0],
      { byteLength, access, origin: 'opened' },
      offset,
    );
    return Promise.resolve(mapping);
  },
});

export function hostAllocationAt(address: bigint): Mapping {
  const mapping = Mapping.allocatedAt(address);
  if (mapping instanceof ShmMapping) return mapping;
  throw cannotShare();
}

function cannotShare(): MemlaneError {
  const message =
    'Only host memory that memlane allocated can be shared; allocate "host" memory and copy into it';
  return new MemlaneError('UNSUPPORTED', message);
}
