// Decides which receiver gets each message. A message is first blocked, until its stream has been
// reached and the queue has room; then queued; then offered in a ring; and then taken.
import { clearTimeout, Queue, setTimeout, type Timer } from '@memlane/transport/internal';
import type { Memory } from '../memory/memory.js';
import { chooseReceiver, type Balance } from './balance.js';
import { events, maxQueuedBytes } from './endpoint.js';
import type { Reply, Slot } from './payload.js';
import { Pool } from './pool.js';
import { doneAtOnce, Progress, type ChannelEnd, type Wait } from './progress.js';
import type { Outgoing, Receiver } from './receiver.js';
import { makeRecord, recordKinds } from './ring.js';

/** Whether each message goes to one receiver, or to all. */
export type Delivery = 'one' | 'all';

export interface ChannelStats {
  /** Messages that have been sent and not yet taken. With `'all'`, each receiver's counts. */
  readonly queued: number;
  /** Messages with payloads that receivers have taken and not released. */
  readonly held: number;
  /** The bytes of the pool that are in no slot. */
  readonly freeBytes: number;
  readonly receivers: number;
}

export interface Sending {
  readonly slot: Slot | undefined;
  readonly header: string;
  /** Resolves when the slot's stream has been reached. */
  readonly ready: Promise<void> | undefined;
  readonly signal: AbortSignal | undefined;
}

/** Milliseconds between checks for untaken offers. One that two checks have seen is recalled. */
const recallInterval = 100;

interface Blocked {
  readonly message: Outgoing;
  readonly onQueued: (() => void) | undefined;
  isReady: boolean;
}

export class Dispatcher implements ChannelEnd {
  readonly progress: Progress;
  readonly pool: Pool;
  readonly delivery: Delivery;
  readonly #balance: Balance;
  /** The one that has gone longest without a message is first. */
  #receivers: Receiver[] = [];
  /** Disconnected receivers that still have the pool mapped. */
  readonly #leaving = new Set<Receiver>();
  readonly #blocked = new Queue<Blocked>();
  readonly #queued = new Queue<Outgoing>();
  #queuedBytes = 0;
  #lastId = 0;
  #recallTimer: Timer | undefined;

  constructor(memory: Memory, delivery: Delivery, balance: Balance, spinTime: number) {
    this.progress = new Progress(this, spinTime);
    this.pool = new Pool(memory, this.progress);
    this.delivery = delivery;
    this.#balance = balance;
  }

