import { inspect } from 'node:util';
import { checkOptions, log, MemlaneError } from '@memlane/topology';
import { Resource } from '@memlane/transport';
import { asPromise, whileUsing } from '@memlane/transport/internal';
import { afterStream, deviceOfStream, streamHandle, type StreamLike } from '../kernels/stream.js';
import type { Memory } from '../memory/memory.js';
import { Region } from '../memory/region.js';
import { Fill, type FillOptions } from './fill.js';
import type { Json } from '../json.js';
import type { Span } from './pool.js';
import type { Receiver } from './receiver.js';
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
  readonly #offset: number;
  readonly #byteLength: number;
  #isReleased = false;
  #resource: Resource | undefined;
  #bytes: Uint8Array | undefined;

  // Subclasses' constructors are internal, so this is the one in the published declarations.
  protected constructor(memory: Memory, offset: number, byteLength: number) {
    this.#memory = memory;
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
    return new Region(this.#memory, extent, this.resource);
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
    return this.resource.released;
  }

  /** @internal */
  get memory(): Memory {
    return this.#memory;
  }

  /** What transfers, lists and streams hold. Most payloads need none. @internal */
  get resource(): Resource {
    if (this.#resource) return this.#resource;
    const resource = new Resource(this.noun);
    if (this.#isReleased) resource.release();
    else resource.defer(() => this.giveBack());
    return (this.#resource = resource);
  }

  /** Its name in messages. @internal */
  protected abstract get noun(): string;

  /** Called once, when nothing in this process can use the bytes through it. @internal */
  protected abstract giveBack(): void;

  /** @internal */
  get offset(): number {
    return this.#offset;
  }

  /** Invalidates it at once. A second call does nothing. */
  release(options?: ReleaseOptions): void {
    checkOptions('release', options, releaseOptions);
    const stream = options?.stream;
    if (this.#isReleased) return;
    if (stream !== undefined && this.#memory.resource.isAlive) {
      const reached = streamReached(this.#memory, stream);
      whileUsing([this.resource], () => reached).catch((error: unknown) => {
        log.warn(`a slot was released without waiting for its stream: ${String(error)}`);
      });
    }
    this.#isReleased = true;
    if (this.#resource) this.#resource.release();
    else this.giveBack();
  }

  [Symbol.dispose](): void {
    this.release();
  }

  /** Throws `RELEASED` if it or its channel has been released. @internal */
  live(): this {
    if (this.#isReleased || this.#memory.resource.isReleased) throw this.resource.releasedError();
    return this;
  }

  /** @internal */
  [inspect.custom](): string {
    const { byteLength, memory } = this;
    const attributes = { byteLength, type: memory.type, isReleased: this.#isReleased };
    return `${this.constructor.name} ${inspect(attributes)}`;
  }
}

/** Bytes to send. They return to the pool once the sender and every receiver have released them. */
export class Slot extends Payload {
  readonly #span: Span;
  #fill: Fill | undefined;

  /** @internal */
  public constructor(span: Span, byteLength: number) {
    super(span.pool.memory, span.block?.offset ?? 0, byteLength);
    this.#span = span;
  }

  /** @internal */
  get span(): Span {
    return this.#span;
  }

  /** Reads a Node stream, a web stream or any async iterable of exactly `byteLength` bytes. */
  fill(readable: AsyncIterable<Uint8Array>, options?: FillOptions): Promise<void> {
    return asPromise(() => {
      this.live();
      if (this.#fill?.hasEnded === false)
        throw new MemlaneError('INVALID_PARAM', 'This slot is being filled; await that fill first');
      return (this.#fill = new Fill(this, readable, options)).promise;
    });
  }

  /** Invalidates it at once, and rejects a pending `fill`. A second call does nothing. */
  override release(options?: ReleaseOptions): void {
    super.release(options);
    if (this.#fill?.hasEnded === false) this.#fill.fail(this.resource.releasedError());
    this.#fill = undefined;
  }

  /** @internal */
  protected get noun(): string {
    return 'slot';
  }

  /** @internal */
  protected giveBack(): void {
    this.#span.drop();
  }
}

/** The answer to a request. Its bytes lie in the receiver's pool, and outlive the receiver. */
export class Reply extends Payload {
  /** `undefined` if none was sent. */
  readonly header: Json | undefined;
  readonly #id: number;
  #receiver: Receiver | undefined;

  /** @internal */
  public constructor(memory: Memory, receiver: Receiver, record: IncomingRecord) {
    super(memory, record.offset, record.byteLength);
    this.header = record.header;
    this.#id = record.id;
    this.#receiver = receiver;
  }

  /** @internal */
  protected get noun(): string {
    return 'reply';
  }

  /** @internal */
  protected giveBack(): void {
    this.#receiver?.releaseReply(this.#id, this.byteLength);
    this.#receiver = undefined;
  }
}
