import type { CudaMemory } from '@memlane/native';
import { formatSize, MemlaneError } from '@memlane/topology';
import { addon, nativeCode, retryOnce } from '../../base/addon.js';
import { releaseOnRejection } from '../../base/resource.js';
import { roundUp } from '../../base/segments.js';
import { CudaMapping } from '../base/cuda-mapping.js';
import { detectCuda } from '../base/detect.js';
import type { CudaDevice } from '../base/devices.js';
import type { Gpu } from '../base/gpu.js';
import type { Gpus } from '../base/gpus.js';
import { registerCuda } from '../base/register.js';
import { checkDefaultMethod } from '../../domain/checked-ops.js';
import type { AllocateOptions, AllocationMethod } from '../../domain/contract.js';
import type { MemoryDomain } from '../../domain/memory-domain.js';
import type { Allocator } from '../../domain/ops.js';

export const cudaTypes = ['cuda', 'cuda-managed'] as const;

/**
 * The driver packs smaller allocations into one such block, all of which a legacy IPC handle
 * exposes.
 */
const legacyBlockBytes = 2 << 20;

export const cudaAllocator = (domain: MemoryDomain, gpus: Gpus): Allocator => ({
  types: cudaTypes,
  allocate(byteLength, options = {}) {
    checkMethod(options);
    return zero(allocateCuda(domain, gpus.choose(options.device), byteLength, options));
  },
  async allocateAsync(byteLength, options = {}) {
    checkMethod(options);
    const gpu = await gpus.chooseAsync(options.device);
    await gpu.loadKernelsAsync();
    options.signal?.throwIfAborted();
    return zeroAsync(allocateCuda(domain, gpu, byteLength, options));
  },
  detect: (address) => detectCuda(gpus.devices, address),
  register: (...args) => registerCuda(domain, gpus, ...args),
  freeBytes(device) {
    domain.checkNotReleased();
    return addon.cudaFreeBytes(gpus.choose(device ?? undefined).context);
  },
});

function checkMethod(options: AllocateOptions): void {
  if (options.type === 'cuda-managed') checkDefaultMethod('Managed', options);
}

/** The bytes are not zeroed. */
function allocateCuda(
  domain: MemoryDomain,
  gpu: Gpu,
  byteLength: number,
  options: AllocateOptions,
): CudaMapping {
  const isManaged = options.type === 'cuda-managed';
  const method = isManaged ? 'managed' : methodFor(gpu.device, options.method);
  gpu.loadKernels();
  const { memory, baseBytes } = allocateFromDriver(gpu, byteLength, method);
  const { address } = memory;
  const mapping = new CudaMapping(domain, {
    gpu,
    home: gpu.device,
    allocator: method === 'fabric' ? 'vmm' : method,
    address,
    byteLength,
    base: address,
    baseBytes,
    access: 'read-write',
    origin: 'allocated',
    label: options.label,
  });
  mapping.own(memory);
  return mapping;
}

/** Zeroes the padding too, because an importer maps it. On failure, releases the mapping. */
function zero(mapping: CudaMapping): CudaMapping {
  const { gpu, base, baseBytes } = mapping;
  mapping.releaseOnError(() => {
    const { stream } = gpu.queues.small;
    addon.cudaZero(gpu.context, stream, base, baseBytes);
    retryOnce(() => addon.cudaSynchronize(gpu.context, stream));
  });
  return mapping;
}

function zeroAsync(mapping: CudaMapping): Promise<CudaMapping> {
  const { gpu, base, baseBytes } = mapping;
  return releaseOnRejection(mapping, () =>
    gpu.tracker.run(gpu.queues.device.stream, (stream) =>
      addon.cudaZero(gpu.context, stream, base, baseBytes),
    ),
  );
}

/** The default falls back to legacy memory. A method that the caller named does not. */
function methodFor(
  { features, sysDevice }: CudaDevice,
  named?: AllocationMethod,
): AllocationMethod {
  const method = named ?? (features.fdExport ? 'vmm' : 'legacy');
  if ({ legacy: true, vmm: features.fdExport, fabric: features.vmm }[method]) return method;
  const lack = features.vmm
    ? 'cannot export VMM memory as an fd'
    : 'has no virtual memory management';
  const message = `${String(sysDevice)} ${lack}, which method "${method}" needs; leave method out, or use "legacy"`;
  throw new MemlaneError('UNSUPPORTED', message);
}

function allocateFromDriver(
  { context, device }: Gpu,
  byteLength: number,
  method: AllocationMethod | 'managed',
): { memory: CudaMemory; baseBytes: number } {
  const noMemory = (cause?: unknown): MemlaneError =>
    new MemlaneError(
      'NO_MEMORY',
      `${formatSize(byteLength)} was asked of ${String(device.sysDevice)}, which has ` +
        `${formatSize(addon.cudaFreeBytes(context))} free; release some, or ask for less`,
      { cause },
    );
  // The driver would overcommit managed memory, and then stall while it is zeroed.
  if (byteLength > (method === 'managed' ? addon.cudaFreeBytes(context) : device.totalBytes))
    throw noMemory();

  try {
    if (method === 'managed' || method === 'legacy') {
      const baseBytes = method === 'managed' ? byteLength : roundUp(byteLength, legacyBlockBytes);
      return {
        memory: addon.cudaAllocateClassic(context, baseBytes, method === 'managed'),
        baseBytes,
      };
    }
    const exports = method === 'fabric' ? 'fabric' : 'descriptor';
    const baseBytes = roundUp(byteLength, addon.cudaGranularity(device.ordinal, exports));
    return { memory: addon.cudaAllocateVirtual(context, baseBytes, exports), baseBytes };
  } catch (error) {
    const { code, cause } = error as MemlaneError;
    if (code === 'NO_MEMORY') throw noMemory(cause);
    // The device attribute reports fabric support even where this fails, so only an attempt tells.
    if (
      method === 'fabric' &&
      (code === 'UNSUPPORTED' || nativeCode(error) === 'CUDA_ERROR_INVALID_VALUE')
    ) {
      const message = `The driver refuses fabric memory (${String(nativeCode(error))}), which needs CUDA 12.4 and an IMEX channel; set one up, or use method "vmm"`;
      throw new MemlaneError('UNSUPPORTED', message, { cause });
    }
    throw error;
  }
}
