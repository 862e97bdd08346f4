import type { Batches, CudaVirtualInfo, Fd } from '@memlane/native';
import { MemlaneError } from '@memlane/topology';
import { addon } from '../../base/addon.js';
import type { Resource } from '../../base/resource.js';
import { Doorbell, mapDoorbellPage } from '../../gpu/doorbell.js';
import type { CudaMapping } from '../base/cuda-mapping.js';
import type { PackedKey } from '../../domain/contract.js';
import type { Access } from '../../domain/mapping.js';
import { chunksVersion, type Details } from './details.js';

interface Export {
  readonly details: Details;
  readonly fds: readonly Fd[];
  readonly batches?: Batches;
}

/** One VMM allocation. */
interface Chunk extends CudaVirtualInfo {
  readonly byteLength: number;
}

/**
 * Exporting an fd and closing it take most of a millisecond each, so a mapping's keys share one.
 */
const exports = new WeakMap<CudaMapping, Export>();
/** These hold no fd: even a single VMM allocation is exported as a chunk, on each request. */
const memberExports = new WeakMap<CudaMapping, Export>();
const setDoorbells = new WeakMap<Resource, Doorbell>();

export function packCudaKey(mapping: CudaMapping, access: Access): PackedKey {
  const exported = exports.get(mapping) ?? exportMapping(mapping, false);
  exports.set(mapping, exported);
  return pack(mapping, access, exported, mapping.doorbell);
}

export function packCudaMember(mapping: CudaMapping, access: Access, set: Resource): PackedKey {
  const exported =
    exports.get(mapping) ?? memberExports.get(mapping) ?? exportMapping(mapping, true);
  memberExports.set(mapping, exported);
  const doorbell = setDoorbells.get(set) ?? set.adopt(new Doorbell(mapDoorbellPage));
  setDoorbells.set(set, doorbell);
  // The set's doorbell cannot have the name of each member, so every holder maps a marker.
  mapping.mark();
  const details = { ...exported.details, memfdName: mapping.memfdName ?? '' };
  return pack(mapping, access, { ...exported, details }, doorbell);
}

function pack(
  mapping: CudaMapping,
  access: Access,
  exported: Export,
  doorbell: Doorbell,
): PackedKey {
  return {
    type: mapping.type,
    byteLength: mapping.byteLength,
    access,
    // Only an fd keeps memory alive by itself. And wrapped memory may be reused by its library.
    needsOwner: exported.details.method !== 'vmm' || mapping.origin === 'registered',
    details: { ...exported.details },
    descriptors: [doorbell.fd, ...exported.fds],
    ...(exported.batches && { batches: exported.batches }),
  };
}

function cannotShare(why: string): MemlaneError {
  return new MemlaneError(
    'UNSUPPORTED',
    `${why}; allocate "cuda" memory with memlane and copy into it`,
  );
}

function exportMapping(mapping: CudaMapping, asChunks: boolean): Export {
  const { allocator, base, baseBytes, gpu } = mapping;
  const location = { uuid: mapping.home.uuid, baseBytes, offset: mapping.start - Number(base) };
  const text = (handle: Uint8Array): string => Buffer.from(handle).toString('base64');

  if (mapping.origin === 'opened' || allocator === 'imported') {
    throw cannotShare("Another process's memory cannot be shared again");
  }
  if (allocator === 'legacy') {
    const handle = text(addon.cudaExportLegacy(gpu.context, base));
    const owner = { process: addon.processToken().toString(16), base: base.toString(16) };
    return { details: { method: 'legacy', ...location, handle, ...owner }, fds: [] };
  }
  if (allocator !== 'vmm') throw cannotShare(`The driver cannot share ${allocator} memory`);

  const chunks = describeChunks(mapping);
  const handleType = commonHandleType(chunks);
  if (asChunks || chunks.length > 1) {
    const sizes = BigUint64Array.from(chunks, ({ byteLength }) => BigInt(byteLength));
    return {
      details: { method: 'chunks', ...location, version: chunksVersion, handleType },
      fds: [],
      batches: mapping.own(
        addon.cudaRetainChunks(gpu.context, base, sizes, handleType === 'fabric'),
      ),
    };
  }
  if (handleType === 'fd') {
    const fd = mapping.own(addon.cudaExportFd(gpu.context, base));
    return { details: { method: 'vmm', ...location }, fds: [fd] };
  }
  const handle = text(addon.cudaExportFabric(gpu.context, base));
  return { details: { method: 'fabric', ...location, handle }, fds: [] };
}

function describeChunks({ base, baseBytes }: CudaMapping): Chunk[] {
  const chunks: Chunk[] = [];
  for (let address = base; address < base + BigInt(baseBytes);) {
    const byteLength = addon.cudaDescribePointer(address)?.mappingBytes;
    if (!byteLength) throw cannotShare('Its library has unmapped this memory');
    chunks.push({ ...addon.cudaDescribeVirtual(address), byteLength });
    address += BigInt(byteLength);
  }
  return chunks;
}

function commonHandleType(chunks: readonly Chunk[]): 'fd' | 'fabric' {
  if (chunks.some(({ onHost }) => onHost))
    throw cannotShare('VMM memory on a NUMA node cannot be shared');
  if (chunks.every(({ exportsDescriptor }) => exportsDescriptor)) return 'fd';
  if (chunks.every(({ exportsFabric }) => exportsFabric)) return 'fabric';
  throw cannotShare(
    'This VMM memory was made with no shareable handle type (PyTorch needs TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC=1)',
  );
}
