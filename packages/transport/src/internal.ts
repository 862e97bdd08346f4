// What only memlane's own upper layers use. It may change in any release.
export { checkNotAborted, onAbort, unlessAborted } from './base/abort.js';
export { withErrorMapping } from './base/addon.js';
export { discard, releaseForgotten, trackExternalMemory } from './base/external-memory.js';
export { readSegments } from './base/file-reads.js';
export { copyUncached } from './base/host-copier.js';
export { maySpin, startPolling, yieldIfDue } from './base/polling.js';
export {
  allCompleted,
  asPromise,
  Deferred,
  inParallel,
  repeatInParallel,
  resolved,
  Semaphore,
  SharedReaction,
} from './base/promises.js';
export { Queue, type Place } from './base/queue.js';
export { releaseAll, whileUsing } from './base/resource.js';
export { roundUp, Segments } from './base/segments.js';
export { maxTimerDelay, startTimeout } from './base/timeout.js';
export {
  clearTimeout,
  performance,
  queueMicrotask,
  setTimeout,
  type Timer,
} from './base/timers.js';
export { checkInside } from './domain/addresses.js';
export { allocateOptionNames, checkAllocateArguments } from './domain/checked-ops.js';
export type { Component } from './domain/component.js';
export { requireOps } from './domain/declare-ops.js';
export { checkCopy, checkCounter, checkSide, mappingOf } from './domain/extent.js';
export { checkLabel } from './domain/memfd-name.js';
export { checkNotify } from './domain/notify.js';
export { checkListLength, maxListElements } from './domain/packed-list.js';
export {
  copyByRoute,
  copyThroughHost,
  domainFor,
  routeCopy,
  routeList,
  routeOfCopy,
  routeOfList,
  type Route,
} from './domain/routes.js';
export type { ChannelSocket } from './keys/channel-socket.js';
export { KeyService, maxConnections } from './keys/key-service.js';
export { Lease, type LeaseConfig } from './keys/lease.js';
export { checkListen, type ListenOptions } from './keys/listening.js';
export { malformedGrant, type Grant } from './keys/messages.js';
export type { Importer, Offer, OfferOptions } from './keys/offer.js';
export { openSetKey } from './keys/members.js';
export { openChannelKey, openKey } from './keys/open-key.js';
export { decodeTicket, encodeTicket, mayBeHere } from './keys/ticket.js';
export { checkName } from './names/address.js';
export { nextKey } from './names/lookup.js';
export { NameTable } from './names/name-table.js';
export { BuiltInDomains } from './open-domains.js';
export { Layout } from './strided/layout.js';
export { pairsOfCopy } from './strided/pairs-of-copy.js';
export { routeOfStrided, routeStrided } from './strided/route.js';
export { Stack } from './strided/stack.js';
export { StridedList, type AnyList } from './strided/strided-list.js';
export { StridedPairs } from './strided/strided-pairs.js';
