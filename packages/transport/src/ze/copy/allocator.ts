import type { ZeKind, ZeMemory } from '@memlane/native';
import { formatSize, MemlaneError } from '@memlane/topology';
import { addon, nativeCode } from '../../base/addon.js';
import { releaseOnRejection } from '../../base/resource.js';
import { roundUp } from '../../base/segments.js';
import { checkDefaultMethod, type AllocatorDeclaration } from '../../domain/checked-ops.js';
import type { AllocateOptions } from '../../domain/contract.js';
import type { MemoryDomain } from '../../domain/memory-domain.js';
import { checkHostHasRoom } from '../../shm/host-memory.js';
import { Allocation, zeTypes, type ZeType } from '../base/allocation.js';
import { detectZe } from '../base/detect.js';
import type { ZeDevice } from '../base/devices.js';
import type { ZeGpu } from '../base/gpu.js';
import type { ZeGpus } from '../base/gpus.js';
import { registerZe } from '../base/register.js';
import { ZeMapping } from '../base/ze-mapping.js';

const kindOfType: Readonly<Record<ZeType, ZeKind>> = {
  'ze-device': 'device',
  'ze-host': 'host',
  'ze-managed': 'shared',
};

/** The driver allocates whole pages of this size, and an importer maps all of them. */
const pageBytes = 64 << 10;

export const zeAllocator = (domain: MemoryDomain, gpus: ZeGpus): AllocatorDeclaration => ({
  types: zeTypes,
  allocate(byteLength, options = {}) {
    const gpu = gpus.on(checkAllocation(gpus, byteLength, options));
    const { mapping, address, baseBytes } = allocateZe(domain, gpu, byteLength, options);
    mapping.releaseOnError(() => addon.zeZero(gpu.controlQueue, address, baseBytes));
    return mapping;
  },
  async allocateAsync(byteLength, options = {}) {
    const gpu = await gpus.onAsync(checkAllocation(gpus, byteLength, options));
    options.signal?.throwIfAborted();
    const { mapping, address, baseBytes } = allocateZe(domain, gpu, byteLength, options);
    return releaseOnRejection(mapping, () =>
      addon.zeZeroAsync(gpu.controlQueue, address, baseBytes),
    );
  },
  detect(address) {
    domain.checkNotReleased();
    return detectZe(gpus, address);
  },
  register: (...args) => registerZe(domain, gpus, ...args),
});

/** Returns the device to allocate on. */
function checkAllocation(gpus: ZeGpus, byteLength: number, options: AllocateOptions): ZeDevice {
  checkDefaultMethod('Level Zero', options);
  const home = gpus.deviceOf(options.device);
  if (options.type !== 'ze-device') checkHostHasRoom(byteLength);
  return home;
}

/** The caller zeroes `baseBytes` at `address`, which includes the padding. */
function allocateZe(
  domain: MemoryDomain,
  gpu: ZeGpu,
  byteLength: number,
  options: AllocateOptions,
): { mapping: ZeMapping; address: bigint; baseBytes: number } {
  const type = options.type as ZeType;
  const home = gpu.device;
  const baseBytes = Math.min(roundUp(byteLength, pageBytes), Number.MAX_SAFE_INTEGER);
  const memory = allocateFromDriver(gpu, type, baseBytes);
  const { address } = memory;
  const origin = 'allocated';
  const allocation = new Allocation({
    type,
    home,
    base: address,
    byteLength: baseBytes,
    origin,
    listing: { label: options.label, byteLength },
  });
  allocation.own(memory);
  const attributes = { address, byteLength, access: 'read-write', origin } as const;
  const mapping = new ZeMapping(domain, { ...attributes, allocation, gpu });
  allocation.release();
  return { mapping, address, baseBytes };
}

function allocateFromDriver(
  { context, device }: ZeGpu,
  type: ZeType,
  byteLength: number,
): ZeMemory {
  try {
    return addon.zeAllocate(context, device.ordinal, kindOfType[type], byteLength);
  } catch (error) {
    const { code, cause } = error as MemlaneError;
    const isTooLarge = nativeCode(error) === 'ZE_RESULT_ERROR_UNSUPPORTED_SIZE';
    if (code !== 'NO_MEMORY' && !isTooLarge) throw error;
    const message = `${String(device.sysDevice)} has no room for ${formatSize(byteLength)} of "${type}" memory; release some, or ask for less`;
    throw new MemlaneError('NO_MEMORY', message, { cause });
  }
}
