import type { Config } from '@memlane/topology';
import { addon } from '../base/addon.js';
import { HostCopier } from '../base/host-copier.js';
import { watchHostCounter } from '../base/host-counter.js';
import { yieldIfDue } from '../base/polling.js';
import type { Completion } from '../base/promises.js';
import { Segments } from '../base/segments.js';
import { withAddress } from '../domain/addresses.js';
import type { Component } from '../domain/component.js';
import type { Capabilities, TransferOptions } from '../domain/contract.js';
import { declareOps } from '../domain/declare-ops.js';
import { isView, startOf, type Side } from '../domain/extent.js';
import type { Mapping } from '../domain/mapping.js';
import { MemoryDomain } from '../domain/memory-domain.js';
import { notifyAfter } from '../domain/notify.js';
import type { Counters } from '../domain/ops.js';
import type { Pairs } from '../domain/pairs.js';
import { MemHandles } from '../keys/mem-handles.js';
import { thresholds } from '../thresholds.js';
import { hostAllocator, hostTypes } from './allocator.js';
import { hostAllocationAt, hostSharing } from './sharing.js';
import { copyOnHost } from './strided.js';

const name = 'shm';

export const shmComponent: Component = {
  domains: [{ name, allocates: hostTypes }],
  open: (config, wanted) => [new ShmDomain(config, wanted.get(name) === 'named')],
};

/** Host memory, shared as a sealed `memfd` and copied by the CPU. */
class ShmDomain extends MemoryDomain {
  readonly name = name;
  readonly capabilities: Capabilities;
  readonly #copier: HostCopier;

  /** @param shares False if it is here only to allocate and copy for another domain. */
  constructor(config: Config, shares: boolean) {
    super();
    this.#copier = new HostCopier(config.copyThreads);
    this.capabilities = declareOps(this, {
      allocator: hostAllocator(this),
      sharing: hostSharing(this, shares ? hostTypes : []),
      counters: hostCounters(config.spinTime),
      copyStrided: (pairs, options) => notifyAfter(copyOnHost(pairs, this.#copier), options),
      ipc: shares ? this.adopt(new MemHandles(this, config, hostAllocationAt)) : undefined,
    });
  }

  reaches(mapping: Mapping): boolean {
    return mapping.isHost;
  }

  protected startCopy(source: Side, target: Side, options: TransferOptions): Completion {
    const { byteLength } = source;
    if (byteLength <= thresholds.maxInlineBytes) {
      addon.copyHost(
        isView(source) ? source : startOf(source),
        isView(target) ? target : startOf(target),
        byteLength,
      );
      return options.notify ? notifyAfter(undefined, options) : yieldIfDue();
    }
    const moved = withAddress(source, (from) =>
      withAddress(target, (to) => {
        const segments = new Segments();
        segments.add(from, to, byteLength);
        return this.#copier.copy(segments);
      }),
    );
    return notifyAfter(moved, options);
  }

  protected override startCopyList(pairs: Pairs, options: TransferOptions): Completion {
    const segments = new Segments();
    pairs.addTo(segments);
    return notifyAfter(this.#copier.copy(segments), options);
  }
}

const hostCounters = (spinTime: number): Counters => ({
  async read(counter) {
    const value = addon.counterLoad(startOf(counter));
    await yieldIfDue();
    return value;
  },
  add(counter, amount) {
    addon.counterAdd(startOf(counter), amount);
    return undefined;
  },
  watch: (counter, atLeast, listener) =>
    watchHostCounter(startOf(counter), atLeast, spinTime, listener),
  waitSync: (counter, atLeast, timeout, waited) =>
    addon.counterWait(startOf(counter), atLeast, timeout, spinTime, waited),
});
