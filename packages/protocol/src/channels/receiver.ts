// A channel's record of one receiver. It has all that is needed to take back what the receiver
// holds, so nothing depends on the receiver once it has died.
import { MemlaneError } from '@memlane/topology';
import { Resource } from '@memlane/transport';
import { Queue, type Place } from '@memlane/transport/internal';
import type { Memory } from '../memory/memory.js';
import { events, maxQueuedBytes, type Endpoint } from './endpoint.js';
import { Reply } from './payload.js';
import type { Span } from './pool.js';
import type { Progress, Wait } from './progress.js';
import { makeRecord, recordKinds, type IncomingRecord, type OutgoingRecord } from './ring.js';

/** A message on its way. Wherever it is kept, it holds its slot once. */
export interface Outgoing {
  readonly record: OutgoingRecord;
  readonly slot: Span | undefined;
  /** Whether it is a request that its receiver has yet to answer, even if it has been aborted. */
  needsAnswer: boolean;
  /** Set while a request awaits its reply. */
  reply: Wait<Reply> | undefined;
  /** Its place in one of the channel's own queues. */
  place: Place<Outgoing> | undefined;
  /** Its latest offer. */
  offer: Place<Offer> | undefined;
}

/** A message in a receiver's ring. */
export interface Offer {
  readonly message: Outgoing;
  readonly receiver: Receiver;
  readonly position: number;
  /** Whether `recallOverdue` has seen it before. */
  isOld: boolean;
}

export class Receiver {
  readonly endpoint: Endpoint;
  /** What it has been offered and has not taken. */
  readonly offers = new Queue<Offer>();
  offeredBytes = 0;
  /** By id: the payloads that it has not released, and the requests that it has not answered. */
  readonly held = new Map<number, Span>();
  readonly #unanswered = new Map<number, Outgoing>();
  readonly #progress: Progress;
  /** Its pool for replies. Without one, the channel's pool stands in, for empty replies. */
  readonly #replyMemory: Memory;
  readonly #replyBytes: number;
  /** Held by each reply. */
  readonly #replies = new Resource('pool for replies');
  /** It had read the ring of messages up to here at the last poll. */
  #tail = 0;
  #offersSinceWake = 0;
  /** Whether it has lost an offer by being slow, and has not been free since. */
  #isStalled = false;

  constructor(endpoint: Endpoint, progress: Progress, pool: Memory, replyPool: Memory | undefined) {
    this.endpoint = endpoint;
    this.#progress = progress;
    this.#replyMemory = replyPool ?? pool;
    this.#replyBytes = replyPool?.byteLength ?? 0;
    this.#replies.defer(() => replyPool?.release());
  }

