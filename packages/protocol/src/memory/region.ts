import { inspect } from 'node:util';
import type { Extent } from '@memlane/transport';
import type { DType } from '../tensors/dtypes.js';
import type { TensorOptions } from '../tensors/geometry.js';
import { Tensor } from '../tensors/tensor.js';
import type { Memory } from './memory.js';

/** A range of a `Memory`. It keeps the memory reachable, and is valid until that is released. */
export abstract class View {
  readonly #memory: Memory;
  readonly #extent: Extent;

  // Subclasses' constructors are internal, so this is the one in the published declarations.
  protected constructor(memory: Memory, extent: Extent) {
    this.#memory = memory;
    this.#extent = extent;
  }

  get memory(): Memory {
    return this.#memory;
  }

  get offset(): number {
    return this.#extent.offset;
  }

  get byteLength(): number {
    return this.#extent.byteLength;
  }

  /** As with `memory.address`, reading this exempts the memory from garbage collection. */
  get address(): bigint | null {
    const { address } = this.#memory;
    return address === null ? null : address + BigInt(this.offset);
  }

  /** A view of its bytes as elements of a type and a shape. */
  tensor<D extends DType>(dtype: D, shape: readonly number[], options?: TensorOptions): Tensor<D> {
    return Tensor.create(this.memory, this.extent, dtype, shape, options);
  }

  /** @internal */
  get extent(): Extent {
    this.#extent.mapping.checkNotReleased();
    return this.#extent;
  }

  /** @internal */
  [inspect.custom](): string {
    const { offset, byteLength, memory } = this;
    return `${this.constructor.name} ${inspect({ offset, byteLength, memory })}`;
  }
}

/** Returned by `Memory.region`. It can be a side of a copy, or an element of a mem list. */
export class Region extends View {
  /** @internal */
  public constructor(memory: Memory, extent: Extent) {
    super(memory, extent);
  }
}
