import type { Address, Addressed, Handle, Watch } from './core.js';

/** An fd that refers to memory, and can be passed to another process. */
export type Fd = Handle<'descriptor'>;
export type HostMapping = Addressed<'host-mapping'>;

export interface HostFunctions {
  /**
   * Creates a zeroed `memfd` whose pages are committed and whose size is sealed. Its default name is
   * `memlane`.
   */
  createSharedMemory(byteLength: number, name?: string): Fd;
  /** Like `createSharedMemory`, but commits no pages. Commit them all before mapping it. */
  reserveSharedMemory(byteLength: number, name?: string): Fd;
  commitSharedMemoryAsync(fd: Fd, offset: number, byteLength: number): Promise<void>;
  /** Maps shared memory, or private anonymous memory if `fd` is undefined. */
  mapHost(
    fd: Fd | undefined,
    byteLength: number,
    mode: 'read' | 'read-write' | 'copy-on-write',
  ): HostMapping;
  /** Puts a name in `/proc/PID/maps`, by mapping an empty `memfd`. It holds no fd and no page. */
  mapMarker(name: string): Handle<'marker'>;
  /**
   * A buffer over a mapping. It reads as zeros once the mapping is released. A read-only mapping
   * needs `allowReadOnly`, because a store through its buffer raises SIGSEGV.
   */
  mappingBuffer(
    mapping: HostMapping,
    offset: number,
    byteLength: number,
    allowReadOnly?: boolean,
  ): ArrayBuffer;
  /** Detaches a buffer from `mappingBuffer`. */
  detach(buffer: ArrayBuffer): void;
  /** Detaches any view's buffer, if that is allowed. Unless they are held, this frees its bytes. */
  discard(view: ArrayBufferView): void;
  /**
   * Keeps a view's bytes at their address, even if its buffer is transferred or garbage collected.
   */
  holdView(view: ArrayBufferView): Addressed<'view'>;

  /** With `streams`, it uses non-temporal stores. */
  copyHost(
    source: Address | ArrayBufferView,
    target: Address | ArrayBufferView,
    byteLength: number,
    streams?: boolean,
  ): void;
  /** Copies each `source, target, byteLength` triple. */
  copySegments(segments: Float64Array): void;
  /** Like `copySegments`, on one pool thread. The array may be reused as soon as this returns. */
  copySegmentsAsync(segments: Float64Array): Promise<void>;
  /** Like `copySegmentsAsync`, with non-temporal stores, which bypass the cache. */
  streamSegmentsAsync(segments: Float64Array): Promise<void>;
  /**
   * Reads each `position, target, byteLength` segment from a file, on one pool thread. Resolves to
   * the bytes read, which are fewer than were asked for only if the file ends first.
   */
  readSegmentsAsync(fd: number, segments: Float64Array): Promise<number>;
  /**
   * Copies each `source, target, byteLength, count, sourceStride, targetStride` row of evenly spaced
   * pieces. `streams` asks for non-temporal stores.
   */
  copyRows(rows: Float64Array, streams: boolean): void;
  copyRowsAsync(rows: Float64Array, streams: boolean): Promise<void>;
  /** Fills `target` from `source`, and returns whether every index is less than `limit`. */
  copyIndices(source: Uint32Array, target: Uint32Array, limit: number): boolean;
  /**
   * Returns the total length of `count` pairs of list elements, selected by the indices or else in
   * order. If a pair's lengths differ, or an element lacks one of the flags required of its side,
   * returns `-1 - pair` for the first such pair.
   */
  measurePairs(
    sources: Uint32Array,
    sourceIndices: Uint32Array | undefined,
    targets: Uint32Array,
    targetIndices: Uint32Array | undefined,
    count: number,
    sourceFlags: number,
    targetFlags: number,
  ): number;

  counterLoad(address: Address): bigint;
  /** Adds atomically, and wakes the counter's waiters in every process. */
  counterAdd(address: Address, amount: bigint): void;
  /**
   * Blocks until the counter reaches `atLeast` or `timeout` expires, and returns the last value
   * read. It spins for the first `spin` of the wait, of which earlier calls have spent `waited`.
   * All three times are in milliseconds.
   */
  counterWait(
    address: Address,
    atLeast: bigint,
    timeout: number,
    spin: number,
    waited: number,
  ): bigint;
  /** Calls back once. The memory must stay mapped until the watch is released. */
  watchCounter(address: Address, atLeast: bigint, callback: (value: bigint) => void): Watch;
}
