// What the repository's tests and benchmarks import from inside the bundle. It is not exported.
export { addon } from './base/addon.js';
export { maySpin, startPolling } from './base/polling.js';
export { Semaphore } from './base/promises.js';
export { RangeIndex } from './base/range-index.js';
export { Segments } from './base/segments.js';
export { SpinBudget } from './base/spin-budget.js';
export { Arena } from './cuda/base/arena.js';
export { Contention } from './cuda/base/contention.js';
export { decodeChunks } from './cuda/ipc/chunks.js';
export { checkDetails } from './cuda/ipc/details.js';
export { tilingOf } from './cuda/strided/kernel.js';
export { choosePciePath } from './cuda/strided/paths.js';
export { encodeStack } from './cuda/strided/plan.js';
export { hostAccess } from './domain/host-access.js';
export { WaiterHeap } from './gpu/waiter-heap.js';
export {
  decodeAnswer,
  decodeBatch,
  encodeGrant,
  encodeNextBatch,
  encodeOpen,
  startOfGrant,
} from './keys/messages.js';
export { localIds, maxSocketDirBytes, socketAddress } from './keys/ticket.js';
export { addressOf as nameAddress } from './names/address.js';
export { checkNoSelfOverlap, partsOverlap } from './strided/overlap.js';
export { thresholds } from './thresholds.js';
