import { MemlaneError } from '@memlane/topology';
import { addon } from '../../base/addon.js';
import { checkInside, hex } from '../../domain/addresses.js';
import type { MemoryDomain } from '../../domain/memory-domain.js';
import { CudaMapping } from './cuda-mapping.js';
import { detectCuda, type CudaPointer } from './detect.js';
import type { Gpus } from './gpus.js';

/** A mapping of another library's GPU memory. */
export function registerCuda(
  domain: MemoryDomain,
  gpus: Gpus,
  address: bigint,
  byteLength: number,
  label?: string,
): CudaMapping {
  const first = detectCuda(gpus.devices, address);
  const end = address + BigInt(byteLength);
  const found = checkInside(first?.virtual ? extend(gpus, first, end) : first, address, byteLength);
  const { home, allocator, access, context, base } = found;
  if (!home || allocator === 'pinned') {
    throw new MemlaneError(
      'INVALID_PARAM',
      `${hex(address)} is host memory; register it with the shm domain`,
    );
  }
  if (!access) {
    const message = `The GPU has no access to its memory at ${hex(address)}; grant that with cuMemSetAccess`;
    throw new MemlaneError('ACCESS_DENIED', message);
  }
  const gpu =
    context === 0n ? gpus.primary(home) : gpus.inContext(addon.cudaDescribeContext(context));
  gpu.loadKernels();
  const baseBytes = found.byteLength;
  return new CudaMapping(domain, {
    gpu,
    home,
    allocator,
    address,
    byteLength,
    base,
    baseBytes,
    access,
    origin: 'registered',
    label,
  });
}

/**
 * Extends over the following allocations of the same reserved range, as in PyTorch's expandable
 * segments.
 */
function extend(gpus: Gpus, first: CudaPointer, end: bigint): CudaPointer {
  const reservation = addon.cudaDescribePointer(first.base)?.rangeStart;
  let { byteLength } = first;
  for (let next; (next = first.base + BigInt(byteLength)) < end;) {
    const more =
      addon.cudaDescribePointer(next)?.rangeStart === reservation && detectCuda(gpus.devices, next);
    if (!more) break;
    if (more.home !== first.home || more.access !== first.access) {
      const message = `The range spans VMM allocations that differ in device or access, from ${hex(next)}; wrap each alone`;
      throw new MemlaneError('UNSUPPORTED', message);
    }
    byteLength += more.byteLength;
  }
  return { ...first, byteLength };
}