  send(sending: Sending): Promise<void> {
    const message = this.#makeMessage(recordKinds.message, sending);
    if (!this.#tryToQueue(message, sending)) return this.#queueLater(message, sending);
    this.wakePeers();
    return doneAtOnce();
  }

  request(sending: Sending): Promise<Reply> {
    const message = this.#makeMessage(recordKinds.request, sending);
    let unblock: (() => void) | undefined;
    const wait = this.progress.wait<Reply>(sending.signal, () => {
      unblock?.();
      this.#abort(message);
    });
    message.reply = wait;
    if (!this.#tryToQueue(message, sending)) unblock = this.#block(message, sending, wait);
    // Under load, the requests of one turn of the event loop share a wake-up.
    if (this.progress.waitCount === 1) this.wakePeers();
    return wait.promise;
  }

  add(receiver: Receiver): void {
    // Only a lone receiver is offered messages before it is free.
    if (this.delivery === 'one' && this.#receivers.length === 1)
      this.#requeue(this.#receivers[0].recall());
    this.#receivers = [receiver, ...this.#receivers];
    this.progress.schedule();
  }

  /** Stops using a receiver's rings. It keeps the slots that it has taken until `reclaim`. */
  remove(receiver: Receiver): void {
    if (!this.#receivers.includes(receiver)) return;
    this.#receivers = this.#receivers.filter((other) => other !== receiver);
    this.#leaving.add(receiver);
    receiver.poll();
    const untaken = receiver.recall();
    if (this.delivery === 'one') this.#requeue(untaken);
    else for (const { slot } of untaken) slot?.drop();
    const { corruption } = receiver.endpoint;
    receiver.disconnect(corruption ? `wrote ${corruption}, and was disconnected` : 'died or left');
    this.progress.schedule();
  }

  reclaim(receiver: Receiver): void {
    this.#leaving.delete(receiver);
    receiver.reclaim();
  }

  advance(): void {
    for (const receiver of this.#receivers) {
      receiver.poll();
      if (receiver.endpoint.corruption) this.remove(receiver);
    }
    this.#offerQueued();
    for (let next; (next = this.#blocked.first)?.isReady && this.#hasRoomFor(next.message);) {
      this.#blocked.shift();
      this.#enqueue(next.message);
      next.onQueued?.();
    }
  }

  wakePeers(): void {
    this.#receivers.forEach((receiver) => receiver.wake());
  }

  sleep(): void {
    const needsRoom = this.#blocked.size + this.#queued.size > 0 || this.pool.isAwaited;
    const wanted = needsRoom ? events.answer | events.room : events.answer;
    for (const { endpoint } of this.#receivers) endpoint.sleep(wanted);
  }

  stayAwake(): void {
    for (const { endpoint } of this.#receivers) endpoint.stayAwake();
  }

  stats(): ChannelStats {
    const receivers = [...this.#receivers, ...this.#leaving];
    return {
      queued: receivers.reduce((sum, { offers }) => sum + offers.size, this.#queued.size),
      held: receivers.reduce((sum, { held }) => sum + held.size, 0),
      freeBytes: this.pool.freeBytes,
      receivers: this.#receivers.length,
    };
  }

  /** Rejects what is pending, and deals the queue out among the receivers, busy or not. */
  end(makeError: () => Error): void {
    this.progress.stop(makeError);
    const receivers = this.#receivers;
    for (let message; (message = this.#queued.shift());) {
      const { size } = message.record;
      this.#takeTurn(receivers.find(({ endpoint }) => endpoint.messages.hasRoom(size)))?.offer(
        message,
      );
    }
    clearTimeout(this.#recallTimer);
    for (const { endpoint } of receivers) endpoint.end();
    this.#receivers = [];
    this.#leaving.clear();
  }

  #makeMessage(kind: number, { slot, header }: Sending): Outgoing {
    const record = makeRecord(kind, ++this.#lastId, header, slot?.offset, slot?.byteLength);
    slot?.span.retain();
    return {
      record,
      slot: slot?.span,
      needsAnswer: kind === recordKinds.request,
      reply: undefined,
      place: undefined,
      offer: undefined,
    };
  }

  #tryToQueue(message: Outgoing, { ready }: Sending): boolean {
    this.progress.schedule();
    if (ready || this.#blocked.size > 0) return false;
    if (!this.#hasRoomFor(message)) {
      this.advance();
      if (!this.#hasRoomFor(message)) return false;
    }
    this.#enqueue(message);
    return true;
  }

  // Its closures would cost each call of `send` an allocation.
  #queueLater(message: Outgoing, sending: Sending): Promise<void> {
    const wait = this.progress.wait<undefined>(sending.signal, () => unblock());
    const unblock = this.#block(message, sending, wait, () => wait.resolve(undefined));
    return wait.promise;
  }

  /** Returns a function that withdraws the message, if it is still blocked. */
  #block<T>(
    message: Outgoing,
    { ready }: Sending,
    wait: Wait<T>,
    onQueued?: () => void,
  ): () => void {
    const place = this.#blocked.push({ message, onQueued, isReady: !ready });
    const unblock = (): void => {
      if (this.#blocked.remove(place)) message.slot?.drop();
    };
    ready?.then(
      () => {
        place.item.isReady = true;
        this.progress.catchUp();
      },
      (error: unknown) => {
        wait.reject(error);
        unblock();
      },
    );
    return unblock;
  }

  #hasRoomFor({ record: { size } }: Outgoing): boolean {
    if (this.delivery === 'all') return this.#allHaveRoom(size);
    const offered = this.#receivers.reduce((sum, { offeredBytes }) => sum + offeredBytes, 0);
    return this.#queuedBytes + offered + size <= maxQueuedBytes;
  }

  /** A corrupt ring never has room again, and must not hold up the others until it is removed. */
  #allHaveRoom(size: number): boolean {
    return this.#receivers.every(
      ({ endpoint: { messages } }) => messages.hasRoom(size, maxQueuedBytes) || messages.corruption,
    );
  }

  #enqueue(message: Outgoing): void {
    if (this.delivery === 'one') {
      const receiver = this.#queued.size === 0 && this.#chooseReceiver(message.record.size);
      if (receiver) {
        receiver.offer(message);
        return;
      }
      message.place = this.#queued.push(message);
      this.#queuedBytes += message.record.size;
      this.#offerQueued();
      return;
    }
    for (const receiver of this.#receivers) {
      message.slot?.retain();
      receiver.offer(message);
    }
    message.slot?.drop();
  }

  #requeue(messages: Outgoing[]): void {
    for (const message of messages.reverse()) {
      message.place = this.#queued.unshift(message);
      this.#queuedBytes += message.record.size;
    }
  }

  #offerQueued(): void {
    for (let message; (message = this.#queued.first);) {
      const receiver = this.#chooseReceiver(message.record.size);
      if (!receiver) return;
      this.#queued.shift();
      this.#queuedBytes -= message.record.size;
      receiver.offer(message);
    }
  }

  /** A lone receiver has no rival, so its ring is filled ahead of time. */
  #chooseReceiver(size: number): Receiver | undefined {
    if (this.#receivers.length === 1) {
      const lone = this.#receivers[0];
      return lone.endpoint.messages.hasRoom(size, maxQueuedBytes) ? lone : undefined;
    }
    const receiver = chooseReceiver(this.#receivers, this.#balance, size);
    if (!receiver) return undefined;
    this.#recallTimer ??= setTimeout(() => this.#recallOverdue(), recallInterval).unref();
    return this.#takeTurn(receiver);
  }

  /** Moves a receiver to the end of the line. */
  #takeTurn(receiver: Receiver | undefined): Receiver | undefined {
    if (receiver && receiver !== this.#receivers.at(-1))
      this.#receivers.push(...this.#receivers.splice(this.#receivers.indexOf(receiver), 1));
    return receiver;
  }

  /** A receiver may have stopped, or given up waiting, just after it said that it was free. */
  #recallOverdue(): void {
    this.#recallTimer = undefined;
    if (this.#receivers.length < 2) return;
    for (const receiver of this.#receivers) {
      receiver.poll();
      this.#requeue(receiver.recallOverdue());
    }
    if (this.#receivers.some(({ offers }) => offers.size > 0))
      this.#recallTimer = setTimeout(() => this.#recallOverdue(), recallInterval).unref();
    this.progress.schedule();
  }

  #abort(message: Outgoing): void {
    message.reply = undefined;
    if (this.#queued.remove(message.place)) {
      this.#queuedBytes -= message.record.size;
      message.slot?.drop();
    } else {
      message.offer?.item.receiver.abort(message.offer);
    }
  }
}
