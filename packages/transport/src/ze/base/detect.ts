import { addon } from '../../base/addon.js';
import type { PointerInfo } from '../../domain/contract.js';
import { formatUuid } from '../../gpu/uuid.js';
import { Allocation, typeOfKind, type ZeType } from './allocation.js';
import type { ZeDevice } from './devices.js';
import type { ZeGpus } from './gpus.js';

/** A pointer that a driver knows. */
export interface ZePointer extends PointerInfo {
  readonly type: ZeType;
  readonly home: ZeDevice;
  /** Present if this thread has a mapping of it. */
  readonly known: Allocation | undefined;
}

export function detectZe(gpus: ZeGpus, address: bigint): ZePointer | undefined {
  const known = Allocation.containing(address);
  // For opened memory, the driver reports the device that it was opened for, not the one it is on.
  const found = known?.origin === 'opened' ? known : askDrivers(gpus, address);
  if (!found) return undefined;
  const { type, home, base, byteLength } = found;
  return {
    type,
    device: type === 'ze-host' ? null : home.sysDevice,
    allocator: known?.origin === 'opened' ? 'imported' : 'usm',
    base,
    byteLength,
    cpuAccessible: type !== 'ze-device',
    home,
    known: known?.base === base && known.byteLength === byteLength ? known : undefined,
  };
}

function askDrivers(
  gpus: ZeGpus,
  address: bigint,
): Pick<ZePointer, 'type' | 'home' | 'base' | 'byteLength'> | undefined {
  const { devices } = gpus;
  for (const first of devices.filter(({ ordinal, driver }) => ordinal === driver)) {
    const found = addon.zeDescribePointer(gpus.contextOf(first), address);
    if (!found) continue;
    const uuid = found.uuid && formatUuid(found.uuid);
    const home =
      devices.find((device) => device.uuid === uuid) ??
      devices.find(({ sysDevice }) => sysDevice.busId === found.busId) ??
      first;
    return { type: typeOfKind[found.kind], home, base: found.base, byteLength: found.byteLength };
  }
  return undefined;
}
