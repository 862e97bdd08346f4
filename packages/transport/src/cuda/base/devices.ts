import { MemlaneError, systemTopology, type SysDevice } from '@memlane/topology';
import { addon, nativeCode } from '../../base/addon.js';
import { labelDevice } from '../../gpu/device-labels.js';
import { formatUuid } from '../../gpu/uuid.js';
import { readFeatures, type CudaFeatures } from './features.js';

/** A GPU that this process can see. Its ordinal differs between processes; its UUID does not. */
export interface CudaDevice {
  readonly ordinal: number;
  /** In the format that nvidia-smi prints. */
  readonly uuid: string;
  readonly totalBytes: number;
  readonly sysDevice: SysDevice;
  readonly features: CudaFeatures;
}

const oldestDriver = 12000;

/** The GPUs by ordinal. If there are none, throws `NO_DEVICE` with the reason. */
export function findCudaDevices(): readonly CudaDevice[] {
  let version, found;
  try {
    version = addon.cudaDriverVersion();
    found = addon
      .cudaDevices()
      .map((info, ordinal) => ({ ...info, features: readFeatures(ordinal) }));
  } catch (error) {
    throw new MemlaneError('NO_DEVICE', noDeviceReason(error), { cause: (error as Error).cause });
  }
  if (version < oldestDriver) throw new MemlaneError('NO_DEVICE', tooOld);
  if (found.length === 0) throw new MemlaneError('NO_DEVICE', noneVisible);

  const topology = systemTopology();
  return found.map(({ name, busId, uuid, totalBytes, features }, ordinal, all) => {
    const formatted = `GPU-${formatUuid(uuid)}`;
    // The MIG instances of a card share its bus id. The first is the device that the bus id finds.
    const isFirst = all.findIndex((other) => other.busId === busId) === ordinal;
    const sysDevice = isFirst
      ? topology.findByBusId(busId)
      : topology.findPartition(busId, formatted);
    labelDevice(sysDevice, isFirst ? name : `${name} #${ordinal}`, ordinal);
    return { ordinal, uuid: formatted, totalBytes, sysDevice, features };
  });
}

const tooOld = 'the NVIDIA driver is older than CUDA 12.0; update it to release 525 or later';
const noneVisible = 'the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES and nvidia-smi';

function noDeviceReason(error: unknown): string {
  switch (nativeCode(error)) {
    case 'LIBRARY_NOT_FOUND':
      return 'libcuda.so.1 was not found; install the NVIDIA driver, or give the container a GPU';
    case 'SYMBOL_NOT_FOUND':
      return tooOld;
    case 'CUDA_ERROR_NO_DEVICE':
      return noneVisible;
    default:
      return (error as Error).message;
  }
}

/** Whether one GPU's adds to another's memory are atomic. Over NVLink they are; over PCIe, often not. */
export const hasAtomics = (from: CudaDevice, to: CudaDevice): boolean =>
  from.ordinal === to.ordinal || addon.cudaHasPeerAtomics(from.ordinal, to.ordinal);

/** Throws `UNREACHABLE` unless work on one GPU can use the memory of another. */
export function checkPeerAccess(from: CudaDevice, to: CudaDevice): void {
  if (from.ordinal === to.ordinal || addon.cudaCanAccessPeer(from.ordinal, to.ordinal)) return;
  const { kind } = systemTopology().distance(from.sysDevice, to.sysDevice);
  throw new MemlaneError(
    'UNREACHABLE',
    `${String(from.sysDevice)} has no peer access to ${String(to.sysDevice)}` +
      `${kind === 'unknown' ? '' : ` (distance: ${kind})`}; use one GPU, or copy through host memory`,
  );
}
