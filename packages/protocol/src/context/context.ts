import { checkOptions, systemTopology, type SysDevice } from '@memlane/topology';
import type {
  AllocateAsyncOptions,
  AllocateOptions,
  Listener,
  MemoryDomain,
  PointerInfo,
  RawHandleOptions,
} from '@memlane/transport';
import { asPromise } from '@memlane/transport/internal';
import { Channel, type ChannelOptions } from '../channels/channel.js';
import { openChannel, type Inbox, type OpenChannelOptions } from '../channels/inbox.js';
import type { SignalOptions } from '../channels/progress.js';
import {
  compile,
  loadModule,
  type CompileOptions,
  type DeviceOptions,
  type Module,
} from '../kernels/module.js';
import { Stream } from '../kernels/stream.js';
import { adoptOpened, open, type OpenOptions } from '../keys/opening.js';
import type { Blocks } from '../memory/blocks.js';
import { Memory } from '../memory/memory.js';
import {
  allocate,
  allocateAsync,
  allocatorOf,
  detect,
  wrap,
  type WrapOptions,
} from '../memory/sources.js';
import type { WaitOptions } from '../memory/waits.js';
import { lookup, Publication, watch } from '../names/names.js';
import { loadTensors, type LoadTensorsOptions } from '../safetensors/load.js';
import { createTensorSet, openTensors } from '../tensor-sets/sources.js';
import type { NamedTensors, TensorSet, TensorSetOptions } from '../tensor-sets/tensor-set.js';
import { MemList, type MemListItem } from '../transfers/mem-list.js';
import {
  copy,
  moveList,
  type Copyable,
  type ListTransferOptions,
  type TransferOptions,
} from '../transfers/transfers.js';
import { ContextState, type ContextOptions } from './context-state.js';
import { ResourceHandle } from './resource-handle.js';
import { takeStats, type Stats } from './stats.js';

/** Opens the memory domains that work here. No GPU gets a context until it is used. */
export function createContext(options?: ContextOptions): Context {
  return new Context(new ContextState(options));
}

/** Allocates, opens and copies memory. Releasing it releases everything that it created. */
export class Context extends ResourceHandle {
  /** @internal */
  declare readonly resourceType: ContextState;

  /** @internal */
  public constructor(state: ContextState) {
    super(state);
  }

  /** The accelerators that it can use. Reading this starts Level Zero. */
  get devices(): readonly SysDevice[] {
    return [...new Set(this.resource.allDomains().flatMap((domain) => domain.devices))];
  }

  /** Its memory domains, in order of preference. Reading this starts Level Zero. */
  get domains(): readonly MemoryDomain[] {
    return this.resource.allDomains();
  }

  /** The host and port that its keys name, if it was created with `listen`. */
  get listening(): Listener | null {
    return this.resource.keys.listener ?? null;
  }

  /** Allocates zeroed memory. Without `type` it is on a GPU if there is one, else on the host. */
  allocate(byteLength: number, options?: AllocateOptions): Memory {
    return new Memory(this, allocate(this.live(), byteLength, options));
  }

  /** As `allocate`, but commits and zeroes the memory, and starts its GPU, off the main thread. */
  async allocateAsync(byteLength: number, options?: AllocateAsyncOptions): Promise<Memory> {
    return allocateAsync(this.live(), byteLength, options, (mapping) => new Memory(this, mapping));
  }

  /** Wraps another library's allocation, and never frees it. */
  wrap(address: bigint, byteLength: number, options?: WrapOptions): Memory {
    return new Memory(this, wrap(this.live(), address, byteLength, options));
  }

  /** Describes the memory at an address, whoever allocated it. */
  detect(address: bigint): PointerInfo {
    return detect(this.live(), address);
  }

  /** Opens a key from this machine, or from another machine whose context listens. */
  async open(key: string, options?: OpenOptions): Promise<Memory> {
    return open(
      this.live(),
      key,
      options,
      (opened) => new Memory(this, opened.mapping, opened, options?.strict),
    );
  }

