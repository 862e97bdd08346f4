// The arguments and results of a memory domain's operations.
import type { Batches, Fd, Message } from '@memlane/native';
import type { MemoryType, SysDevice } from '@memlane/topology';
import type { Extent } from './extent.js';
import type { Access, Mapping } from './mapping.js';

/** A summary of what a domain can do. Protocol chooses a domain by this, and by `reaches`. */
export interface Capabilities {
  /** The types that it allocates and registers; the first is its default. */
  readonly allocates: readonly MemoryType[];
  /** The types that it packs keys for, and opens. */
  readonly shares: readonly MemoryType[];
  /** Whether it has IPC handles. */
  readonly ipc: boolean;
}

export type AllocationMethod = 'vmm' | 'legacy' | 'fabric';

export interface AllocateOptions {
  /** The default is a GPU's memory if there is a GPU, else `'host'`. */
  readonly type?: MemoryType | undefined;
  /**
   * The default is the current context's GPU, else the first with an active primary context, else
   * the first.
   */
  readonly device?: SysDevice | undefined;
  /** How `'cuda'` memory is allocated and shared. The default is `'vmm'`, else `'legacy'`. */
  readonly method?: AllocationMethod | undefined;
  /** Names the memory in `memlane ps`. It has at most 128 bytes of UTF-8. */
  readonly label?: string | undefined;
}

export interface AllocateAsyncOptions extends AllocateOptions {
  /** Cancels the allocation, and frees what it has taken so far. */
  readonly signal?: AbortSignal | undefined;
}

/** What is at an address. */
export interface PointerInfo {
  /** `'unknown'` if nothing is mapped there. */
  readonly type: MemoryType;
  readonly device: SysDevice | null;
  /** What allocated it, such as `'vmm'` or `'system'`. `docs/devices.md` lists the values. */
  readonly allocator: string;
  /**
   * The allocation that contains the address; for plain host memory, the contiguous mapped pages.
   */
  readonly base: bigint;
  readonly byteLength: number;
  readonly cpuAccessible: boolean;
}

export type Json = string | number | boolean | null | readonly Json[] | { [name: string]: Json };

/** What another process needs to open a mapping. */
export interface PackedKey {
  readonly type: MemoryType;
  readonly byteLength: number;
  readonly access: Access;
  /** Whether the importer's bytes stay valid only while the owner keeps its mapping. */
  readonly needsOwner: boolean;
  /** Whatever else the domain needs to open it. */
  readonly details: Readonly<Record<string, Json>>;
  /**
   * File descriptors. The packed mapping owns them, and `unpackKey` may use them until it settles.
   */
  readonly descriptors: readonly Fd[];
  /** @internal In the owner: what does not fit in the grant. The packed mapping owns it. */
  readonly batches?: Batches | undefined;
  /** @internal In the importer: requests the next batch. Its fds last as `descriptors` do. */
  readonly nextBatch?: () => Promise<Message>;
}

export interface TransferOptions {
  /** A counter to increment once the bytes are visible, and never if the transfer failed. */
  readonly notify?: Extent | undefined;
  /** Cancels the transfer if it has not been launched. */
  readonly signal?: AbortSignal | undefined;
  /** If `false`, the transfer must not launch a GPU kernel. */
  readonly kernels?: boolean | undefined;
}

/** A driver's own IPC handle, and where in its allocation the memory starts. */
export interface RawHandle {
  readonly handle: Uint8Array;
  readonly offset: number;
}

export interface RawHandleOptions {
  /** Where in the handle's allocation the memory starts. The default is 0. */
  readonly offset?: number | undefined;
  /** The default is the rest of the allocation. */
  readonly byteLength?: number | undefined;
  /** The GPU that will use the memory. By default, it is chosen as for `allocate`. */
  readonly device?: SysDevice | undefined;
}

/** Shares with programs that use only the driver. Nothing tracks who holds such memory. */
export interface RawHandles {
  get(mapping: Mapping): RawHandle;
  open(handle: Uint8Array, options?: RawHandleOptions): Promise<Mapping>;
}
