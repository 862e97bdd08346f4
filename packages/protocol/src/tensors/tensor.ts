import { inspect } from 'node:util';
import { checkSize, invalidValue, MemlaneError } from '@memlane/topology';
import type { Resource } from '@memlane/transport';
import { Stack, type Layout } from '@memlane/transport/internal';
import { Blocks } from '../memory/blocks.js';
import type { Memory } from '../memory/memory.js';
import type { View } from '../memory/region.js';
import { dtypes, type ArrayOf, type DType } from './dtypes.js';
import {
  byteLayoutOf,
  checkGeometry,
  checkWholeBytes,
  type Geometry,
  type TensorOptions,
} from './geometry.js';

/** Describes bytes of a `Memory`, and computes nothing. It is valid until the memory is released. */
export class Tensor<D extends DType = DType> {
  readonly #memory: Memory;
  readonly #slot: Resource | undefined;
  readonly #geometry: Geometry<D>;
  readonly #layout: Layout;
  #stack: Stack | undefined;

  /** @internal */
  static create<D extends DType>(
    { memory, extent: within, slot }: View,
    dtype: D,
    shape: readonly number[],
    options?: TensorOptions,
  ): Tensor<D> {
    const geometry = checkGeometry(within.byteLength, dtype, shape, options);
    return new Tensor(memory, { ...geometry, offset: within.offset + geometry.offset }, slot);
  }

  private constructor(memory: Memory, geometry: Geometry<D>, slot: Resource | undefined) {
    memory.live();
    slot?.checkNotReleased();
    Object.freeze(geometry.shape);
    Object.freeze(geometry.strides);
    this.#memory = memory;
    this.#slot = slot;
    this.#geometry = geometry;
    this.#layout = byteLayoutOf(geometry);
  }

  get memory(): Memory {
    return this.#memory;
  }

  /** Of its first element, in bytes from the start of the memory. */
  get offset(): number {
    return this.#geometry.offset;
  }

  get dtype(): D {
    return this.#geometry.dtype;
  }

  get shape(): readonly number[] {
    return this.#geometry.shape;
  }

  /** In elements. */
  get strides(): readonly number[] {
    return this.#geometry.strides;
  }

  /** The bytes of its elements, without the gaps between them. */
  get byteLength(): number {
    return this.#layout.byteLength;
  }

  /** A dense host tensor's elements, with no copy. Releasing the memory detaches the array. */
  get array(): ArrayOf<D> {
    this.#slot?.checkNotReleased();
    const { arrayBuffer } = this.#memory;
    const { offset, dtype, shape, strides, byteLength } = this;
    const Elements: TypedArrayClass = dtypes[dtype][1];
    const size = Elements.BYTES_PER_ELEMENT;
    if (this.#layout.axes.length > 0) {
      const message = `Only a dense, row-major tensor has an array, and shape [${shape.join(', ')}] with strides [${strides.join(', ')}] is not one; copy it to a typed array`;
      throw new MemlaneError('UNSUPPORTED', message);
    }
    if (offset % size === 0)
      return new Elements(arrayBuffer, offset, byteLength / size) as ArrayOf<D>;
    const message = `A ${dtype} array must start at a multiple of ${size} bytes, not at ${offset}; copy the tensor to a typed array`;
    throw new MemlaneError('UNSUPPORTED', message);
  }

  /** The indices from `start` up to `end` of one axis. With no `end`, it runs to the last. */
  slice(axis: number, start: number, end?: number): Tensor<D> {
    const length = this.shape[this.#checkAxis('axis', axis)];
    const [first, last] = [
      checkSize('start', start),
      checkSize('end', end === undefined ? length : end),
    ];
    if (first > last || last > length) {
      const message = `Axis ${axis} has ${length} indices, so it has no slice from ${first} to ${last}`;
      throw new MemlaneError('OUT_OF_RANGE', message);
    }
    const offset = first < last ? this.#offsetAt(axis, first) : this.offset;
    return this.#with({ offset, shape: this.shape.with(axis, last - first) });
  }

  /** Axis `i` of the result is axis `axes[i]` of this tensor. */
  permute(...axes: number[]): Tensor<D> {
    const { shape, strides } = this;
    const order = axes.map((axis, i) => this.#checkAxis(`axes[${i}]`, axis));
    if (order.length !== shape.length || new Set(order).size !== shape.length) {
      const message = `permute takes each of the ${shape.length} axes once, not [${order.join(', ')}]`;
      throw new MemlaneError('INVALID_PARAM', message);
    }
    return this.#with({
      shape: order.map((axis) => shape[axis]),
      strides: order.map((axis) => strides[axis]),
    });
  }

  /** Block `i` is index `i` of the axis: its bytes, in this tensor's row-major order. */
  blocks(axis: number): Blocks<Tensor<D>> {
    const count = this.shape[this.#checkAxis('axis', axis)];
    const [shape, strides] = [this.shape, this.strides].map((each) => each.toSpliced(axis, 1));
    const blockAt = (index: number): Tensor<D> =>
      this.#with({ offset: this.#offsetAt(axis, index), shape, strides });
    const { offset } = this;
    const blockStride = this.#offsetAt(axis, 1) - offset;
    const part = { mapping: this.#memory.live(), offset, blockStride, layout: blockAt(0).#layout };
    return Blocks.ofStack(new Stack(count, [part]), blockAt, this.#slot ? [this.#slot] : []);
  }

  /** From its first byte to the end of its last, gaps included. @internal */
  get spanBytes(): number {
    return this.#layout.spanBytes;
  }

  /** The whole tensor as one element. @internal */
  get stack(): Stack {
    this.#slot?.checkNotReleased();
    const part = { mapping: this.#memory.live(), offset: this.offset, layout: this.#layout };
    return (this.#stack ??= new Stack(1, [{ ...part, blockStride: 0 }]));
  }

  /** As for a `Region`. @internal */
  get slot(): Resource | undefined {
    return this.#slot;
  }

  /** @internal */
  [inspect.custom](): string {
    return `Tensor ${inspect({ ...this.#geometry, memory: this.#memory })}`;
  }

  #with(changes: Partial<Geometry<D>>): Tensor<D> {
    return new Tensor(this.#memory, { ...this.#geometry, ...changes }, this.#slot);
  }

  /** An empty tensor's offset stays where it is, which is inside the memory. */
  #offsetAt(axis: number, index: number): number {
    if (this.byteLength === 0) return this.offset;
    return checkWholeBytes(
      this.dtype,
      this.offset + index * this.strides[axis] * dtypes[this.dtype][0],
    );
  }

  #checkAxis(name: string, axis: number): number {
    const { length } = this.shape;
    if (checkSize(name, axis) < length) return axis;
    throw invalidValue(name, `less than ${length}, the number of axes`, axis);
  }
}

interface TypedArrayClass {
  new (buffer: ArrayBuffer, byteOffset: number, length: number): ArrayBufferView;
  readonly BYTES_PER_ELEMENT: number;
}
