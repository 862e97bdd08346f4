import { checkSize, invalidValue, MemlaneError } from '@memlane/topology';
import type { Resource } from '@memlane/transport';
import { Queue } from '@memlane/transport/internal';
import type { Memory } from '../memory/memory.js';
import { Allocator, type Block } from './allocator.js';
import { Slot } from './payload.js';
import { atOnce, type Progress, type Wait } from './progress.js';

interface Reservation {
  readonly byteLength: number;
  readonly wait: Wait<Slot>;
}

/** After granting this much, a pool reads the releases, so that it reuses blocks still in a cache. */
const catchUpBytes = 128 << 10;
/** About what a message takes of the heap until its release is read. A small slot counts as this. */
const minCountedBytes = 512;

/** A cache line on the host, and what `cuMemAlloc` guarantees on a GPU. */
const alignmentOf = ({ device }: Memory): number => (device ? 256 : 64);

/** A slot's block, which its sender and each message of it hold. An empty slot has no block. */
export class Span {
  readonly pool: Pool;
  readonly block: Block | undefined;
  #holders = 1;

  constructor(pool: Pool, block: Block | undefined) {
    this.pool = pool;
    this.block = block;
  }

  retain(): void {
    this.#holders++;
  }

  drop(): void {
    if (--this.#holders === 0 && this.block) this.pool.free(this.block);
  }
}

/** The memory that one end sends from. It grants slots in the order in which they were asked for. */
export class Pool {
  readonly memory: Memory;
  readonly #progress: Progress;
  readonly #allocator: Allocator;
  readonly #reservations = new Queue<Reservation>();
  #bytesSinceCatchUp = 0;

  constructor(memory: Memory, progress: Progress) {
    this.memory = memory;
    this.#progress = progress;
    this.#allocator = new Allocator(memory.byteLength, alignmentOf(memory));
  }

  get freeBytes(): number {
    return this.#allocator.freeBytes;
  }

  get isAwaited(): boolean {
    return this.#reservations.size > 0;
  }

  reserve(byteLength: number, signal: AbortSignal | undefined): Promise<Slot> {
    const capacity = this.memory.byteLength;
    if (checkSize('byteLength', byteLength) > capacity) {
      const message = `A slot of ${byteLength} bytes can never fit in a pool of ${capacity}; make the pool larger, or send less`;
      throw new MemlaneError('LIMIT', message);
    }
    if (this.#bytesSinceCatchUp + byteLength >= catchUpBytes || byteLength > this.freeBytes / 2) {
      this.#bytesSinceCatchUp = 0;
      this.#progress.catchUp();
    }
    const slot = this.isAwaited ? undefined : this.#take(byteLength);
    if (!slot) return this.#wait(byteLength, signal);
    // Reading a field tells V8 the slot's class, which spares its promise the search for a `then`.
    this.#bytesSinceCatchUp += Math.max(slot.byteLength, minCountedBytes);
    return atOnce(slot);
  }

  free(block: Block): void {
    const size = this.#allocator.free(block);
    const next = this.#reservations.first;
    if (next && size >= next.byteLength) this.#grant();
  }

  #wait(byteLength: number, signal: AbortSignal | undefined): Promise<Slot> {
    const wait = this.#progress.wait<Slot>(signal, () => {
      const wasFirst = this.#reservations.first === place.item;
      this.#reservations.remove(place);
      if (wasFirst) this.#grant();
    });
    const place = this.#reservations.push({ byteLength, wait });
    return wait.promise;
  }

  #take(byteLength: number): Slot | undefined {
    const block = byteLength > 0 ? this.#allocator.allocate(byteLength) : undefined;
    return block || byteLength === 0 ? new Slot(new Span(this, block), byteLength) : undefined;
  }

  #grant(): void {
    for (let next; (next = this.#reservations.first);) {
      const slot = this.#take(next.byteLength);
      if (!slot) return;
      this.#reservations.shift();
      next.wait.resolve(slot);
    }
  }
}

/** Returns the slot to send, or `undefined` for a header alone. */
export function checkSlot(slot: unknown, pool: Pool | undefined): Slot | undefined {
  if (slot === null) return undefined;
  if (!(slot instanceof Slot)) throw invalidValue('slot', 'what reserve() returned, or null', slot);
  if (slot.live().memory === pool?.memory) return slot.byteLength > 0 ? slot : undefined;
  const message =
    'This slot is from another pool; send a slot of channel.reserve(), and reply with one of inbox.reserve()';
  throw new MemlaneError('INVALID_PARAM', message);
}

/** Releases `end` and its pool together, `end` first, whichever is released, or their context. */
export function ownPool(end: Resource, memory: Memory): void {
  const release = (): void => end.release();
  const stopListening = memory.context.resource.onRelease(release);
  memory.keep();
  memory.resource.onRelease(release);
  end.defer(() => memory.released);
  end.onRelease(() => {
    stopListening();
    memory.release();
  });
}
