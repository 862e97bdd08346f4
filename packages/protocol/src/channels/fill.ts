// Reads a stream into a slot.
import { finished, Readable } from 'node:stream';
import { invalidValue, MemlaneError } from '@memlane/topology';
import { onAbort } from '@memlane/transport/internal';
import type { Slot } from './payload.js';

/** Chunks for a GPU are gathered into copies of this size, which amortizes the driver's call. */
const uploadBytes = 1 << 20;

/** Takes a chunk. If it returns a promise, no chunk follows until that has resolved. */
type Sink = (chunk: Uint8Array, offset: number) => Promise<void> | undefined;

export function fill(
  slot: Slot,
  readable: unknown,
  signal: AbortSignal | undefined,
): Promise<void> {
  const source = toReadable(readable);
  const sink = slot.memory.type === 'host' ? hostSink(slot) : gpuSink(slot);
  return new Promise((resolve, reject) => {
    let filled = 0;
    let uploading = Promise.resolve();
    let hasEnded = false;

    // The stream is left paused, not destroyed, so that an HTTP server can still answer.
    const end = (outcome: () => void): void => {
      hasEnded = true;
      source.off('data', onData).pause();
      for (const stop of stops) stop();
      uploading.then(outcome).catch(reject);
    };
    const fail = (reason: unknown): void => end(() => reject(reason));

    const onData = (chunk: unknown): void => {
      try {
        slot.live();
        if (!ArrayBuffer.isView(chunk))
          throw invalidValue("the stream's chunks", 'bytes', typeof chunk);
        if (filled + chunk.byteLength > slot.byteLength) throw tooLong(slot);
        const pending = sink(
          new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.byteLength),
          filled,
        );
        filled += chunk.byteLength;
        if (!pending) return;
        source.pause();
        uploading = pending;
        pending.then(() => hasEnded || source.resume(), fail);
      } catch (error) {
        fail(error);
      }
    };
    const stops = [
      finished(source, { writable: false }, (error) => {
        if (error || filled < slot.byteLength) fail(tooShort(slot, filled, error));
        else end(resolve);
      }),
      onAbort(signal, () => fail(signal?.reason)),
      slot.resource.onRelease(() => fail(slot.resource.releasedError())),
    ];
    source.on('data', onData).resume();
  });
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

function hostSink({ bytes }: Slot): Sink {
  return (chunk, offset) => {
    bytes.set(chunk, offset);
    return undefined;
  };
}

function gpuSink(slot: Slot): Sink {
  let chunks: Uint8Array[] = [];
  let uploaded = 0;
  return (chunk, offset) => {
    const end = offset + chunk.length;
    chunks.push(chunk);
    if (end - uploaded < Math.min(uploadBytes, slot.byteLength - uploaded) || end === uploaded)
      return undefined;
    const bytes = Buffer.concat(chunks);
    const target = slot.region.tensor('uint8', [bytes.length], { offset: uploaded });
    [chunks, uploaded] = [[], end];
    return slot.memory.context.copy(bytes, target, { kernels: false });
  };
}

function tooLong({ byteLength }: Slot): MemlaneError {
  const message = `The stream is too long: it has more than the slot's ${byteLength} bytes; reserve its whole length`;
  return new MemlaneError('INVALID_PARAM', message);
}

function tooShort({ byteLength }: Slot, filled: number, cause: unknown): MemlaneError {
  const ending = cause instanceof Error ? `failed (${cause.message})` : 'ended';
  const message = `The stream is too short: it ${ending} after ${filled} of the slot's ${byteLength} bytes`;
  return new MemlaneError('INVALID_PARAM', message, cause ? { cause } : undefined);
}