  /** Writes a message for which its ring has room. */
  offer(message: Outgoing): void {
    const position = this.endpoint.messages.write(message.record);
    message.offer = this.offers.push({ message, receiver: this, position, isOld: false });
    this.offeredBytes += message.record.size;
    // It can work on one half of its queue while the other half is filled.
    if (++this.#offersSinceWake === this.endpoint.prefetch >> 1) this.wake();
  }

  /** Wakes it for what it has been offered. */
  wake(): void {
    if (this.#offersSinceWake > 0) this.endpoint.notify(events.message);
    this.#offersSinceWake = 0;
  }

  /** The offers ahead of a new one: -1 if that is awaited, or `Infinity` if it is not free. */
  loadFor(recordSize: number): number {
    if (!this.endpoint.messages.hasRoom(recordSize, maxQueuedBytes)) return Infinity;
    if (this.endpoint.isWaiting) {
      this.#isStalled = false;
      return -1;
    }
    const { size } = this.offers;
    return !this.#isStalled && size < this.endpoint.prefetch ? size : Infinity;
  }

  /** Takes back the offers that were already there at the last call. */
  recallOverdue(): Outgoing[] {
    const messages = this.recall(({ isOld }) => isOld);
    for (const offer of this.offers) offer.isOld = true;
    this.#isStalled ||= messages.length > 0;
    return messages;
  }

  /** Reads what it has taken, answered and released. */
  poll(): void {
    const { endpoint } = this;
    // It takes a message before it answers, so reading in this order finds no answer too early.
    const hasAnswers = endpoint.hasIncoming();
    if (this.offers.size > 0) this.#tail = endpoint.messages.readTail();
    if (hasAnswers) endpoint.readIncoming(this.#handleAnswer);
    this.#collectTaken();
    endpoint.flush();
  }

  /** Takes back the oldest offers for which `isDue`, and returns their messages. */
  recall(isDue: (offer: Offer) => boolean = () => true): Outgoing[] {
    const due: Offer[] = [];
    for (let offer; (offer = this.offers.first) && isDue(offer); this.offers.shift())
      due.push(offer);
    // Newest first, so that a receiver that is reading gets no message after one that it has lost.
    return due
      .reverse()
      .filter((offer) => this.#recall(offer))
      .map(({ message }) => message)
      .reverse();
  }

  /** Withdraws a request. If the receiver has taken it, tells the receiver instead. */
  abort(offer: Place<Offer>): void {
    const { message } = offer.item;
    const { id } = message.record;
    if (this.offers.remove(offer) && this.#recall(offer.item)) message.slot?.drop();
    else if (this.#unanswered.has(id)) this.endpoint.post(makeRecord(recordKinds.abort, id));
  }

  /** Fails the requests that it has not answered. `cause` continues "The receiver". */
  disconnect(cause: string): void {
    this.endpoint.close();
    for (const { reply } of this.#unanswered.values()) reply?.reject(unanswered(cause));
    this.#unanswered.clear();
    this.#replies.release();
  }

  /** Call this once it can no longer touch the pool. */
  reclaim(): void {
    for (const slot of this.held.values()) slot.drop();
    this.held.clear();
  }

  releaseReply(id: number, byteLength: number): void {
    if (byteLength > 0) {
      this.endpoint.post(makeRecord(recordKinds.release, id));
      this.#progress.schedule();
    }
    void this.#replies.drop();
  }

  #recall({ message, position }: Offer): boolean {
    const isRecalled = this.endpoint.messages.recall(position);
    if (isRecalled) this.offeredBytes -= message.record.size;
    else this.#markTaken(message);
    return isRecalled;
  }

  /** The oldest offer, if it has been taken. */
  get #firstTaken(): Outgoing | undefined {
    const offer = this.offers.first;
    return offer && ((this.#tail - offer.position) | 0) > 0 ? offer.message : undefined;
  }

  #collectTaken(): void {
    for (let message; (message = this.#firstTaken); this.offers.shift()) this.#markTaken(message);
  }

  #markTaken(message: Outgoing): void {
    const { id, size } = message.record;
    this.offeredBytes -= size;
    if (message.slot) this.held.set(id, message.slot);
    if (message.needsAnswer) this.#unanswered.set(id, message);
  }

  /** Most answers come in order. Keeping their messages out of the maps halves their cost. */
  readonly #handleAnswer = (record: IncomingRecord): boolean => {
    const first = this.#firstTaken;
    if (first?.record.id !== record.id) return this.#handleOutOfOrder(record);
    if (record.kind !== recordKinds.release) {
      if (!this.#settle(first, record)) return false;
      if (first.slot) return true;
    } else if (first.needsAnswer) {
      return this.#handleOutOfOrder(record);
    }
    this.offers.shift();
    this.offeredBytes -= first.record.size;
    first.slot?.drop();
    return true;
  };

  #handleOutOfOrder(record: IncomingRecord): boolean {
    const { kind, id } = record;
    // Collecting for no reason would send all the answers after this one through the maps too.
    if (!this.held.has(id) && !this.#unanswered.has(id)) this.#collectTaken();
    if (kind === recordKinds.release) {
      this.held.get(id)?.drop();
      return this.held.delete(id);
    }
    const request = this.#unanswered.get(id);
    return !!request && this.#settle(request, record) && this.#unanswered.delete(id);
  }

  /** Passes on a reply or a decline. Returns false if the record is neither, or is not due. */
  #settle(request: Outgoing, record: IncomingRecord): boolean {
    const { kind, offset, byteLength } = record;
    if (!request.needsAnswer) return false;
    if (kind === recordKinds.decline) {
      request.reply?.reject(unanswered('released the message'));
    } else if (kind === recordKinds.reply && offset + byteLength <= this.#replyBytes) {
      this.#replies.retain();
      const reply = new Reply(this.#replyMemory, this, record);
      if (request.reply) request.reply.resolve(reply);
      else reply.release();
    } else {
      return false;
    }
    request.needsAnswer = false;
    // A Map's old tables keep what was deleted from it until a full collection.
    request.reply = undefined;
    return true;
  }
}

function unanswered(cause: string): MemlaneError {
  const message = `The receiver that took this request ${cause} without replying; send it again if that is safe`;
  return new MemlaneError('PEER_GONE', message);
}
