import { maySpin, type Cancel } from '../base/polling.js';
import { performance, queueMicrotask } from '../base/timers.js';
import type { CounterReader, GpuCounterOps, GpuMapping } from './vendor.js';
import { WaiterHeap, type Waiter } from './waiter-heap.js';

/** A new wait makes its poller read all its counters again, so this bounds that wait's cost. */
const maxCountersPerPoller = 1024;

/** In milliseconds. After a slower read, as on a busy event loop, a thread would notice sooner. */
const maxSpinningReadTime = 1;

/** The running pollers of one mapping. */
interface Pollers {
  readonly byOffset: Map<number, CounterPoller<GpuMapping>>;
  readonly withRoom: Set<CounterPoller<GpuMapping>>;
}

const running = new WeakMap<GpuMapping, Pollers>();

export function watchCounter<M extends GpuMapping>(
  ops: GpuCounterOps<M>,
  mapping: M,
  waiter: Waiter,
  spinTime: number,
): Cancel {
  let pollers = running.get(mapping);
  if (!pollers) running.set(mapping, (pollers = { byOffset: new Map(), withRoom: new Set() }));
  const poller =
    pollers.byOffset.get(waiter.offset) ??
    pollers.withRoom.values().next().value ??
    new CounterPoller(ops, mapping, pollers, spinTime);
  return poller.add(waiter);
}

/** Serves the asynchronous waits on some of a mapping's counters, by reading those together. */
class CounterPoller<M extends GpuMapping> {
  readonly #ops: GpuCounterOps<M>;
  readonly #mapping: M;
  readonly #pollers: Pollers;
  readonly #spinTime: number;
  readonly #counters = new Map<number, WaiterHeap>();
  /** They join their heaps at the next round, since the read in progress may be older than they. */
  readonly #newWaiters = new Map<Waiter, WaiterHeap>();
  #waiterCount = 0;
  #newestWaiterTime = 0;
  #reader: CounterReader | undefined;
  /** The waiters on each counter that `#reader` reads. */
  #heaps: WaiterHeap[] = [];
  #countersChanged = false;
  /** Set when the waiters have changed since the current round began. */
  #isStale = false;
  #endSleep: ((error?: unknown) => void) | undefined;

  constructor(ops: GpuCounterOps<M>, mapping: M, pollers: Pollers, spinTime: number) {
    this.#ops = ops;
    this.#mapping = mapping;
    this.#pollers = pollers;
    this.#spinTime = spinTime;
    mapping.beginUse();
    pollers.withRoom.add(this);
    queueMicrotask(() => void this.#run());
  }

  add(waiter: Waiter): Cancel {
    const heap = this.#counters.get(waiter.offset) ?? this.#addCounter(waiter.offset);
    this.#newWaiters.set(waiter, heap);
    this.#waiterCount++;
    this.#newestWaiterTime = performance.now();
    this.#wake();
    return () => {
      const wasPending = this.#newWaiters.delete(waiter) || heap.delete(waiter);
      if (wasPending && --this.#waiterCount === 0) this.#wake();
    };
  }

  #addCounter(offset: number): WaiterHeap {
    const heap = new WaiterHeap();
    this.#counters.set(offset, heap);
    this.#countersChanged = true;
    this.#pollers.byOffset.set(offset, this);
    if (this.#counters.size === maxCountersPerPoller) this.#pollers.withRoom.delete(this);
    return heap;
  }

  async #run(): Promise<void> {
    while (this.#waiterCount > 0) {
      try {
        await this.#poll(this.#startRound());
      } catch (error) {
        for (const heap of this.#heaps)
          for (let waiter; (waiter = this.#take(heap));) waiter.listener.failed(error);
      }
    }
    this.#reader?.release();
    for (const offset of this.#counters.keys()) this.#pollers.byOffset.delete(offset);
    this.#pollers.withRoom.delete(this);
    this.#mapping.endUse();
  }

  /** Admits the new waiters, and returns a reader of the counters that have any. */
  #startRound(): CounterReader {
    this.#isStale = false;
    for (const [waiter, heap] of this.#newWaiters) heap.add(waiter);
    this.#newWaiters.clear();
    this.#counters.forEach((heap, offset) => {
      if (heap.first) return;
      this.#counters.delete(offset);
      this.#countersChanged = true;
      this.#pollers.byOffset.delete(offset);
      this.#pollers.withRoom.add(this);
    });
    if (this.#reader && !this.#countersChanged) return this.#reader;

    const counters = [...this.#counters].sort((a, b) => a[0] - b[0]);
    const offsets = counters.map((counter) => counter[0]);
    this.#heaps = counters.map((counter) => counter[1]);
    this.#countersChanged = false;
    this.#reader?.release();
    this.#reader = undefined;
    return (this.#reader = this.#ops.createReader(this.#mapping, offsets));
  }

  /** Reads once. If no wait ends and the newest may no longer spin, sleeps until a change. */
  async #poll(reader: CounterReader): Promise<void> {
    const { nextRing } = this.#mapping.doorbell;
    const started = performance.now();
    const values = await reader.read();
    const goals = this.#heaps.map((heap, i) => {
      while (heap.first && heap.first.atLeast <= values[i]) {
        this.#isStale = true;
        this.#take(heap)?.listener.reached(values[i]);
      }
      if (!heap.first) this.#isStale = true;
      return heap.first?.atLeast ?? 0n;
    });
    const now = performance.now();
    const isPrompt = now - started < maxSpinningReadTime;
    if (this.#isStale || (isPrompt && maySpin(now, this.#newestWaiterTime + this.#spinTime)))
      return;

    const failure = await new Promise<{ error: unknown } | undefined>((resolve) => {
      const cancel = reader.watch(nextRing, goals, (error) => this.#wake(error));
      this.#endSleep = (error) => {
        this.#endSleep = undefined;
        cancel();
        resolve(error === undefined ? undefined : { error });
      };
    });
    if (failure) throw failure.error;
  }

  /** Removes and returns the heap's first waiter. */
  #take(heap: WaiterHeap): Waiter | undefined {
    const { first } = heap;
    if (first && heap.delete(first)) this.#waiterCount--;
    return first;
  }

  #wake(error?: unknown): void {
    this.#isStale = true;
    this.#endSleep?.(error);
  }
}
