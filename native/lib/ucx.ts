import type { Address, Handle, NativeError } from './core.js';
import type { CudaContext, CudaKernel } from './cuda.js';
import type { DeprecatedUcxFunctions } from './deprecated.js';
import type { Exposure } from './keys.js';

/** Lets a native thread read and write one kind of memory without calling into JavaScript. */
export type MemoryAccessor = Handle<'port'>;
export type UcxSettings = Handle<'ucx-settings'>;
/** The importer's end of a key that was opened across the network. */
export type UcxLink = Handle<'ucx-link'>;

/**
 * Events arrive in this order. After `ended` the link uses no memory, and reports no more `done`.
 */
export type LinkEvent =
  | { event: 'answer'; bytes: Uint8Array }
  | { event: 'ready' }
  | { event: 'done'; id: number; value: bigint; error?: undefined }
  | { event: 'done'; id: number; error: NativeError }
  | { event: 'ended'; error: NativeError };

/** Settings are `NAME=VALUE`, and times are in milliseconds. */
export interface UcxFunctions extends DeprecatedUcxFunctions {
  hostAccessor(): MemoryAccessor;
  /**
   * The stream and the 256 KiB pinned staging buffer must stay alive while the accessor is used.
   */
  cudaAccessor(
    context: CudaContext,
    stream: bigint,
    staging: Address,
    stagingBytes: number,
    addCounters: CudaKernel,
  ): MemoryAccessor;

  /**
   * Loads libucp on the first call, and returns its version. Any of the environment `variables`
   * that are unset are set during the load.
   */
  ucxLoad(path: string, variables: readonly string[]): [number, number, number];
  /**
   * A leading `{interface}` or `{family}` in a value is replaced by the network interface or
   * address family of the key's TCP connection.
   */
  ucxSettings(values: readonly string[], peerTimeout: number, spinTime: number): UcxSettings;
  /** `doorbell` is a host counter that is incremented after each add, or 0 for host memory. */
  ucxExpose(
    settings: UcxSettings,
    grant: Uint8Array,
    accessor: MemoryAccessor,
    address: Address,
    byteLength: number,
    writable: boolean,
    doorbell: Address,
  ): Exposure;
  /** Has the grant of `first`. An importer sees its memory and then the others', end to end. */
  ucxJoinExposures(first: Exposure, others: readonly Exposure[]): Exposure;

  /** Sends `request`, and connects over UCX if the answer begins with `expectedStart`. */
  ucxConnect(
    settings: UcxSettings,
    ip: string,
    port: number,
    request: Uint8Array,
    expectedStart: Uint8Array,
    callback: (event: LinkEvent) => void,
  ): UcxLink;
  /** Each segment is a local address, a remote offset and a length. Returns the operation's id. */
  ucxTransfer(
    link: UcxLink,
    verb: 'put' | 'get',
    accessor: MemoryAccessor,
    segments: Float64Array,
  ): number;
  /** `operand` is the amount to add, or the value to wait for. Returns the operation's id. */
  ucxUseCounter(
    link: UcxLink,
    verb: 'read' | 'add' | 'watch',
    offset: number,
    operand: bigint,
  ): number;
  /**
   * Completes a watch early, with the counter's current value. The id 0 means `ucxWait`'s watch.
   */
  ucxCancel(link: UcxLink, id: number): void;
  /**
   * Blocks for up to `timeout` plus a round trip, and returns the counter's value. After a timeout
   * the watch stays active for the next call.
   */
  ucxWait(link: UcxLink, offset: number, atLeast: bigint, timeout: number): bigint;
}
