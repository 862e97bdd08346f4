// Allocates memory through a domain, or wraps memory that another library allocated.
import {
  checkChoice,
  checkFunction,
  checkOptions,
  checkSize,
  checkUint64,
  MemlaneError,
  memoryTypes,
  systemTopology,
  type MemoryType,
  type SysDevice,
} from '@memlane/topology';
import {
  opsOf,
  type AllocateAsyncOptions,
  type AllocateOptions,
  type Allocator,
  type Mapping,
  type MemoryDomain,
  type PointerInfo,
} from '@memlane/transport';
import {
  checkAllocateArguments,
  checkInside,
  checkLabel,
  queueMicrotask,
  requireOps,
  unlessAborted,
} from '@memlane/transport/internal';
import type { ContextState } from '../context/context-state.js';
import { allocateEvents, type AllocateEvent } from '../diagnostics/events.js';

export interface WrapOptions {
  /**
   * Called when the last holder in any process has released the memory. Free it then, not sooner.
   */
  readonly onRelease?: (() => void) | undefined;
  /** Names the memory in `memlane ps`, which lists it once it has been shared. */
  readonly label?: string | undefined;
}

export function allocate(
  state: ContextState,
  byteLength: number,
  options: AllocateOptions = {},
): Mapping {
  checkAllocateArguments('allocate', byteLength, options);
  const span = allocateEvents.start();
  const choice = chooseAllocator(state, options);
  let mapping: Mapping;
  try {
    mapping = choice.allocator.allocate(byteLength, choice.resolved);
  } catch (error) {
    span?.fail(describe(choice, byteLength), error);
    throw error;
  }
  span?.end(describe(choice, byteLength, mapping));
  return mapping;
}

/** Calls `adopt` in the same tick as the last check that the context has not been released. */
export async function allocateAsync<T>(
  state: ContextState,
  byteLength: number,
  options: AllocateAsyncOptions = {},
  adopt: (mapping: Mapping) => T,
): Promise<T> {
  checkAllocateArguments('allocateAsync', byteLength, options);
  const span = allocateEvents.start();
  const choice = chooseAllocator(state, options);
  const { allocator, resolved } = choice;
  const { signal, ...placement } = options;
  signal?.throwIfAborted();
  if (!allocator.allocateAsync) return adopt(allocate(state, byteLength, placement));

  const allocating = allocator.allocateAsync(byteLength, { ...resolved, signal });
  try {
    // An abort does not wait for the domain, whose first use of a GPU waits for all its queued work.
    const mapping = await unlessAborted(allocating, signal);
    signal?.throwIfAborted();
    state.checkNotReleased();
    const adopted = adopt(mapping);
    span?.end(describe(choice, byteLength, mapping));
    return adopted;
  } catch (error) {
    span?.fail(describe(choice, byteLength), error);
    allocating.then((mapping) => mapping.release()).catch(() => undefined);
    state.checkNotReleased();
    throw error;
  }
}

/** Throws what `allocate` would for these options, whatever the size. */
export function checkPlacement(state: ContextState, options: AllocateOptions): void {
  checkAllocateArguments('allocate', 1, options);
  chooseAllocator(state, options);
}

interface Choice {
  readonly domain: MemoryDomain;
  readonly allocator: Allocator;
  readonly resolved: AllocateOptions & { readonly type: MemoryType };
}

function describe(
  { domain, resolved }: Choice,
  byteLength: number,
  mapping?: Mapping,
): Omit<AllocateEvent, 'duration'> {
  const { label = null, type } = resolved;
  const device = (mapping ?? resolved).device ?? null;
  return { label, type, device, byteLength, route: domain.name };
}

function chooseAllocator(
  state: ContextState,
  { type, device, method, label }: AllocateOptions,
): Choice {
  const offered = state.openedDomains.flatMap(({ capabilities }) => capabilities.allocates);
  if (type !== undefined) checkChoice('type', type, [...new Set([...memoryTypes, ...offered])]);
  if (device !== undefined) systemTopology().checkDevice('device', device);

  const domain = allocatingDomain(state, type, device ?? null);
  const allocator = requireOps(domain, 'allocator');
  const chosen = type ?? allocator.types[0];
  // A program that names no type must also run without a GPU, so `method` is then ignored.
  const fallsBackToHost = type === undefined && chosen === 'host';
  return {
    domain,
    allocator,
    // A user's domain may refuse options that it does not know, so `label` is there only if set.
    resolved: {
      type: chosen,
      device,
      method: fallsBackToHost ? undefined : method,
      ...(label && { label }),
    },
  };
}

/** The first domain that allocates `type` or, with no type, anything on `device`. */
export function allocatingDomain(
  state: ContextState,
  type: MemoryType | undefined,
  device: SysDevice | null,
): MemoryDomain {
  const offersType = ({ allocates }: { readonly allocates: readonly MemoryType[] }): boolean =>
    type === undefined ? allocates.length > 0 : allocates.includes(type);
  for (const domain of state.domainsInOrder(({ domains }) => domains.some(offersType))) {
    const hasDevice = type !== undefined || !device || domain.devices.includes(device);
    if (offersType(domain.capabilities) && hasDevice) return domain;
  }
  const what =
    type === undefined ? `memory on ${String(device ?? 'this machine')}` : `"${type}" memory`;
  const why = state.whyUnavailable(state.missingAllocatorOf(type));
  throw new MemlaneError('NO_DEVICE', `No domain allocates ${what}${why}`);
}

export const allocatorOf = (...choice: Parameters<typeof allocatingDomain>): Allocator =>
  requireOps(allocatingDomain(...choice), 'allocator');

export function detect(state: ContextState, address: bigint): PointerInfo {
  checkUint64('address', address);
  // A driver that nothing has started has no memory to find.
  for (const domain of state.domainsInOrder((component) => component.mayBeStarted?.() ?? true)) {
    const found = opsOf(domain).allocator?.detect(address);
    if (found) return found;
  }
  return {
    type: 'unknown',
    device: null,
    allocator: 'none',
    base: address,
    byteLength: 0,
    cpuAccessible: false,
  };
}

export function wrap(
  state: ContextState,
  address: bigint,
  byteLength: number,
  options: WrapOptions = {},
): Mapping {
  const found = detect(state, address);
  checkSize('byteLength', byteLength, 1);
  checkOptions('wrap', options, ['onRelease', 'label']);
  const { onRelease, label } = options;
  checkLabel(label);
  if (onRelease !== undefined) checkFunction('onRelease', onRelease);
  checkInside(found.type === 'unknown' ? undefined : found, address, 1);
  if (found.type === 'host' && !found.cpuAccessible) {
    const message =
      'Neither the CPU nor a GPU may use this memory; grant one of them access with cuMemSetAccess';
    throw new MemlaneError('ACCESS_DENIED', message);
  }

  const mapping = allocatorOf(state, found.type, null).register(address, byteLength, label);
  // In its own microtask, so that an exception from it is uncaught, not logged as memlane's.
  if (onRelease) mapping.deferLast(() => queueMicrotask(onRelease));
  return mapping;
}
