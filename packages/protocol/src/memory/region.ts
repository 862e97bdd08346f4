import { inspect } from 'node:util';
import type { Extent, Resource } from '@memlane/transport';
import type { DType } from '../tensors/dtypes.js';
import type { TensorOptions } from '../tensors/geometry.js';
import { Tensor } from '../tensors/tensor.js';
import type { Memory } from './memory.js';

/** A range of a `Memory`. It keeps the memory reachable, and is valid until that is released. */
export abstract class View {
  readonly #memory: Memory;
  readonly #extent: Extent;
  readonly #slot: Resource | undefined;

  // Subclasses' constructors are internal, so this is the one in the published declarations.
  protected constructor(memory: Memory, extent: Extent, slot?: Resource) {
    this.#memory = memory;
    this.#slot = slot;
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
    this.#slot?.checkNotReleased();
    const { address } = this.#memory;
    return address === null ? null : address + BigInt(this.offset);
  }

  /** A view of its bytes as elements of a type and a shape. */
  tensor<D extends DType>(dtype: D, shape: readonly number[], options?: TensorOptions): Tensor<D> {
    return Tensor.create(this, dtype, shape, options);
  }

  /** @internal */
  get extent(): Extent {
    this.#extent.mapping.checkNotReleased();
    this.#slot?.checkNotReleased();
    return this.#extent;
  }

  /** The channel's slot that it lies in, which whatever uses the bytes must hold. @internal */
  get slot(): Resource | undefined {
    return this.#slot;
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
  public constructor(memory: Memory, extent: Extent, slot?: Resource) {
    super(memory, extent, slot);
  }
}
