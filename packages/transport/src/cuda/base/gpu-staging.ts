import { MemlaneError } from '@memlane/topology';
import { Queue } from '../../base/queue.js';
import { allCompleted, Deferred, type Completion } from '../../base/promises.js';
import { releaseAll, Resource } from '../../base/resource.js';
import { clearTimeout, queueMicrotask, setTimeout, type Timer } from '../../base/timers.js';
import type { Slab } from './arena.js';

export type Direction = 'upload' | 'download';

/** The unit in which the driver allocates, and the largest buffer. */
const minBufferBytes = 2 << 20;
const maxBufferBytes = 16 << 20;

/** Milliseconds without a transfer after which the buffers are freed. Each takes 40 µs to allocate. */
const idleTime = 1000;

/** GPU memory in which scattered pieces are packed for DMA. It is taken when needed, up to a cap. */
export class GpuStaging extends Resource {
  readonly bufferBytes: number;
  /** 0 if the cap is too small for one buffer. */
  readonly maxBuffers: number;
  readonly #create: (byteLength: number) => Slab;
  readonly #idle: Slab[] = [];
  readonly #waiting = new Queue<{ byteLength: number; granted: Deferred<Slab[]> }>();
  readonly #transfers = { upload: 0, download: 0 };
  #lent = 0;
  #timer: Timer | undefined;
  #freed: Completion;

  constructor(maxBytes: number, create: (byteLength: number) => Slab) {
    super('GPU staging memory');
    // At least four buffers if they fit: two for each direction.
    const units = Math.max(Math.floor(maxBytes / 4 / minBufferBytes), 1);
    this.bufferBytes = Math.min(units * minBufferBytes, maxBufferBytes);
    this.maxBuffers = Math.floor(maxBytes / this.bufferBytes);
    this.#create = create;
    this.defer(() => this.#freeIdle());
  }

  /** Runs a transfer, which may `take` buffers and must `giveBack` each before it ends. */
  async use(direction: Direction, transfer: () => Promise<void>): Promise<void> {
    clearTimeout(this.#timer);
    this.#transfers[direction]++;
    try {
      await transfer();
    } finally {
      this.#transfers[direction]--;
      if (this.#transfers.upload + this.#transfers.download === 0)
        this.#timer = setTimeout(() => void this.#freeIdle(), idleTime).unref();
    }
  }

  /**
   * Resolves, in order of arrival, to the buffers for one kernel: for all of `byteLength` or a share
   * of it. There are none if the GPU is full.
   */
  take(byteLength: number): Promise<Slab[]> {
    const granted = new Deferred<Slab[]>();
    this.#waiting.push({ byteLength, granted });
    // Transfers that start in the same tick are then counted before the first gets its share.
    queueMicrotask(() => this.#grant());
    return granted.promise;
  }

  giveBack(buffer: Slab): void {
    this.#idle.push(buffer);
    this.#lent--;
    this.#grant();
  }

  #grant(): void {
    for (let next; (next = this.#waiting.first);) {
      const count = this.#shareFor(next.byteLength);
      if (count > this.maxBuffers - this.#lent) return;
      this.#waiting.shift();
      try {
        next.granted.resolve(this.#lend(count));
      } catch (error) {
        next.granted.reject(error);
      }
    }
  }

  /**
   * Each kernel costs a running model a context switch, so a lone transfer that fits gets a single
   * one. Otherwise a direction has two shares: the kernel works on one while the DMA moves the other.
   */
  #shareFor(byteLength: number): number {
    const { upload, download } = this.#transfers;
    const needed = Math.ceil(byteLength / this.bufferBytes);
    if (upload + download === 1 && this.#lent === 0 && needed <= this.maxBuffers) return needed;
    const shares = upload > 0 && download > 0 ? 4 : 2;
    return Math.min(needed, Math.max(Math.floor(this.maxBuffers / shares), 1));
  }

  #lend(count: number): Slab[] {
    try {
      while (this.#idle.length < count) this.#idle.push(this.#create(this.bufferBytes));
    } catch (error) {
      if (!(error instanceof MemlaneError) || error.code !== 'NO_MEMORY') throw error;
    }
    const buffers = this.#idle.splice(0, count);
    this.#lent += buffers.length;
    return buffers;
  }

  #freeIdle(): Completion {
    clearTimeout(this.#timer);
    const released = releaseAll(this.#idle.splice(0));
    return (this.#freed = allCompleted([this.#freed, released]));
  }
}
