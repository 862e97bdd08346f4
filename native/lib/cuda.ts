import type { Address, Addressed, Handle, NativeError, Watch } from './core.js';
import type { DeprecatedCudaFunctions } from './deprecated.js';
import type { Fd } from './host.js';
import type { Batches } from './keys.js';

export type CudaContext = Addressed<'cuda-context'>;
export type CudaMemory = Addressed<'cuda-memory'>;
export type CudaStream = Addressed<'cuda-stream'>;
export type CudaEvent = Handle<'cuda-event'>;
export type CudaModule = Handle<'cuda-module'>;
export type CudaKernel = Handle<'cuda-kernel'>;
export type Nvrtc = Handle<'nvrtc'>;

/** The kind of shareable handle that VMM memory can be exported as. `descriptor` is a POSIX fd. */
export type CudaExport = 'none' | 'descriptor' | 'fabric';

export interface CudaDeviceInfo {
  name: string;
  busId: string;
  uuid: Uint8Array;
  totalBytes: number;
}

export interface CudaContextInfo {
  address: bigint;
  ordinal: number;
}

export interface CudaPointerInfo {
  onHost: boolean;
  /** 0 for stream-ordered pool memory and VMM memory. */
  context: bigint;
  ordinal: number;
  managed: boolean;
  pooled: boolean;
  legacyIpcCapable: boolean;
  /** The start of the allocation or, for VMM memory, of the reserved address range. */
  rangeStart: bigint;
  rangeBytes: number;
  /**
   * The start of the mapped block that contains the allocation or, for VMM memory, of the
   * allocation.
   */
  mappingStart: bigint;
  mappingBytes: number;
}

export interface CudaVirtualInfo {
  onHost: boolean;
  /** A device's ordinal, or a NUMA node. */
  locationId: number;
  exportsDescriptor: boolean;
  exportsFabric: boolean;
}

/** Every call restores the thread's current CUDA context before it returns. */
export interface CudaFunctions extends DeprecatedCudaFunctions {
  /** 12040 for CUDA 12.4. */
  cudaDriverVersion(): number;
  /** Indexed by ordinal. */
  cudaDevices(): CudaDeviceInfo[];
  cudaDeviceAttribute(ordinal: number, attribute: number): number;
  cudaCanAccessPeer(ordinal: number, peer: number): boolean;
  /** Whether one GPU's atomics on another's memory are atomic. They must be two GPUs. */
  cudaHasPeerAtomics(ordinal: number, peer: number): boolean;
  cudaPrimaryIsActive(ordinal: number): boolean;
  cudaCurrentContext(): CudaContextInfo | undefined;
  cudaDescribeContext(address: Address): CudaContextInfo;
  cudaStreamContext(stream: Address): CudaContextInfo;
  cudaRetainPrimary(ordinal: number): CudaContext;
  cudaRetainPrimaryAsync(ordinal: number): Promise<CudaContext>;
  /** Wraps another library's context, which that library must keep alive. */
  cudaBorrowContext(address: Address): CudaContext;
  cudaEnablePeerAccess(context: CudaContext, peer: CudaContext): void;
  cudaFreeBytes(context: CudaContext): number;

  /** `undefined` if the driver does not know the address. */
  cudaDescribePointer(address: Address): CudaPointerInfo | undefined;
  cudaDescribeVirtual(address: Address): CudaVirtualInfo;
  cudaGetAccess(
    address: Address,
    location: 'device' | 'host-numa',
    id: number,
  ): 'read' | 'read-write' | undefined;
  cudaSetAccess(address: Address, byteLength: number, ordinal: number, writable: boolean): void;
  cudaGranularity(ordinal: number, exports: CudaExport): number;
  cudaAllocateVirtual(context: CudaContext, byteLength: number, exports: CudaExport): CudaMemory;
  cudaExportFd(context: CudaContext, address: Address): Fd;
  cudaExportFabric(context: CudaContext, address: Address): Uint8Array;
  cudaImportFdAsync(
    context: CudaContext,
    fd: Fd,
    byteLength: number,
    writable: boolean,
  ): Promise<CudaMemory>;
  cudaImportFabricAsync(
    context: CudaContext,
    handle: Uint8Array,
    byteLength: number,
    writable: boolean,
  ): Promise<CudaMemory>;
  /** Retains adjacent VMM allocations, to be exported as fds or as fabric handles. */
  cudaRetainChunks(
    context: CudaContext,
    address: Address,
    sizes: BigUint64Array,
    fabric: boolean,
  ): Batches;
  cudaReserveAsync(context: CudaContext, byteLength: number): Promise<CudaMemory>;
  /** Imports an fd or a fabric handle, and maps it after what is mapped in a reserved range. */
  cudaAppendChunkAsync(
    range: CudaMemory,
    shareable: Fd | Uint8Array,
    byteLength: number,
    writable: boolean,
  ): Promise<void>;
  /** `cuMemAlloc` or `cuMemAllocManaged`. */
  cudaAllocateClassic(context: CudaContext, byteLength: number, managed: boolean): CudaMemory;
  /** Returns a new reference to memory that any thread allocated with `cudaAllocateClassic`. */
  cudaFindClassic(address: Address): CudaMemory | undefined;
  cudaExportLegacy(context: CudaContext, address: Address): Uint8Array;
  cudaImportLegacyAsync(context: CudaContext, handle: Uint8Array): Promise<CudaMemory>;
  /** The address at which kernels see host memory that is already pinned. */
  cudaHostDevicePointer(context: CudaContext, address: Address): bigint;
  /** Pins host memory for every GPU. The result's address is its device pointer. */
  cudaPin(
    context: CudaContext,
    address: Address,
    byteLength: number,
    readOnly: boolean,
  ): CudaMemory;
  cudaPinAsync(
    context: CudaContext,
    address: Address,
    byteLength: number,
    readOnly: boolean,
  ): Promise<CudaMemory>;

