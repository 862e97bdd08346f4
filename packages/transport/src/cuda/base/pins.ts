// Host memory is pinned when a GPU first uses it, and stays so until it is unmapped.
import type { CudaMemory } from '@memlane/native';
import { log } from '@memlane/topology';
import { addon, nativeCode } from '../../base/addon.js';
import { allCompleted, type Completion } from '../../base/promises.js';
import type { TransferOptions } from '../../domain/contract.js';
import { startOf, type Extent } from '../../domain/extent.js';
import type { Mapping } from '../../domain/mapping.js';
import type { Gpu } from './gpu.js';

/** Whether a mapping is pinned, or the promise of a pin in progress. One pin serves all GPUs. */
const states = new WeakMap<Mapping, boolean | Promise<void>>();

export const isPinned = (mapping: Mapping): boolean => states.get(mapping) === true;

/** The pinned mappings that kernels see at another address than the CPU does, as on WSL2. */
const shifts = new WeakMap<Mapping, number>();

/** A mapping's device pointer minus its address. */
export const shiftOf = (mapping: Mapping): number => shifts.get(mapping) ?? 0;

/** The address at which kernels see an extent of GPU memory, or of pinned host memory. */
export const kernelAddressOf = (extent: Extent): number =>
  startOf(extent) + shiftOf(extent.mapping);

/** Pins off the main thread, at about 0.6 s per GiB. Memory that cannot be pinned is staged. */
export function pin(mapping: Mapping, gpu: Gpu): Completion {
  const state = stateOf(mapping, gpu);
  if (state !== undefined) return typeof state === 'boolean' ? undefined : state;
  const attempt = addon
    .cudaPinAsync(gpu.context, mapping.start, mapping.byteLength, mapping.access === 'read')
    .then((pinned) => keep(mapping, pinned))
    .catch((error: unknown) => {
      // This fails harmlessly if `pinSync` pinned it meanwhile.
      if (!isPinned(mapping)) markUnpinnable(mapping, error);
    });
  states.set(mapping, attempt);
  return attempt;
}

/** Pins those of the mappings that are host memory. */
export const pinAll = (mappings: readonly Mapping[], gpu: Gpu): Completion =>
  allCompleted(mappings.filter(({ isHost }) => isHost).map((mapping) => pin(mapping, gpu)));

/** Goes on with a transfer once its memory is pinned, unless it has been aborted meanwhile. */
export async function resumeAfter(
  pinning: Promise<void>,
  { signal }: TransferOptions,
  resume: () => Completion,
): Promise<void> {
  await pinning;
  signal?.throwIfAborted();
  await resume();
}

/** Pins on this thread, for work that must be enqueued before the call returns. */
export function pinSync(mapping: Mapping, gpu: Gpu): boolean {
  const state = stateOf(mapping, gpu);
  // Retry after an earlier failure: it may have been transient, and a kernel cannot use staging.
  if (state === true || mapping.origin === 'registered') return state === true;
  if (!canPin(mapping, gpu)) return false;
  try {
    keep(
      mapping,
      addon.cudaPin(gpu.context, mapping.start, mapping.byteLength, mapping.access === 'read'),
    );
    return true;
  } catch (error) {
    // The asynchronous pin won the race, and will record itself when it resolves.
    if (state && findPin(mapping, gpu)) return true;
    throw error;
  }
}

/** Without the read-only flag, a pin would give this process private copies of the pages. */
const canPin = ({ access }: Mapping, { device }: Gpu): boolean =>
  access !== 'read' || device.features.readOnlyRegister;

function stateOf(mapping: Mapping, gpu: Gpu): boolean | Promise<void> | undefined {
  // Never pin wrapped memory: its library may pin it later, or keep other data in the same pages.
  if (mapping.origin === 'registered' && !states.has(mapping))
    states.set(mapping, findPin(mapping, gpu));
  return states.get(mapping) ?? (canPin(mapping, gpu) ? undefined : false);
}

/** Whether the driver has pinned all of it. If so, records where kernels see it. */
function findPin(mapping: Mapping, { context, device }: Gpu): boolean {
  const { start, byteLength } = mapping;
  const found = addon.cudaDescribePointer(start);
  if (!found || found.context === 0n) return false;
  const offset = start - Number(found.rangeStart);
  if (offset < 0 || offset + byteLength > found.rangeBytes) return false;
  if (device.features.hostPointers) return true;
  try {
    recordDevicePointer(mapping, addon.cudaHostDevicePointer(context, start));
    return true;
  } catch (error) {
    if (nativeCode(error) === 'CUDA_ERROR_INVALID_VALUE') return false; // Pinned, but not mapped.
    throw error;
  }
}

function recordDevicePointer(mapping: Mapping, pointer: bigint): void {
  if (pointer !== mapping.address) shifts.set(mapping, Number(pointer) - mapping.start);
}

function keep(mapping: Mapping, pinned: CudaMemory): void {
  recordDevicePointer(mapping, mapping.own(pinned).address);
  states.set(mapping, true);
}

function markUnpinnable(mapping: Mapping, error: unknown): void {
  log.info(`host memory could not be pinned, so its transfers are staged: ${String(error)}`);
  states.set(mapping, false);
}
