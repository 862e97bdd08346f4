import { inspect } from 'node:util';
import { checkSize, type MemoryType, type SysDevice } from '@memlane/topology';
import type { Access, Extent, Mapping, Opened, RawHandle } from '@memlane/transport';
import type { Importer } from '@memlane/transport/internal';
import type { Context } from '../context/context.js';
import { ResourceHandle } from '../context/resource-handle.js';
import { parseKey } from '../keys/key-text.js';
import { revoke, share, type ShareOptions } from '../keys/sharing.js';
import { describedTensor } from '../tensors/description.js';
import type { DType } from '../tensors/dtypes.js';
import type { TensorOptions } from '../tensors/geometry.js';
import { Tensor } from '../tensors/tensor.js';
import { Blocks, type BlocksOptions } from './blocks.js';
import { Counter } from './counter.js';
import { Owner } from './owner.js';
import { Region } from './region.js';

/** Also keeps each memory reachable for as long as its buffer is. */
const memoryByBuffer = new WeakMap<ArrayBufferLike, Memory>();

/** The memory whose `arrayBuffer` this is, if any. */
export const memoryOfBuffer = (buffer: ArrayBufferLike): Memory | undefined =>
  memoryByBuffer.get(buffer);

/** Memory that a context has allocated, wrapped or opened. */
export class Memory extends ResourceHandle {
  /** @internal */
  declare readonly resourceType: Mapping;
  readonly #context: Context;
  readonly #extent: Extent;
  readonly #owner: Owner;
  readonly #isStrict: boolean;
  readonly #description: unknown;
  #buffer: ArrayBuffer | undefined;

  /** @internal */
  constructor(context: Context, mapping: Mapping, opened?: Opened, isStrict = false) {
    super(
      context.resource.resources.add(mapping),
      mapping.origin === 'registered' ? 0 : mapping.byteLength,
    );
    this.#context = context;
    this.#extent = { mapping, offset: 0, byteLength: mapping.byteLength };
    this.#owner = Owner.of(opened?.tenancy);
    this.#description = opened?.tensor;
    this.#isStrict = isStrict;
  }

  get byteLength(): number {
    return this.resource.byteLength;
  }

  get type(): MemoryType {
    return this.resource.type;
  }

  /** The GPU that the memory is on. `null` for host memory, and across a network. */
  get device(): SysDevice | null {
    return this.resource.device;
  }

  /** What this process may do with it. */
  get access(): Access {
    return this.resource.access;
  }

  /** The name of the domain that reaches it. */
  get transport(): string {
    return this.resource.domain.name;
  }

  /**
   * `null` across a network. After this is read, the memory is not garbage-collected: call
   * `release()`.
   */
  get address(): bigint | null {
    const { address } = this.live();
    this.keep();
    return address;
  }

  /** Host memory's bytes, with no copy. `release()` detaches it. */
  get arrayBuffer(): ArrayBuffer {
    const mapping = this.live();
    // The previous buffer is detached if the user has transferred it.
    if (!this.#buffer?.byteLength) {
      this.#buffer = mapping.createArrayBuffer({ strict: this.#isStrict });
      memoryByBuffer.set(this.#buffer, this);
    }
    return this.#buffer;
  }

  /**
   * Aborts with `PEER_GONE` when the owner of opened memory releases it or dies. The bytes stay
   * usable, unless they are across a network.
   */
  get ownerGone(): AbortSignal {
    return this.#owner.signal;
  }

  /**
   * Who has opened it through this context's keys and still holds it, with one entry for each open.
   * It also works after `release()`.
   */
  get importers(): Importer[] {
    const { offers } = this.#context.resource.keys;
    return offers.flatMap((offer) => offer.importersOf(this.resource));
  }

  /** @internal */
  get context(): Context {
    return this.#context;
  }

  /** @internal */
  get owner(): Owner {
    return this.#owner;
  }

  /** @internal */
  get extent(): Extent {
    this.live();
    return this.#extent;
  }

  /** A view of a range. With no `byteLength`, it runs to the end. */
  region(offset: number, byteLength?: number): Region {
    const mapping = this.live();
    const start = checkSize('offset', offset);
    const length =
      byteLength === undefined
        ? Math.max(mapping.byteLength - start, 0)
        : checkSize('byteLength', byteLength);
    mapping.checkRange(start, length);
    return new Region(this, { mapping, offset: start, byteLength: length });
  }

  /** Many equal regions for a mem list, without an object for each. */
  blocks(byteLength: number, options?: BlocksOptions): Blocks {
    return Blocks.ofMemory(this, byteLength, options);
  }

  /** A view of its bytes as elements of a type and a shape. */
  tensor<D extends DType>(dtype: D, shape: readonly number[], options?: TensorOptions): Tensor<D>;
  /** The tensor that the key was made from, with its dtype, shape and strides. */
  tensor(): Tensor;
  tensor(...args: [] | [DType, readonly number[], (TensorOptions | undefined)?]): Tensor {
    if (args.length === 0) return describedTensor(this, this.#description);
    return Tensor.create(this.region(0), ...args);
  }

  /** The 8 aligned bytes at `offset`, as an unsigned counter. */
  counter(offset: number): Counter {
    return new Counter(this, {
      mapping: this.live(),
      offset: checkSize('offset', offset),
      byteLength: 8,
    });
  }

  /**
   * Returns a new key, with which another process can open this memory. Treat it as a secret. If
   * this memory was itself opened, the context must listen, and relays it over the network.
   */
  share(options?: ShareOptions): string {
    const key = share(this, options, this.#description);
    this.keep();
    return key;
  }

  /**
   * The 64-byte handle of `'legacy'` memory, for a program that knows nothing of memlane. Such a
   * program is not counted as a holder: call `release()` only after it has closed the handle.
   */
  cudaIpcHandle(): RawHandle {
    const mapping = this.live();
    const raw = this.#context.resource.requireCudaHandles().get(mapping);
    this.keep();
    return raw;
  }

  /** Stops the key from being opened again. Resolves when its importers have all released it. */
  async revoke(key: string): Promise<void> {
    await revoke(this.#context.resource, [this.live()], parseKey(key));
  }

  /** @internal */
  [inspect.custom](): string {
    const { byteLength, type, transport, access, resource } = this;
    const device = this.device && String(this.device);
    const attributes = {
      byteLength,
      type,
      device,
      transport,
      access,
      isReleased: resource.isReleased,
    };
    return `Memory ${inspect(attributes)}`;
  }
}
