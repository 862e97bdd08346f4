// Chooses the GPU that executes a transfer, and gives it access to other GPUs' memory.
import { MemlaneError } from '@memlane/topology';
import { addon } from '../../base/addon.js';
import type { Mapping } from '../../domain/mapping.js';
import { CudaMapping } from './cuda-mapping.js';
import { checkPeerAccess } from './devices.js';
import type { Gpu } from './gpu.js';
import { isPinned } from './pins.js';

/** This process cannot give another GPU access to such memory. */
const isBoundToItsGpu = ({ allocator }: CudaMapping): boolean =>
  allocator === 'imported' || allocator === 'pool';

const rank = (mapping: CudaMapping): number =>
  isBoundToItsGpu(mapping) ? 2 : mapping.origin === 'opened' ? 0 : 1;

/** Of two mappings, the one whose GPU should execute the transfer. Prefers this process's own. */
export function preferredExecutor(
  first: CudaMapping | undefined,
  second: Mapping | undefined,
): CudaMapping | undefined {
  if (!(second instanceof CudaMapping)) return first;
  return first && rank(first) >= rank(second) ? first : second;
}

export const executorOf = (
  mappings: readonly Mapping[],
  first?: CudaMapping,
): CudaMapping | undefined => mappings.reduce(preferredExecutor, first);

export function gpuOf(executor: CudaMapping | undefined): Gpu {
  if (executor) return executor.gpu;
  throw new MemlaneError('UNSUPPORTED', 'Neither side is in GPU memory; use the shm domain');
}

export const executingGpu = (mappings: readonly Mapping[]): Gpu => gpuOf(executorOf(mappings));

/**
 * Whether `gpu`'s kernels can use all the mappings. If not, it throws `UNREACHABLE`, before any copy,
 * if no GPU can copy between the two mappings of one of the `pairs`.
 */
export function reachesAll(
  gpu: Gpu,
  mappings: readonly Mapping[],
  pairs?: () => Iterable<readonly Mapping[]>,
): boolean {
  let isUnreachable = false;
  let reaches = true;
  for (const mapping of mappings) {
    try {
      if (!enableAccess(gpu, mapping)) reaches = false;
    } catch (error) {
      if (!(error instanceof MemlaneError) || error.code !== 'UNREACHABLE') throw error;
      isUnreachable = true;
    }
  }
  if (!isUnreachable) return reaches;
  for (const ends of pairs?.() ?? []) {
    const executor = executorOf(ends);
    if (executor) for (const mapping of ends) enableAccess(executor.gpu, mapping);
  }
  return false;
}

/**
 * Gives `gpu` access to the mapping, and returns whether its kernels can use it. If not, a memcpy
 * still can. Throws `UNREACHABLE` if there is no peer access between the two GPUs.
 */
export function enableAccess(gpu: Gpu, mapping: Mapping): boolean {
  if (!(mapping instanceof CudaMapping)) return isPinned(mapping);
  const { ordinal } = gpu.device;
  if (mapping.gpu.device.ordinal === ordinal || mapping.peers.has(gpu)) return true;
  if (mapping.allocator === 'managed') return true;
  checkPeerAccess(gpu.device, mapping.home);
  if (isBoundToItsGpu(mapping)) return false;

  if (mapping.allocator === 'vmm') {
    addon.cudaSetAccess(mapping.base, mapping.baseBytes, ordinal, mapping.access === 'read-write');
  } else if (mapping.home.ordinal !== ordinal) {
    if (mapping.gpu.device.ordinal !== mapping.home.ordinal) return false;
    addon.cudaEnablePeerAccess(gpu.context, mapping.gpu.context);
  }
  mapping.peers.add(gpu);
  return true;
}