  cudaCreateStream(context: CudaContext): CudaStream;
  /** Enqueues a copy. If either side is a view, it also synchronizes the stream. */
  cudaCopy(
    context: CudaContext,
    stream: Address,
    source: Address | ArrayBufferView,
    target: Address | ArrayBufferView,
    byteLength: number,
  ): void;
  /**
   * Enqueues a copy for each piece of `rows`, which are as for `copyRows`: `batchPieces` at a time
   * with `cuMemcpyBatchAsync`, or one by one if that is 0.
   */
  cudaCopyRows(
    context: CudaContext,
    stream: Address,
    rows: Float64Array,
    batchPieces: number,
  ): void;
  cudaCopyRowsAsync(
    context: CudaContext,
    stream: Address,
    rows: Float64Array,
    batchPieces: number,
  ): Promise<void>;
  cudaZero(context: CudaContext, stream: Address, address: Address, byteLength: number): void;
  cudaSynchronize(context: CudaContext, stream: Address): void;
  /** Also true of the legacy stream while a stream that it synchronizes with is capturing. */
  cudaStreamIsCapturing(context: CudaContext, stream: Address): boolean;
  cudaStreamWaitValue(
    context: CudaContext,
    stream: Address,
    address: Address,
    atLeast: bigint,
  ): void;
  cudaCreateEvent(context: CudaContext): CudaEvent;
  cudaRecordEvent(event: CudaEvent, stream: Address): void;
  /** Returns whether the event is complete. Throws if the work before it failed. */
  cudaEventHappened(event: CudaEvent): boolean;
  /** Calls back once, when the event is complete or the work before it has failed. */
  cudaWatchEvent(event: CudaEvent, callback: (error?: NativeError) => void): Watch;

  /**
   * Polls counters in GPU memory. Each poll copies the `source, target, byteLength` triples in
   * `spans` to pinned memory, and then tests the `address, atLeast` pairs in `goals`. It calls back
   * once, when any pair is met or a copy fails. The first pair is a host counter, which an add
   * wakes at once. All this memory must stay mapped until the watch is released and the copies that
   * it has put on `stream` have completed.
   */
  cudaWatchCounters(
    context: CudaContext,
    stream: Address,
    spans: BigUint64Array,
    goals: BigUint64Array,
    callback: () => void,
  ): Watch;

  /** A context has one `resident` module, which is loaded once and unloaded with the context. */
  cudaLoadModule(context: CudaContext, image: Uint8Array, resident: boolean): CudaModule;
  cudaLoadModuleAsync(
    context: CudaContext,
    image: Uint8Array,
    resident: boolean,
  ): Promise<CudaModule>;
  cudaFindKernel(module: CudaModule, name: string): CudaKernel;
  /** `undefined` before CUDA 12.4. */
  cudaParameterSizes(kernel: CudaKernel): number[] | undefined;
  cudaAllowSharedBytes(kernel: CudaKernel, byteLength: number): void;
  /** `shape` is the grid's x, y and z, the block's, and the bytes of dynamic shared memory. */
  cudaLaunch(
    kernel: CudaKernel,
    stream: Address,
    shape: Uint32Array,
    parameters: ArrayBufferView,
  ): void;

  nvrtcOpenAsync(library: string): Promise<Nvrtc>;
  /** The compute capabilities that it can target, such as 90. */
  nvrtcArchitectures(nvrtc: Nvrtc): number[];
  /** Returns a cubin if the options name a real architecture, and PTX otherwise. */
  nvrtcCompileAsync(
    nvrtc: Nvrtc,
    source: string,
    fileName: string,
    options: readonly string[],
  ): Promise<Uint8Array>;
}
