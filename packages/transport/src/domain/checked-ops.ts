// The one place where the arguments of a domain's optional operations are checked.
import {
  checkChoice,
  checkOptions,
  checkSignal,
  checkSize,
  checkUint64,
  MemlaneError,
} from '@memlane/topology';
import { watchWhileHolding } from '../base/counter-watch.js';
import { yieldIfDue } from '../base/polling.js';
import { releaseOnRejection, whileUsing } from '../base/resource.js';
import type { AllocateAsyncOptions, AllocateOptions, AllocationMethod } from './contract.js';
import { checkCounter, type Extent } from './extent.js';
import type { Mapping } from './mapping.js';
import { checkLabel } from './memfd-name.js';
import type { MemoryDomain } from './memory-domain.js';
import { unsupported, type Allocator, type Counters, type Sharing } from './ops.js';

/** Without `detect` a domain claims no address. The other two are then `UNSUPPORTED`. */
export type AllocatorDeclaration = Pick<Allocator, 'types' | 'allocate'> & Partial<Allocator>;

export interface CountersDeclaration extends Counters {
  /** Whether a counter may be in this memory. By default, if the domain reaches it. */
  supports?(mapping: Mapping): boolean;
}

const allocationMethods: readonly AllocationMethod[] = ['vmm', 'legacy', 'fabric'];

/** Every call that allocates takes these. */
export const allocateOptionNames = ['type', 'device', 'method', 'label'] as const;

const allocateOptions = {
  allocate: allocateOptionNames,
  allocateAsync: [...allocateOptionNames, 'signal'],
} as const;

/**
 * The checks that need no domain. A context makes them too, since it reads the options to choose a
 * domain, and a domain of the flat contract may check nothing.
 */
export function checkAllocateArguments(
  call: keyof typeof allocateOptions,
  byteLength: number,
  options: AllocateAsyncOptions,
): void {
  checkSize('byteLength', byteLength, 1);
  checkOptions(call, options, allocateOptions[call]);
  if (options.method !== undefined) checkChoice('method', options.method, allocationMethods);
  if (options.signal !== undefined) checkSignal('signal', options.signal);
  checkLabel(options.label);
}

export function checkedAllocator(domain: MemoryDomain, own: AllocatorDeclaration): Allocator {
  function withType({ type, device, method, label }: AllocateOptions): AllocateOptions {
    const checked = checkChoice('type', type ?? own.types[0], own.types);
    return { type: checked, device, method, ...(label && { label }) };
  }

  return {
    types: own.types,

    allocate(byteLength, options = {}) {
      domain.checkNotReleased();
      checkAllocateArguments('allocate', byteLength, options);
      return own.allocate(byteLength, withType(options));
    },

    async allocateAsync(byteLength, options = {}) {
      domain.checkNotReleased();
      checkAllocateArguments('allocateAsync', byteLength, options);
      const checked = withType(options);
      const { signal } = options;
      signal?.throwIfAborted();
      return whileUsing([domain], async () => {
        const mapping = own.allocateAsync
          ? await own.allocateAsync(byteLength, { ...checked, signal })
          : own.allocate(byteLength, checked);
        return releaseOnRejection(mapping, () => {
          signal?.throwIfAborted();
          domain.checkNotReleased();
        });
      });
    },

    detect(address) {
      checkUint64('address', address);
      const found = own.detect?.(address);
      if (!found) return undefined;
      // A domain may know more about a pointer, which is not for its callers.
      const { type, device, allocator, base, byteLength, cpuAccessible } = found;
      return { type, device, allocator, base, byteLength, cpuAccessible };
    },

    register(address, byteLength, label) {
      if (!own.register) throw unsupported(domain, "use another library's memory");
      domain.checkNotReleased();
      checkLabel(label);
      return own.register(
        checkUint64('address', address),
        checkSize('byteLength', byteLength, 1),
        label,
      );
    },

    freeBytes(device) {
      if (!own.freeBytes) throw unsupported(domain, 'tell how much memory is free');
      return own.freeBytes(device);
    },
  };
}

/** For memory that can be allocated in only one way. `kind` starts the message. */
export function checkDefaultMethod(kind: string, { method = 'vmm' }: AllocateOptions): void {
  if (method === 'vmm') return;
  const message = `${kind} memory has one method, the default; leave method out`;
  throw new MemlaneError('INVALID_PARAM', message);
}

export function checkedSharing(domain: MemoryDomain, own: Sharing): Sharing {
  return {
    types: own.types,

    packKey(mapping, access) {
      mapping.checkNotReleased();
      return own.packKey(mapping, access);
    },

    packMember(mapping, access, set) {
      mapping.checkNotReleased();
      return own.packMember?.(mapping, access, set) ?? own.packKey(mapping, access);
    },

    async unpackKey(key, device) {
      domain.checkNotReleased();
      return own.unpackKey(key, device);
    },
  };
}

/** Also holds a counter's memory until each operation on it has completed. */
export function checkedCounters(domain: MemoryDomain, own: CountersDeclaration): Counters {
  function check(counter: Extent): Mapping {
    checkCounter(counter);
    const { mapping } = counter;
    if (own.supports ? own.supports(mapping) : domain.reaches(mapping)) return mapping;
    const memory = `"${mapping.type}" memory of the ${mapping.domain.name} domain`;
    throw unsupported(domain, `use a counter in ${memory}`);
  }

  return {
    async read(counter) {
      return whileUsing([check(counter)], () => own.read(counter));
    },

    checkAdd: (counter) => own.checkAdd?.(counter),

    add(counter, amount) {
      const mapping = check(counter);
      mapping.checkWritable();
      const pending = own.add(counter, checkUint64('amount', amount));
      return pending ? whileUsing([mapping], () => pending) : yieldIfDue();
    },

    watch(counter, atLeast, listener) {
      const mapping = check(counter);
      checkUint64('atLeast', atLeast);
      return watchWhileHolding(mapping, listener, (inner) => own.watch(counter, atLeast, inner));
    },

    waitSync(counter, atLeast, timeout, waited) {
      check(counter);
      return own.waitSync(counter, atLeast, timeout, waited);
    },
  };
}
