import { MemlaneError } from '@memlane/topology';
import { Mapping } from '../domain/mapping.js';
import type { MemoryDomain } from '../domain/memory-domain.js';
import type { ListedMember } from '../domain/network.js';
import type { Link } from './link.js';

/** Memory on another machine. It has no local address, so its list elements hold offsets. */
export class RemoteMapping extends Mapping {
  readonly link: Link;
  /** Where it starts in what the link exposes. */
  readonly linkOffset: number;

  /** The mapping at offset 0 takes ownership of the link. The allocations of a tensor set hold it. */
  constructor(
    domain: MemoryDomain,
    link: Link,
    { type, byteLength, access }: ListedMember,
    linkOffset = 0,
  ) {
    super(domain, { type, byteLength, access, device: null, address: null, origin: 'opened' });
    this.link = link;
    this.linkOffset = linkOffset;
    if (linkOffset === 0) this.adopt(link);
    else this.hold(link);
  }

  override createArrayBuffer(): ArrayBuffer {
    const message = 'Memory across a network has no ArrayBuffer; copy it to a typed array';
    throw new MemlaneError('UNSUPPORTED', message);
  }
}