  /**
   * Opens a 64-byte `cudaIpcMemHandle_t`. Its owner must keep the memory until this is released.
   */
  async openCudaIpcHandle(handle: Uint8Array, options?: RawHandleOptions): Promise<Memory> {
    const state = this.live();
    const opening = state
      .requireCudaHandles()
      .open(handle, options)
      .then((mapping) => ({ mapping }));
    return adoptOpened(
      state,
      'CUDA IPC handle',
      opening,
      undefined,
      ({ mapping }) => new Memory(this, mapping),
    );
  }

  /** Copies between any two kinds of memory. The lengths must be equal. */
  copy(source: Copyable, target: Copyable, options?: TransferOptions): Promise<void> {
    return asPromise(() => copy(this.live(), source, target, options));
  }

  createLocalMemList(regions: readonly MemListItem[] | Blocks<unknown>): MemList {
    this.live();
    return new MemList(this, 'local', regions);
  }

  /** A remote list may span several owners, and may have `null` gaps. */
  createRemoteMemList(regions: readonly (MemListItem | null)[] | Blocks<unknown>): MemList {
    this.live();
    return new MemList(this, 'remote', regions);
  }

  /** Copies elements of the local list to elements of the remote one, in one launch. */
  put(local: MemList, remote: MemList, options?: ListTransferOptions): Promise<void> {
    return asPromise(() => moveList(this.live(), 'put', local, remote, options));
  }

  /** Copies elements of the remote list to elements of the local one, in one launch. */
  get(local: MemList, remote: MemList, options?: ListTransferOptions): Promise<void> {
    return asPromise(() => moveList(this.live(), 'get', local, remote, options));
  }

  /** Creates a channel, with a pool of `byteLength` for its payloads. */
  createChannel(byteLength: number, options?: ChannelOptions): Channel {
    return new Channel(this, byteLength, options);
  }

  /** Joins a channel on this machine as a receiver. */
  openChannel(key: string, options?: OpenChannelOptions): Promise<Inbox> {
    return openChannel(this, key, options);
  }

  /** Groups named tensors, so that one key shares them all. The set keeps their memory alive. */
  createTensorSet(tensors: NamedTensors, options?: TensorSetOptions): TensorSet {
    return createTensorSet(this, tensors, options);
  }

  /** Opens the key of a tensor set, from this machine or from another whose context listens. */
  openTensors(key: string, options?: OpenOptions): Promise<TensorSet> {
    return openTensors(this, key, options);
  }

  /** Loads a safetensors file, an index of shards, or a folder with either, into new memory. */
  loadTensors(path: string | URL, options?: LoadTensorsOptions): Promise<TensorSet> {
    return loadTensors(this, path, options);
  }

  /** Lets this user's processes find the key by name. Publishing the name again replaces the key. */
  publish(name: string, key: string): Publication {
    return new Publication(this.live(), name, key);
  }

  /** Resolves to the key that is published under a name, once there is one. */
  async lookup(name: string, options?: WaitOptions): Promise<string> {
    return lookup(this.live(), name, options);
  }

  /** Yields the key under a name and then each later one, across restarts of the publisher. */
  watch(name: string, options?: SignalOptions): AsyncGenerator<string, void, undefined> {
    return watch(this, name, options);
  }

  createStream(options: DeviceOptions = {}): Stream {
    const state = this.live();
    checkOptions('createStream', options, ['device']);
    return new Stream(this, state.requireCompute(options.device).createStream(options.device));
  }

  /** Loads PTX, a cubin or a fat binary. */
  loadModule(image: string | Uint8Array, options?: DeviceOptions): Promise<Module> {
    return loadModule(this, image, options);
  }

  /** Compiles CUDA C++ with NVRTC, and loads it. The source may include `memlane/device.cuh`. */
  compile(source: string, options?: CompileOptions): Promise<Module> {
    return compile(this, source, options);
  }

  /** The free memory of a device, counting all processes' use. `null` means the host. */
  freeBytes(device: SysDevice | null): number {
    if (device !== null) systemTopology().checkDevice('device', device);
    return allocatorOf(this.live(), device ? undefined : 'host', device).freeBytes(device);
  }

  /** Counts what is alive now, and the transfers so far. It also works after `release()`. */
  stats(): Stats {
    return takeStats(this.resource);
  }
}
