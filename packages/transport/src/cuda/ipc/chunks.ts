// The importer's side of a range over several VMM allocations, each of which is a chunk.
import type { CudaContext, CudaMemory, Fd, Message } from '@memlane/native';
import { addon } from '../../base/addon.js';
import { allCompleted } from '../../base/promises.js';
import type { PackedKey } from '../../domain/contract.js';
import { malformedGrant } from '../../keys/messages.js';
import { handleBytes, type Details } from './details.js';

type ChunksDetails = Details & { readonly method: 'chunks' };

interface Chunk {
  readonly byteLength: number;
  /** An fd, or a fabric handle. */
  readonly shareable: Fd | Uint8Array;
}

const sizeBytes = 8;

/** Reserves one range, and maps the owner's chunks into it end to end. */
export async function importChunks(
  context: CudaContext,
  { baseBytes, handleType }: ChunksDetails,
  { access, nextBatch }: PackedKey,
): Promise<CudaMemory> {
  if (!nextBatch) throw malformedGrant('has no chunks');
  const range = await addon.cudaReserveAsync(context, baseBytes);
  try {
    for (let bytesLeft = baseBytes; bytesLeft > 0;) {
      const batch = await nextBatch();
      for (const { shareable, byteLength } of decodeChunks(batch, handleType, bytesLeft)) {
        await addon.cudaAppendChunkAsync(range, shareable, byteLength, access === 'read-write');
        bytesLeft -= byteLength;
      }
      await allCompleted(batch.descriptors.map((fd) => addon.release(fd)));
    }
    return range;
  } catch (error) {
    await addon.release(range);
    throw error;
  }
}

/** The chunks of a batch, which must fit in `bytesLeft`. */
export function decodeChunks(
  { bytes, descriptors: fds }: Message,
  handleType: ChunksDetails['handleType'],
  bytesLeft: number,
): Chunk[] {
  const hasFds = handleType === 'fd';
  const recordBytes = sizeBytes + (hasFds ? 0 : handleBytes);
  const records = Buffer.from(bytes);
  const chunks = Array.from({ length: Math.floor(records.length / recordBytes) }, (_, i) => {
    const record = records.subarray(i * recordBytes, (i + 1) * recordBytes);
    const byteLength = Number(record.readBigUInt64LE());
    return { byteLength, shareable: hasFds ? fds[i] : record.subarray(sizeBytes) };
  });
  const isValid =
    chunks.length > 0 &&
    records.length % recordBytes === 0 &&
    fds.length === (hasFds ? chunks.length : 0) &&
    chunks.every(({ byteLength }) => byteLength > 0) &&
    chunks.reduce((sum, { byteLength }) => sum + byteLength, 0) <= bytesLeft;
  if (isValid) return chunks;
  throw malformedGrant('does not describe chunks of CUDA memory');
}
