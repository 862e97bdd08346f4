export {
  MemlaneError,
  SysDevice,
  type Config,
  type ErrorCode,
  type MemoryType,
} from '@memlane/topology';
export type {
  Access,
  AllocateAsyncOptions,
  AllocateOptions,
  AllocationMethod,
  Listener,
  PointerInfo,
  RawHandle,
  RawHandleOptions,
} from '@memlane/transport';
export type { Importer, ListenOptions } from '@memlane/transport/internal';

export {
  Channel,
  type ChannelOptions,
  type ChannelShareOptions,
  type SendOptions,
} from './channels/channel.js';
export type { Balance } from './channels/balance.js';
export type { ChannelStats, Delivery } from './channels/dispatcher.js';
export type { FillOptions } from './channels/fill.js';
export { Inbox, type OpenChannelOptions } from './channels/inbox.js';
export { Message, type ReplyOptions } from './channels/message.js';
export { Reply, Slot, type ReleaseOptions } from './channels/payload.js';
export type { SignalOptions } from './channels/progress.js';
export { Context, createContext } from './context/context.js';
export type { ContextOptions } from './context/context-state.js';
export type { Stats } from './context/stats.js';
export type {
  AllocateEvent,
  DiagnosticEvent,
  OpenEvent,
  TransferEvent,
} from './diagnostics/events.js';
export type { RouteStats } from './diagnostics/transfer-meter.js';
export type { Json, JsonObject } from './json.js';
export { Kernel, type Dimensions, type LaunchOptions } from './kernels/kernel.js';
export { includeDir, Module, type CompileOptions, type DeviceOptions } from './kernels/module.js';
export type { KernelArgument, ParameterType } from './kernels/parameters.js';
export { Stream, type StreamLike } from './kernels/stream.js';
export type { OpenOptions } from './keys/opening.js';
export type { ShareOptions } from './keys/sharing.js';
export { Blocks, type BlocksOptions } from './memory/blocks.js';
export { Counter, type AddOptions } from './memory/counter.js';
export { Memory } from './memory/memory.js';
export { Region } from './memory/region.js';
export type { WrapOptions } from './memory/sources.js';
export type { WaitOptions } from './memory/waits.js';
export { Publication } from './names/names.js';
export type { LoadTensorsOptions } from './safetensors/load.js';
export { TensorSet, type NamedTensors, type TensorSetOptions } from './tensor-sets/tensor-set.js';
export type { ArrayOf, DType } from './tensors/dtypes.js';
export type { TensorOptions } from './tensors/geometry.js';
export { stackBlocks } from './tensors/stack-blocks.js';
export { Tensor } from './tensors/tensor.js';
export { MemList, type MemListItem, type MemListKind } from './transfers/mem-list.js';
export type { Copyable, ListTransferOptions, TransferOptions } from './transfers/transfers.js';
