// Places a checkpoint's tensors in one allocation, and cuts the reads into chunks.
import { roundUp } from '@memlane/transport/internal';
import type { Entry } from '../tensor-sets/manifest.js';
import type { Shard } from './checkpoint.js';

/** GPU libraries choose their fastest kernels only for tensors that are aligned to this. */
const alignment = 256;

/** Bytes that are consecutive both in a file and in the allocation. */
export interface Run {
  readonly position: number;
  readonly offset: number;
  byteLength: number;
}

export interface Placement {
  readonly entries: Map<string, Entry>;
  /** For each shard, in order of offset. */
  readonly runs: readonly (readonly Run[])[];
  readonly byteLength: number;
  /** The tensors' bytes, without the padding between them. */
  readonly dataBytes: number;
}

export function place(shards: readonly Shard[]): Placement {
  const entries = new Map<string, Entry>();
  let [offset, dataBytes] = [0, 0];
  const runs = shards.map(({ tensors }) => {
    const ofShard: Run[] = [];
    for (const { name, footprint, position } of tensors) {
      const { layout, spanBytes: byteLength } = footprint;
      const last = ofShard.at(-1);
      const follows =
        last &&
        last.position + last.byteLength === position &&
        last.offset + last.byteLength === offset;
      if (follows) last.byteLength += byteLength;
      else if (byteLength > 0) ofShard.push({ position, offset, byteLength });
      entries.set(name, { allocation: 0, offset, layout });
      offset += roundUp(byteLength, alignment);
      dataBytes += byteLength;
    }
    return ofShard;
  });
  return { entries, runs, byteLength: offset, dataBytes };
}

/** Yields the runs in groups that each span at most `chunkBytes` of the allocation. */
export function* chunksOf(runs: readonly Run[], chunkBytes: number): Generator<Run[], undefined> {
  let chunk: Run[] = [];
  for (const { position, offset, byteLength } of runs) {
    for (let done = 0; done < byteLength;) {
      const room = (chunk.at(0)?.offset ?? offset + done) + chunkBytes - (offset + done);
      if (room <= 0) {
        yield chunk;
        chunk = [];
        continue;
      }
      const length = Math.min(room, byteLength - done);
      chunk.push({ position: position + done, offset: offset + done, byteLength: length });
      done += length;
    }
  }
  if (chunk.length > 0) yield chunk;
}
