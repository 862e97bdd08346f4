import { addon } from '../../base/addon.js';
import { Deferred } from '../../base/promises.js';
import { Segments } from '../../base/segments.js';
import { thresholds } from '../../thresholds.js';
import type { Block } from './arena.js';
import type { Gpu } from './gpu.js';
import type { DeviceSlab, PinnedSlab } from './slabs.js';
import type { Work } from './work-tracker.js';

export interface Increment {
  readonly address: number;
  readonly amount: bigint;
}

type Command = (stream: bigint, batch: Batch) => void;

const tick = Promise.resolve();

/**
 * The work submitted to one stream in one tick. It is launched together, and completes together.
 */
export class Batch implements Work {
  readonly #gpu: Gpu;
  readonly #maxDriverCopies: number;
  readonly #segments: Segments;
  readonly #commands: Command[] = [];
  readonly #increments: Increment[] = [];
  readonly #blocks: Block<PinnedSlab>[] = [];
  readonly #deviceBlocks: Block<DeviceSlab>[] = [];
  readonly #done = new Deferred();
  #probesContention = false;

  constructor(gpu: Gpu, maxDriverCopies: number, segments: Segments) {
    this.#gpu = gpu;
    this.#maxDriverCopies = maxDriverCopies;
    this.#segments = segments;
  }

  get done(): Promise<void> {
    return this.#done.promise;
  }

  /**
   * Copies that may be merged into one kernel launch, so their addresses are device pointers. Add to
   * it only in the batch's own tick.
   */
  get segments(): Segments {
    return this.#segments;
  }

  get commandCount(): number {
    return this.#commands.length;
  }

  command(enqueue: Command): this {
    this.#commands.push(enqueue);
    return this;
  }

  /** A memcpy between device pointers, which is merged with others into a kernel if `kernels` allows. */
  copy(source: number, target: number, byteLength: number, kernels = true): this {
    if (!kernels) return this.driverCopy(source, target, byteLength);
    this.#segments.add(source, target, byteLength);
    return this;
  }

  /** A memcpy that is never merged into a kernel. */
  driverCopy(source: number, target: number, byteLength: number): this {
    return this.command((stream) =>
      addon.cudaCopy(this.#gpu.context, stream, source, target, byteLength),
    );
  }

  /** Increments run last, and only if everything else was enqueued without error. */
  increment(address: number, amount: bigint): this {
    this.#increments.push({ address, amount });
    return this;
  }

  /** Pinned memory that is freed when the batch completes. */
  scratch(byteLength: number): Block<PinnedSlab> {
    const block = this.#gpu.scratch.allocate(byteLength);
    this.#blocks.push(block);
    return block;
  }

  /** The address of GPU memory that is freed when the batch completes. */
  deviceScratch(byteLength: number): number {
    const block = this.#gpu.deviceScratch.allocate(byteLength);
    this.#deviceBlocks.push(block);
    return block.start;
  }

  enqueue(stream: bigint): void {
    const { context, kernels, tracker, queues } = this.#gpu;
    const { count, byteLength, triples } = this.#segments;
    this.#probesContention =
      stream === queues.device.stream &&
      count === 1 &&
      byteLength <= thresholds.maxBounceBytes &&
      this.#commands.length === 0 &&
      tracker.isIdle(stream);

    for (const command of this.#commands) command(stream, this);
    if (count > this.#maxDriverCopies) {
      kernels.copySegments(stream, this, this.#segments);
    } else {
      for (let at = 0; at < 3 * count; at += 3) {
        addon.cudaCopy(context, stream, triples[at], triples[at + 1], triples[at + 2]);
      }
    }
    if (this.#increments.length > 0) kernels.addCounters(stream, this, this.#increments);
  }

  end(failure: { error: unknown } | undefined, runningTime: number): void {
    for (const block of this.#blocks) void this.#gpu.scratch.free(block);
    for (const block of this.#deviceBlocks) void this.#gpu.deviceScratch.free(block);
    if (this.#probesContention) this.#gpu.contention.observe(runningTime);
    if (failure) this.#done.reject(failure.error);
    else this.#done.resolve();
    this.#gpu.endUse();
  }
}

/** A stream, and the batch of work that is being collected for it. */
export class StreamQueue {
  readonly stream: bigint;
  readonly #gpu: Gpu;
  readonly #maxDriverCopies: number;
  readonly #segments = new Segments();
  #batch: Batch | undefined;

  /** @param maxDriverCopies A batch with more segments than this is copied by a kernel. */
  constructor(gpu: Gpu, stream: bigint, maxDriverCopies: number) {
    this.#gpu = gpu;
    this.stream = stream;
    this.#maxDriverCopies = maxDriverCopies;
  }

  get hasOpenBatch(): boolean {
    return this.#batch !== undefined;
  }

  /** This tick's batch. */
  get batch(): Batch {
    if (this.#batch) return this.#batch;
    this.#gpu.beginUse();
    const batch = new Batch(this.#gpu, this.#maxDriverCopies, this.#segments);
    void tick.then(() => this.#launch(batch));
    return (this.#batch = batch);
  }

  #launch(batch: Batch): void {
    this.#batch = undefined;
    try {
      this.#gpu.tracker.submit(this.stream, batch);
    } catch (error) {
      batch.end({ error }, 0);
    }
    // The code that opened the batch may have thrown before awaiting it.
    batch.done.catch(() => undefined);
    this.#segments.clear();
  }
}
