import type { CudaMemory } from '@memlane/native';
import { MemlaneError, type SysDevice } from '@memlane/topology';
import { addon, nativeCode } from '../../base/addon.js';
import { whileUsing } from '../../base/resource.js';
import { CudaMapping, type CudaAttributes } from '../base/cuda-mapping.js';
import { checkPeerAccess } from '../base/devices.js';
import { Doorbell, mapDoorbellPage } from '../../gpu/doorbell.js';
import type { Gpu } from '../base/gpu.js';
import type { Gpus } from '../base/gpus.js';
import type { PackedKey } from '../../domain/contract.js';
import type { MemoryDomain } from '../../domain/memory-domain.js';
import { ownerGoneError } from '../../keys/messages.js';
import { importChunks } from './chunks.js';
import { checkDetails, type Details } from './details.js';

export async function unpackCudaKey(
  domain: MemoryDomain,
  gpus: Gpus,
  key: PackedKey,
  sysDevice?: SysDevice,
): Promise<CudaMapping> {
  const details = checkDetails(key);
  const home = gpus.devices.find(({ uuid }) => uuid === details.uuid);
  if (!home) {
    const message = `This key's memory is on ${details.uuid}, which this process cannot see; add that to CUDA_VISIBLE_DEVICES`;
    throw new MemlaneError('UNREACHABLE', message);
  }
  const device = sysDevice === undefined ? home : gpus.deviceOf(sysDevice);
  checkPeerAccess(device, home);

  const { byteLength, access } = key;
  const create = (
    location: Pick<CudaAttributes, 'gpu' | 'allocator' | 'base'>,
    memory?: CudaMemory,
  ): CudaMapping => {
    const address = location.base + BigInt(details.offset);
    const { baseBytes } = details;
    const mapping = new CudaMapping(domain, {
      ...location,
      home,
      address,
      byteLength,
      baseBytes,
      access,
      origin: 'opened',
      gpus: location.allocator === 'vmm' ? gpus : undefined,
    });
    mapping.mark(details.memfdName);
    if (memory) mapping.own(memory);
    mapping.releaseOnError(
      () => (mapping.doorbell = new Doorbell(mapDoorbellPage, key.descriptors[0])),
    );
    return mapping;
  };

  // The driver refuses to open a process's own legacy handle, so use the allocation directly.
  if (details.method === 'legacy' && details.process === addon.processToken().toString(16)) {
    const base = BigInt(`0x${details.base}`);
    const context = addon.cudaDescribePointer(base)?.context;
    if (!context) throw ownerGoneError();
    const gpu = gpus.inContext(addon.cudaDescribeContext(context));
    gpu.loadKernels();
    return create({ gpu, allocator: 'legacy', base }, addon.cudaFindClassic(base));
  }

  const gpu = await gpus.primaryAsync(device);
  return whileUsing([gpu], async () => {
    await gpu.loadKernelsAsync();
    const memory = await importMemory(gpu, details, key);
    const allocator = details.method === 'legacy' ? 'imported' : 'vmm';
    return create({ gpu, allocator, base: memory.address }, memory);
  });
}

function importMemory({ context }: Gpu, details: Details, key: PackedKey): Promise<CudaMemory> {
  if (details.method === 'chunks') return importChunks(context, details, key);
  const writable = key.access === 'read-write';
  if (details.method === 'vmm') {
    return addon.cudaImportFdAsync(context, key.descriptors[1], details.baseBytes, writable);
  }
  const handle = Buffer.from(details.handle, 'base64');
  return details.method === 'fabric'
    ? addon.cudaImportFabricAsync(context, handle, details.baseBytes, writable)
    : addon.cudaImportLegacyAsync(context, handle).catch((error: unknown) => {
        throw isOwnHandle(details, error) ? secondCopyError(error) : error;
      });
}

/** The driver answers `INVALID_CONTEXT` to a legacy handle of this process. */
function isOwnHandle(details: Details & { method: 'legacy' }, error: unknown): boolean {
  if (nativeCode(error) !== 'CUDA_ERROR_INVALID_CONTEXT') return false;
  return addon.cudaDescribePointer(BigInt(`0x${details.base}`))?.legacyIpcCapable ?? false;
}

/**
 * The address is valid here, but using it is not safe: this addon cannot hold another addon's
 * allocation, which is freed when the owner's worker thread exits.
 */
function secondCopyError(cause: unknown): MemlaneError {
  const message =
    "This key's owner is a second copy of memlane in this process, and CUDA cannot open a process's own legacy handle; " +
    'install only one copy ("npm ls memlane" lists them), or allocate with method "vmm"';
  return new MemlaneError('UNSUPPORTED', message, { cause });
}
