// Reads a stream into a slot.
import { finished, Readable } from 'node:stream';
import { checkBoolean, checkOptions, invalidValue, MemlaneError } from '@memlane/topology';
import { checkNotAborted, Deferred, onAbort } from '@memlane/transport/internal';
import type { Slot } from './payload.js';
import { gpuSink, hostSink, type Sink } from './sinks.js';

export interface FillOptions {
  /**
   * Frees each chunk as soon as it has been copied, by detaching its `ArrayBuffer`. Set it only if
   * nothing else uses the chunks.
   */
  readonly detach?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

const fillOptions = ['detach', 'signal'];

/** Reads one stream into a slot. It ends with the stream, its signal, or the slot's release. */
export class Fill {
  readonly #slot: Slot;
  readonly #source: Readable;
  readonly #sink: Sink;
  readonly #outcome = new Deferred();
  readonly #stopWatching: (() => void) | undefined;
  readonly #stopListening: (() => void) | undefined;
  #filled = 0;
  #uploading: Promise<void> | undefined;
  #hasEnded = false;

  constructor(slot: Slot, readable: unknown, options: FillOptions | undefined) {
    checkOptions('fill', options, fillOptions);
    const detach = checkBoolean('detach', options?.detach ?? false);
    const signal = checkNotAborted(options?.signal);
    const source = toReadable(readable);
    this.#slot = slot;
    this.#source = source;
    this.#sink = (slot.memory.type === 'host' ? hostSink : gpuSink)(slot, detach);
    this.#stopListening = signal && onAbort(signal, () => this.fail(signal.reason));
    // For a stream that is still open, `finished` would cost more than copying a small body.
    if (source.readable)
      source.on('end', this.#onEnd).on('error', this.#onEnd).on('close', this.#onClose);
    else this.#stopWatching = finished(source, { writable: false }, this.#onEnd);
    source.on('data', this.#onData).resume();
  }

  get promise(): Promise<void> {
    return this.#outcome.promise;
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  /** It leaves the stream paused, not destroyed, so that an HTTP server can still answer. */
  fail(reason: unknown): void {
    if (this.#hasEnded) return;
    this.#source.off('data', this.#onData).pause();
    this.#source.off('end', this.#onEnd).off('error', this.#onEnd).off('close', this.#onClose);
    this.#end(() => this.#outcome.reject(reason));
  }

  #end(settle: () => void): void {
    this.#hasEnded = true;
    this.#stopWatching?.();
    this.#stopListening?.();
    if (this.#uploading) this.#uploading.then(settle).catch(this.#outcome.reject);
    else settle();
  }

  readonly #onData = (chunk: unknown): void => {
    try {
      const { byteLength } = this.#slot.live();
      const bytes = toBytes(chunk);
      const offset = this.#filled;
      if ((this.#filled += bytes.length) > byteLength) throw tooLong(byteLength);
      const uploading = this.#sink(bytes, offset);
      if (uploading) this.#pauseFor(uploading);
    } catch (error) {
      this.fail(error);
    }
  };

  #pauseFor(uploading: Promise<void>): void {
    this.#source.pause();
    this.#uploading = uploading;
    uploading.then(
      () => this.#hasEnded || this.#source.resume(),
      (error: unknown) => this.fail(error),
    );
  }

  readonly #onEnd = (error?: unknown): void => {
    if (this.#hasEnded) return;
    const { byteLength } = this.#slot;
    if (error || this.#filled < byteLength) this.fail(tooShort(byteLength, this.#filled, error));
    else this.#end(this.#outcome.resolve);
  };

  readonly #onClose = (): void => {
    if (!this.#hasEnded) this.#onEnd(new Error('Premature close'));
  };
}

function toBytes(chunk: unknown): Uint8Array {
  if (chunk instanceof Uint8Array) return chunk;
  if (!ArrayBuffer.isView(chunk)) throw invalidValue("the stream's chunks", 'bytes', typeof chunk);
  return new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.byteLength);
}

function toReadable(readable: unknown): Readable {
  if (readable instanceof Readable) return readable;
  const iterable = readable as Partial<AsyncIterable<unknown>> | null | undefined;
  if (typeof iterable?.[Symbol.asyncIterator] !== 'function')
    throw invalidValue('readable', 'a stream or an async iterable', readable);
  // The wrapper is ours, so a failure after `fill` has ended has nobody else to hear it.
  return Readable.from(iterable as AsyncIterable<unknown>, { highWaterMark: 1 }).on(
    'error',
    () => undefined,
  );
}

function tooLong(byteLength: number): MemlaneError {
  const message = `The stream is too long: it has more than the slot's ${byteLength} bytes; reserve its whole length`;
  return new MemlaneError('INVALID_PARAM', message);
}

function tooShort(byteLength: number, filled: number, cause: unknown): MemlaneError {
  const ending = cause instanceof Error ? `failed (${cause.message})` : 'ended';
  const message = `The stream is too short: it ${ending} after ${filled} of the slot's ${byteLength} bytes`;
  return new MemlaneError('INVALID_PARAM', message, cause ? { cause } : undefined);
}
