// Reads chunks of files into memory, several at a time.
import type { Mapping } from '@memlane/transport';
import { repeatInParallel, routeCopy, Segments, Semaphore } from '@memlane/transport/internal';
import type { ContextState } from '../context/context-state.js';
import { chunksOf, type Run } from './chunks.js';
import type { SourceFile } from './source-file.js';

/** A chunk of this size is still in the CPU's cache when its DMA starts. */
const chunkBytes = 2 << 20;

/** A disk needs several reads in flight, however few cores there are. */
const minReaders = 4;

const readersOf = ({ config }: ContextState): number => Math.max(config.copyThreads, minReaders);

/** There is a chunk for each reader, and as many again for the copies that follow. */
export const stagingBytesFor = (state: ContextState, targetBytes: number): number =>
  Math.min(2 * readersOf(state), Math.ceil(targetBytes / chunkBytes)) * chunkBytes;

export class Loader {
  readonly #state: ContextState;
  readonly #target: Mapping;
  readonly #readers: Semaphore;
  readonly #width: number;
  readonly #staging: { mapping: Mapping; bytes: Uint8Array; freeOffsets: number[] } | undefined;

  /** @param staging Host memory of `stagingBytesFor`, unless the target is host memory itself. */
  constructor(state: ContextState, target: Mapping, staging: Mapping | undefined) {
    this.#state = state;
    this.#target = target;
    this.#readers = new Semaphore(readersOf(state));
    this.#width = staging ? staging.byteLength / chunkBytes : readersOf(state);
    this.#staging = staging && {
      mapping: staging,
      bytes: new Uint8Array(staging.createArrayBuffer()),
      freeOffsets: Array.from({ length: this.#width }, (_, i) => i * chunkBytes),
    };
  }

  /** Calls `onChunk` with the bytes of each chunk that has arrived. If that throws, it stops. */
  load(
    file: SourceFile,
    runs: readonly Run[],
    onChunk: (byteLength: number) => void,
  ): Promise<void> {
    const chunks = chunksOf(runs, chunkBytes);
    let next = chunks.next().value;
    const loadNext = async (): Promise<void> => {
      const chunk = next ?? [];
      next = chunks.next().value;
      await this.#loadChunk(file, chunk);
      onChunk(chunk.reduce((sum, { byteLength }) => sum + byteLength, 0));
    };
    return repeatInParallel(this.#width, () => next === undefined, loadNext);
  }

  async #loadChunk(file: SourceFile, chunk: readonly Run[]): Promise<void> {
    if (!this.#staging) return this.#read(file, chunk, this.#target.start);
    const { mapping, bytes, freeOffsets } = this.#staging;
    const [stage, { offset }] = [freeOffsets.pop() ?? 0, chunk[0]];
    let byteLength = 0;
    for (const run of chunk) {
      // The padding would otherwise have the bytes of an earlier chunk.
      bytes.fill(0, stage + byteLength, stage + run.offset - offset);
      byteLength = run.offset - offset + run.byteLength;
    }
    await this.#read(file, chunk, mapping.start + stage - offset);
    const source = { mapping, offset: stage, byteLength };
    const target = { mapping: this.#target, offset, byteLength };
    await routeCopy(source, target, { kernels: false }, this.#state.hostDomain);
    freeOffsets.push(stage);
  }

  /** @param base The address that offset 0 of the target corresponds to. */
  #read(file: SourceFile, chunk: readonly Run[], base: number): Promise<void> {
    const segments = new Segments();
    for (const { position, offset, byteLength } of chunk)
      segments.add(position, base + offset, byteLength);
    return this.#readers.run(() => file.readSegments(segments));
  }
}
