import { createCipheriv } from 'node:crypto';
import { createContext, type Context, type Memory, type MemoryType } from '@memlane/protocol';

/**
 * Where a transfer should have put each block: `byteLengths[i]` bytes from offset `from[i]` of the
 * test data belong at offset `to[i]` of the target.
 */
export interface Placement {
  readonly from: ArrayLike<number>;
  readonly to: ArrayLike<number>;
  readonly byteLengths: ArrayLike<number>;
}

/** The placement of a plain copy: one block, at offset 0 on both sides. */
export const contiguousPlacement = (byteLength: number): Placement => ({
  from: [0],
  to: [0],
  byteLengths: [byteLength],
});

/** The state of each of the two benchmark processes: a context, and the same random test data. */
export class PerfProcess {
  readonly #keepAliveContext = createContext();
  /**
   * One byte of the default memory type, which keeps the GPU's primary context alive between
   * scenarios.
   */
  readonly keepAlive = this.#keepAliveContext.allocate(1);
  #context: Context | undefined;
  #data: Buffer = Buffer.alloc(0);
  #scratch: Buffer = Buffer.alloc(0);

  /** The current scenario's context, created on first use. */
  get context(): Context {
    return (this.#context ??= createContext());
  }

  /** Makes the next scenario share and open keys over UCX. Call it before the scenario starts. */
  useNetwork(): void {
    this.#context = createContext({ listen: { host: '127.0.0.1' }, transports: ['ucx'] });
  }

  data(byteLength: number): Buffer {
    if (this.#data.length < byteLength) {
      const cipher = createCipheriv('aes-128-ctr', Buffer.alloc(16, 1), Buffer.alloc(16));
      this.#data = cipher.update(Buffer.alloc(byteLength));
    }
    return this.#data.subarray(0, byteLength);
  }

  /** A zeroed buffer. Every call returns the same pages, because faulting in new ones is slow. */
  scratch(byteLength: number): Buffer {
    if (this.#scratch.length < byteLength) return (this.#scratch = Buffer.alloc(byteLength));
    return this.#scratch.subarray(0, byteLength).fill(0);
  }

  /** Allocates memory and fills it with the test data from `offset` on. */
  async allocateWithData(byteLength: number, type: MemoryType, offset = 0): Promise<Memory> {
    const memory = this.context.allocate(byteLength, { type });
    await this.context.copy(this.data(offset + byteLength).subarray(offset), memory);
    return memory;
  }

  /** Throws unless `memory` holds the test data at the offsets in `placement`. */
  async verify(memory: Memory, placement: Placement): Promise<void> {
    const bytes = this.scratch(memory.byteLength);
    await this.context.copy(memory, bytes);
    this.verifyBytes(bytes, placement);
  }

  verifyBytes(bytes: Buffer, { from, to, byteLengths }: Placement): void {
    const data = this.data(
      Array.from(from).reduce((end, offset, i) => Math.max(end, offset + byteLengths[i]), 0),
    );
    for (let i = 0; i < from.length; i++) {
      if (
        bytes.compare(data, from[i], from[i] + byteLengths[i], to[i], to[i] + byteLengths[i]) === 0
      )
        continue;
      throw new Error(`the ${byteLengths[i]} bytes at offset ${to[i]} did not arrive intact`);
    }
  }

  /** Releases everything that the scenario created. */
  async reset(): Promise<void> {
    const context = this.#context;
    this.#context = undefined;
    context?.release();
    await context?.released;
  }

  async close(): Promise<void> {
    this.#keepAliveContext.release();
    await this.reset();
  }
}
