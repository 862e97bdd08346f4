import { inspect } from 'node:util';
import { checkOptions, log } from '@memlane/topology';
import type { Resource } from '@memlane/transport';
import { whileUsing } from '@memlane/transport/internal';
import { afterStream, deviceOfStream, streamHandle, type StreamLike } from '../kernels/stream.js';
import type { Memory } from '../memory/memory.js';
import { Region } from '../memory/region.js';
import { fill } from './fill.js';
import type { Json } from '../json.js';
import { signalOf, type SignalOptions } from './progress.js';
import type { IncomingRecord } from './ring.js';

export interface ReleaseOptions {
  /** The bytes are not reused until the work that is queued on this CUDA stream has completed. */
  readonly stream?: StreamLike | undefined;
}

const releaseOptions = ['stream'];

/** Resolves once a stream's queued work has completed. A bad stream is an exception, at once. */
export function streamReached(pool: Memory, stream: StreamLike): Promise<void> {
  const { resource: mapping, context } = pool;
  streamHandle(stream);
  context.resource.requireCompute(deviceOfStream(stream, [mapping]));
  return afterStream(context.resource, { stream }, [mapping], () => undefined);
}

/** A range of a pool. It is never garbage-collected: call `release()`. */
export abstract class Payload {
  readonly #memory: Memory;
  readonly #resource: Resource;
  readonly #offset: number;
  readonly #byteLength: number;
  #bytes: Uint8Array | undefined;

  // Subclasses' constructors are internal, so this is the one in the published declarations.
  protected constructor(memory: Memory, resource: Resource, offset: number, byteLength: number) {
    this.#memory = memory;
    this.#resource = resource;
    this.#offset = offset;
    this.#byteLength = byteLength;
  }

  /** 0 for a header alone. */
  get byteLength(): number {
    return this.#byteLength;
  }

  /** For transfers, lists and kernels, which hold the bytes for as long as they use them. */
  get region(): Region {
    const extent = {
      mapping: this.live().#memory.resource,
      offset: this.#offset,
      byteLength: this.#byteLength,
    };
    return new Region(this.#memory, extent, this.#resource);
  }

  /** Host memory's bytes, with no copy. After `release()` the array shows other messages' bytes. */
  get bytes(): Uint8Array {
    this.live();
    return (this.#bytes ??=
      this.#byteLength > 0
        ? new Uint8Array(this.#memory.arrayBuffer, this.#offset, this.#byteLength)
        : new Uint8Array());
  }

  /** Resolves after `release()`, once this process has stopped using the bytes. */
  get released(): Promise<void> {
    return this.#resource.released;
  }

  /** @internal */
  get memory(): Memory {
    return this.#memory;
  }

  /** @internal */
  get resource(): Resource {
    return this.#resource;
  }

  /** @internal */
  get offset(): number {
    return this.#offset;
  }

  /** Invalidates it at once. A second call does nothing. */
  release(options?: ReleaseOptions): void {
    checkOptions('release', options, releaseOptions);
    const stream = options?.stream;
    if (stream !== undefined && !this.#resource.isReleased && this.#memory.resource.isAlive) {
      const reached = streamReached(this.#memory, stream);
      whileUsing([this.#resource], () => reached).catch((error: unknown) => {
        log.warn(`a slot was released without waiting for its stream: ${String(error)}`);
      });
    }
    this.#resource.release();
  }

  [Symbol.dispose](): void {
    this.release();
  }

  /** Throws `RELEASED` if it or its channel has been released. @internal */
  live(): this {
    this.#resource.checkNotReleased();
    if (this.#memory.resource.isReleased) throw this.#resource.releasedError();
    return this;
  }

  /** @internal */
  [inspect.custom](): string {
    const { byteLength, memory, resource } = this;
    const attributes = { byteLength, type: memory.type, isReleased: resource.isReleased };
    return `${this.constructor.name} ${inspect(attributes)}`;
  }
}

/** Bytes to send. They return to the pool once the sender and every receiver have released them. */
export class Slot extends Payload {
  /** @internal */
  public constructor(memory: Memory, resource: Resource, offset: number, byteLength: number) {
    super(memory, resource, offset, byteLength);
  }

  /** Reads a Node stream, a web stream or any async iterable of exactly `byteLength` bytes. */
  async fill(readable: AsyncIterable<Uint8Array>, options?: SignalOptions): Promise<void> {
    await fill(this.live(), readable, signalOf('fill', options));
  }
}

/** The answer to a request. Its bytes lie in the receiver's pool, and outlive the receiver. */
export class Reply extends Payload {
  /** `undefined` if none was sent. */
  readonly header: Json | undefined;

  /** @internal */
  public constructor(memory: Memory, resource: Resource, record: IncomingRecord) {
    super(memory, resource, record.offset, record.byteLength);
    this.header = record.header;
  }
}
