import { MemlaneError } from '@memlane/topology';
import { Mapping } from '../domain/mapping.js';
import type { MemoryDomain } from '../domain/memory-domain.js';
import type { ListedMember } from '../domain/network.js';
import type { RemoteKey } from './remote-key.js';

/** Memory on another machine. It has no local address, so its list elements hold offsets. */
export class RemoteMapping extends Mapping {
  readonly key: RemoteKey;
  /** Where it starts in what the key exposes. */
  readonly keyOffset: number;

  /** The mapping at offset 0 takes ownership of the key. The allocations of a tensor set hold it. */
  constructor(
    domain: MemoryDomain,
    key: RemoteKey,
    { type, byteLength, access }: ListedMember,
    keyOffset = 0,
  ) {
    super(domain, { type, byteLength, access, device: null, address: null, origin: 'opened' });
    this.key = key;
    this.keyOffset = keyOffset;
    if (keyOffset === 0) this.adopt(key);
    else this.hold(key);
  }

  override createArrayBuffer(): ArrayBuffer {
    const message = 'Memory across a network has no ArrayBuffer; copy it to a typed array';
    throw new MemlaneError('UNSUPPORTED', message);
  }
}
