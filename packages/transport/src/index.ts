// For libraries that choose a memory domain themselves, or add one.
export type { CounterListener } from './base/counter-watch.js';
export type { Cancel } from './base/polling.js';
export type { Completion } from './base/promises.js';
export { Resource, type Cleanup } from './base/resource.js';
export type { AllocatorDeclaration, CountersDeclaration } from './domain/checked-ops.js';
export type * from './domain/compute.js';
export type * from './domain/contract.js';
export { declareOps, opsOf, type OpsDeclaration } from './domain/declare-ops.js';
export type { Extent, Side } from './domain/extent.js';
export {
  Mapping,
  type Access,
  type MappingAttributes,
  type MemElemHandle,
} from './domain/mapping.js';
export { MemoryDomain } from './domain/memory-domain.js';
export type { Listener, Network, Opened, OwnerConnection, Ticket } from './domain/network.js';
export { notifyAfter } from './domain/notify.js';
export {
  unsupported,
  type AccessorBinding,
  type Allocator,
  type Counters,
  type DomainOps,
  type IpcHandles,
  type NativeAccessOps,
  type Sharing,
} from './domain/ops.js';
export { PackedList, type Run } from './domain/packed-list.js';
export { Pairs } from './domain/pairs.js';
export type { Selection } from './domain/selection.js';
export { MemHandles } from './keys/mem-handles.js';
export { openDomains, type Domains, type UnavailableDomain } from './open-domains.js';

export * from './deprecated.js';
