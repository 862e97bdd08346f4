import { MemlaneError, systemTopology, type SysDevice } from '@memlane/topology';
import { addon, nativeCode } from '../../base/addon.js';
import { labelDevice } from '../../gpu/device-labels.js';
import { formatUuid } from '../../gpu/uuid.js';

/** A GPU that this process can see. Its ordinal differs between processes; its UUID does not. */
export interface ZeDevice {
  readonly ordinal: number;
  /** Identifies its driver. Only devices of the same driver can use each other's memory. */
  readonly driver: number;
  readonly uuid: string;
  /** The tiles of one card share a SysDevice. */
  readonly sysDevice: SysDevice;
}

/** The GPUs by ordinal. If there are none, throws `NO_DEVICE` with the reason. */
export function findZeDevices(): readonly ZeDevice[] {
  let found;
  try {
    found = addon.zeDevices();
  } catch (error) {
    throw new MemlaneError('NO_DEVICE', noDeviceReason(error), { cause: (error as Error).cause });
  }
  if (found.length === 0) throw new MemlaneError('NO_DEVICE', noneVisible);

  const topology = systemTopology();
  return found.map(({ name, busId, uuid, driver }, ordinal) => {
    const sysDevice = topology.findByBusId(busId);
    labelDevice(sysDevice, name);
    return { ordinal, driver, uuid: formatUuid(uuid), sysDevice };
  });
}

const noneVisible =
  "Level Zero sees no GPU; install Intel's GPU driver, and check ZE_AFFINITY_MASK and access to /dev/dri";

function noDeviceReason(error: unknown): string {
  switch (nativeCode(error)) {
    case 'LIBRARY_NOT_FOUND':
      return "libze_loader.so.1 was not found; for an Intel GPU, install Level Zero's loader and driver";
    case 'SYMBOL_NOT_FOUND':
      return 'the loader is older than Level Zero 1.3; update it';
    case 'ZE_RESULT_ERROR_UNINITIALIZED':
      return noneVisible;
    default:
      return (error as Error).message;
  }
}

/** A cache, because the driver may run a test copy to answer the query. */
const peerAccess = new Map<string, boolean>();

/** Whether work on one GPU can use the memory of another. */
export function canAccess(from: ZeDevice, to: ZeDevice): boolean {
  if (from.ordinal === to.ordinal) return true;
  if (from.driver !== to.driver) return false;
  const pair = `${from.ordinal} ${to.ordinal}`;
  const can = peerAccess.get(pair) ?? addon.zeCanAccessPeer(from.ordinal, to.ordinal);
  peerAccess.set(pair, can);
  return can;
}
