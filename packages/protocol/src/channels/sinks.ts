// Copies a stream's chunks into a slot. With `detach`, each is freed once it has been copied.
import { copyUncached, discard } from '@memlane/transport/internal';
import type { Slot } from './payload.js';

/** Takes a chunk. If it returns a promise, no chunk follows until that has resolved. */
export type Sink = (chunk: Uint8Array, offset: number) => Promise<void> | undefined;

/** A larger slot would not stay in the core's cache, and would evict the server's own data. */
const maxCachedBytes = 1 << 20;

/** Chunks for a GPU are gathered into copies of this size, which amortizes the driver's call. */
const uploadBytes = 1 << 20;

export function hostSink({ bytes }: Slot, detach: boolean): Sink {
  return (chunk, offset) => {
    if (bytes.length > maxCachedBytes) copyUncached(chunk, bytes.subarray(offset));
    else bytes.set(chunk, offset);
    if (detach) discard(chunk);
    return undefined;
  };
}

export function gpuSink(slot: Slot, detach: boolean): Sink {
  let chunks: Uint8Array[] = [];
  let uploaded = 0;
  return (chunk, offset) => {
    const end = offset + chunk.length;
    chunks.push(chunk);
    if (end - uploaded < Math.min(uploadBytes, slot.byteLength - uploaded) || end === uploaded)
      return undefined;
    const bytes = Buffer.concat(chunks);
    const target = slot.region.tensor('uint8', [bytes.length], { offset: uploaded });
    if (detach) chunks.forEach(discard);
    [chunks, uploaded] = [[], end];
    return slot.memory.context.copy(bytes, target, { kernels: false }).then(() => discard(bytes));
  };
}
