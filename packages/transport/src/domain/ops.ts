// A memory domain's optional operations, grouped by capability, as UCX's `uct_md_ops_t` lists them.
import type { MemoryAccessor } from '@memlane/native';
import { MemlaneError, type MemoryType, type SysDevice } from '@memlane/topology';
import type { CounterListener } from '../base/counter-watch.js';
import type { Cancel } from '../base/polling.js';
import type { Completion } from '../base/promises.js';
import type { StridedPairs } from '../strided/strided-pairs.js';
import type { ComputeOps } from './compute.js';
import type {
  AllocateAsyncOptions,
  AllocateOptions,
  PackedKey,
  PointerInfo,
  RawHandles,
  TransferOptions,
} from './contract.js';
import type { Extent } from './extent.js';
import type { Access, Mapping } from './mapping.js';
import type { Resource } from '../base/resource.js';
import type { Network } from './network.js';

/** What a domain can do besides copying. A capability that it lacks is `undefined`. */
export interface DomainOps {
  readonly allocator?: Allocator | undefined;
  readonly sharing?: Sharing | undefined;
  readonly counters?: Counters | undefined;
  readonly ipc?: IpcHandles | undefined;
  /** CUDA's own IPC handles, for programs that do not use memlane. */
  readonly cudaHandles?: RawHandles | undefined;
  /** Streams and kernels. */
  readonly compute?: ComputeOps | undefined;
  /** Opens keys from other machines, and serves them to other machines. */
  readonly network?: Network | undefined;
  /** Needed only for memory that the CPU cannot address. */
  readonly nativeAccess?: NativeAccessOps | undefined;
  /** As `startCopyList`, for strided elements, which otherwise arrive there as pieces. @internal */
  readonly copyStrided?:
    ((pairs: StridedPairs, options: TransferOptions) => Completion) | undefined;
}

/** Allocates memory, and registers memory that another library allocated. */
export interface Allocator {
  /** The first is the default. */
  readonly types: readonly MemoryType[];
  /** Returns zeroed memory. */
  allocate(byteLength: number, options?: AllocateOptions): Mapping;
  /**
   * As `allocate`, without blocking the event loop. It need not look at `signal`, but may stop early
   * when that aborts. Without this member, `context.allocateAsync` calls `allocate`.
   */
  readonly allocateAsync?:
    ((byteLength: number, options?: AllocateAsyncOptions) => Promise<Mapping>) | undefined;
  /** Returns `undefined` if the address is not in this domain's kind of memory. */
  detect(address: bigint): PointerInfo | undefined;
  /** Returns a mapping of another library's memory, which it never frees. */
  register(address: bigint, byteLength: number, label?: string): Mapping;
  /** How much more could be allocated on a device, or on the host if `device` is `null`. */
  freeBytes(device: SysDevice | null): number;
}

/** Shares memory with other processes on this machine. */
export interface Sharing {
  readonly types: readonly MemoryType[];
  packKey(mapping: Mapping, access: Access): PackedKey;
  /**
   * As `packKey`, for one of the many allocations of a tensor set. It keeps no fd open for each, and
   * `set` owns what they have in common. @internal
   */
  packMember?(mapping: Mapping, access: Access, set: Resource): PackedKey;
  /** Maps the memory for `device`, or by default for the device that it is on. */
  unpackKey(key: PackedKey, device?: SysDevice): Promise<Mapping>;
}

/** Unsigned 64-bit counters in the domain's memory. */
export interface Counters<M extends Mapping = Mapping> {
  read(counter: Extent<M>): Promise<bigint>;
  /** Atomic with respect to adds from every process. */
  add(counter: Extent<M>, amount: bigint): Completion;
  /** Throws if `add` would refuse the counter, so that a transfer fails before it moves bytes. */
  checkAdd?(counter: Extent<M>): void;
  /** Keeps the process running until the counter reaches `atLeast`, or the watch is cancelled. */
  watch(counter: Extent<M>, atLeast: bigint, listener: CounterListener): Cancel;
  /**
   * Blocks for up to `timeout` milliseconds, and returns the last value read. A long wait is made
   * of several calls, and `waited` is the time that the earlier ones took.
   */
  waitSync(counter: Extent<M>, atLeast: bigint, timeout: number, waited: number): bigint;
}

/** The four calls of oneAPI's IPC extension. */
export interface IpcHandles {
  /** Returns bytes with which another process can open the allocation that contains `address`. */
  get(address: bigint): Uint8Array;
  /** Invalidates the handle. Mappings that are already open stay valid. */
  put(handle: Uint8Array): void;
  /** Returns the address in this process. Repeated opens return the same one, and are counted. */
  open(handle: Uint8Array, device?: SysDevice): Promise<bigint>;
  /** Undoes one `open`. */
  close(address: bigint): void;
}

/** Lets the network's native threads use memory while JavaScript is idle or blocked. */
export interface NativeAccessOps {
  /** Only a query: it must not create anything. */
  supports(mapping: Mapping): boolean;
  /** The result stays valid for as long as the mapping does. */
  open(mapping: Mapping): AccessorBinding;
}

export interface AccessorBinding {
  readonly accessor: MemoryAccessor;
  /** The address of the mapping's doorbell, or 0 for host memory, which needs none. */
  readonly doorbell: number;
}

/** @param ability What the domain cannot do, such as `'use counters'`. */
export function unsupported(domain: { readonly name: string }, ability: string): MemlaneError {
  const message = `The ${domain.name} domain cannot ${ability}; choose one whose capabilities say so`;
  return new MemlaneError('UNSUPPORTED', message);
}

const abilities = {
  allocator: 'allocate memory',
  sharing: 'share memory',
  counters: 'use counters',
  ipc: 'use IPC handles',
} as const;

export type RequiredCapability = keyof typeof abilities;

/** Returns one group of `ops`, or throws `UNSUPPORTED`. */
export function requireGroup<Name extends RequiredCapability>(
  domain: { readonly name: string },
  ops: DomainOps | undefined,
  name: Name,
): NonNullable<DomainOps[Name]> {
  const group = ops?.[name];
  if (group) return group;
  throw unsupported(domain, abilities[name]);
}
