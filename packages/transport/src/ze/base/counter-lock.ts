import type { Fd, ZeCounterLock, ZeQueue } from '@memlane/native';
import { addon } from '../../base/addon.js';
import { Deferred } from '../../base/promises.js';
import { Doorbell } from '../../gpu/doorbell.js';

interface PendingAdd {
  readonly queue: ZeQueue;
  amount: bigint;
  readonly added: Deferred;
}

/**
 * An allocation's doorbell, whose page also serves as a lock between processes. Level Zero has no
 * atomic add outside a kernel, so an add is a read and a write under this lock.
 */
export class CounterLock extends Doorbell<ZeCounterLock> {
  readonly #base: bigint;
  /** By offset. Adds to one counter that are waiting for the lock are merged. */
  readonly #pending = new Map<number, PendingAdd>();
  #isAdding = false;

  /**
   * @param base The allocation's address.
   * @param source As for a `Doorbell`.
   */
  constructor(base: bigint, source?: Fd | string) {
    super((fd) => addon.zeOpenCounterLock(fd), source);
    this.#base = base;
  }

  /** Adds and rings. The caller holds the allocation and the queue until this settles. */
  add(queue: ZeQueue, address: bigint, amount: bigint): Promise<void> {
    const offset = Number(address - this.#base);
    const pending = this.#pending.get(offset) ?? { queue, amount: 0n, added: new Deferred() };
    pending.amount = BigInt.asUintN(64, pending.amount + amount);
    this.#pending.set(offset, pending);
    if (!this.#isAdding) void this.#addAll();
    return pending.added.promise;
  }

  async #addAll(): Promise<void> {
    this.#isAdding = true;
    for (const [offset, { queue, amount, added }] of this.#pending) {
      this.#pending.delete(offset);
      await addon
        .zeAddAsync(queue, this.page, this.#base, offset, amount)
        .then(added.resolve, added.reject);
    }
    this.#isAdding = false;
  }
}
