import type { Address, Handle, NativeError } from './core.js';
import type { CudaContext, CudaKernel } from './cuda.js';
import type { DeprecatedUcxFunctions } from './deprecated.js';
import type { Exposure } from './keys.js';

/** Lets a native thread read and write one kind of memory without calling into JavaScript. */
export type MemoryAccessor = Handle<'port'>;
export type UcxSettings = Handle<'ucx-settings'>;
/** The importer's end of a link. The key that it was made for has the number 0. */
export type UcxLink = Handle<'ucx-link'>;

/**
 * Events arrive in this order, but for `released`, which comes among the `done` events. After
 * `ended` the link uses no memory, and reports no more `done`.
 */
export type LinkEvent =
  | { event: 'answer'; bytes: Uint8Array }
  | { event: 'ready'; version: number }
  | { event: 'done'; id: number; value: bigint; error?: undefined }
  | { event: 'done'; id: number; error: NativeError }
  | { event: 'released'; key: number }
  | { event: 'ended'; error: NativeError };

/** Settings are `NAME=VALUE`, and times are in milliseconds. */
export interface UcxFunctions extends DeprecatedUcxFunctions {
  /** With `isReadOnly`, a link copies the bytes before it sends them. */
  hostAccessor(isReadOnly?: boolean): MemoryAccessor;
  /**
   * The stream and the pinned staging buffer must stay alive while the accessor is used. The buffer
   * needs 256 KiB, or 512 KiB with `copySegments`. That kernel copies the messages that have more
   * than `maxMemcpys` ranges. Each further 256 KiB lets one more message be copied in the background,
   * if it has that many ranges or more than `maxSyncBytes`.
   */
  cudaAccessor(
    context: CudaContext,
    stream: bigint,
    staging: Address,
    stagingBytes: number,
    addCounters: CudaKernel,
    copySegments?: CudaKernel,
    maxMemcpys?: number,
    maxSyncBytes?: number,
  ): MemoryAccessor;

  /**
   * Loads libucp and starts its thread on the first call, and returns its version. Any of the
   * environment `variables` that are unset are set during the load.
   */
  ucxLoad(path: string, variables: readonly string[]): [number, number, number];
  /**
   * A leading `{interface}` or `{family}` in a value is replaced by the network interface or
   * address family of the link's TCP connection.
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
    grantVersion?: number,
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
  /**
   * Asks for another key on a link of version 2. `key` must be above every earlier number. Returns
   * the operation's id. The `value` of its `done` event is the owner's answer, as a `Uint8Array`.
   */
  ucxOpenKey(link: UcxLink, key: number, secret: Uint8Array): number;
  ucxCloseKey(link: UcxLink, key: number): void;
  /** Each segment is a local address, a remote offset and a length. Returns the operation's id. */
  ucxTransfer(
    link: UcxLink,
    verb: 'put' | 'get',
    accessor: MemoryAccessor,
    segments: Float64Array,
    key?: number,
    allowsKernels?: boolean,
  ): number;
  /** `operand` is the amount to add, or the value to wait for. Returns the operation's id. */
  ucxUseCounter(
    link: UcxLink,
    verb: 'read' | 'add' | 'watch',
    offset: number,
    operand: bigint,
    key?: number,
  ): number;
  /**
   * Completes a watch early, with the counter's current value. The id 0 means `ucxWait`'s watch.
   */
  ucxCancel(link: UcxLink, id: number): void;
  /**
   * Blocks for up to `timeout` plus a round trip, and returns the counter's value. After a timeout
   * the watch stays active for the next call.
   */
  ucxWait(link: UcxLink, offset: number, atLeast: bigint, timeout: number, key?: number): bigint;
}
