import { checkInside } from '../../domain/addresses.js';
import type { MemoryDomain } from '../../domain/memory-domain.js';
import { Allocation } from './allocation.js';
import { detectZe } from './detect.js';
import type { ZeGpus } from './gpus.js';
import { ZeMapping } from './ze-mapping.js';

/** A mapping of another library's Level Zero memory. */
export function registerZe(
  domain: MemoryDomain,
  gpus: ZeGpus,
  address: bigint,
  byteLength: number,
  label?: string,
): ZeMapping {
  const found = checkInside(detectZe(gpus, address), address, byteLength);
  const gpu = gpus.on(found.known?.device ?? found.home);
  // Mappings of the same bytes must share one counter lock, and so one `Allocation`.
  const allocation =
    found.known ??
    new Allocation({
      ...found,
      origin: 'registered',
      listing: { label, byteLength: found.byteLength },
    });
  const attributes = { address, byteLength, access: 'read-write', origin: 'registered' } as const;
  const mapping = new ZeMapping(domain, { ...attributes, allocation, gpu });
  allocation.release();
  return mapping;
}
