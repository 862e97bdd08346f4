// A receiver's side of a channel: it takes messages, answers them, and lends out its replies' slots.
import { MemlaneError } from '@memlane/topology';
import { Resource } from '@memlane/transport';
import { Queue, queueMicrotask, type ChannelSocket } from '@memlane/transport/internal';
import type { Memory } from '../memory/memory.js';
import { Endpoint, events } from './endpoint.js';
import { Message } from './message.js';
import type { Slot } from './payload.js';
import { ownPool, Pool, type Span } from './pool.js';
import { atOnce, doneAtOnce, Progress, type ChannelEnd, type Wait } from './progress.js';
import { makeRecord, recordKinds, type IncomingRecord } from './ring.js';

export class InboxState extends Resource implements ChannelEnd {
  /** The channel's pool. */
  readonly pool: Memory;
  readonly replyPool: Pool | undefined;
  readonly progress: Progress;
  readonly #endpoint: Endpoint;
  readonly #receives = new Queue<Wait<Message | null>>();
  /** By id: the requests that have no answer yet, and the slots of replies that the channel holds. */
  readonly #unanswered = new Map<number, Message>();
  readonly #lent = new Map<number, Span>();

  /** It takes ownership of the socket and both pools. */
  constructor(
    socket: ChannelSocket,
    rings: ArrayBuffer,
    pool: Memory,
    replyPool: Memory | undefined,
  ) {
    super('inbox');
    this.pool = pool;
    this.progress = new Progress(this, pool.context.resource.config.spinTime);
    this.replyPool = replyPool && new Pool(replyPool, this.progress);
    this.#endpoint = new Endpoint('inbox', socket, rings);
    this.onRelease(() => {
      this.progress.stop(() => this.releasedError());
      this.disconnect();
      socket.release();
    });
    this.defer(() => socket.released);
    ownPool(this, pool);
    if (replyPool) ownPool(this, replyPool);
  }

  set prefetch(count: number) {
    this.#endpoint.prefetch = Math.min(count, 2 ** 31 - 1);
  }

  /** Takes the next message, if there is one and no earlier call awaits it. */
  tryToReceive(): Message | undefined {
    this.progress.schedule();
    return this.#receives.size === 0 ? this.#take() : undefined;
  }

  /** Resolves to `null` if the channel has ended. */
  receive(signal: AbortSignal | undefined): Promise<Message | null> {
    const message = this.tryToReceive();
    if (message) return atOnce(message);
    const wait = this.progress.wait<Message | null>(signal, () => {
      this.#receives.remove(place);
      if (this.#receives.size === 0) this.#endpoint.isWaiting = false;
    });
    const place = this.#receives.push(wait);
    this.advance();
    return wait.promise;
  }

  /** Sends a decline or a release. */
  answer(kind: number, id: number): void {
    if (kind === recordKinds.decline) this.#unanswered.delete(id);
    this.#endpoint.post(makeRecord(kind, id));
    this.progress.schedule();
  }

  /** Resolves once the reply is in the ring, where it outlives this process. */
  reply(id: number, slot: Slot | undefined, header: string, ready?: Promise<void>): Promise<void> {
    const record = makeRecord(recordKinds.reply, id, header, slot?.offset, slot?.byteLength);
    this.#unanswered.delete(id);
    slot?.span.retain();
    const post = (): Promise<void> => {
      this.checkNotReleased();
      if (slot && this.#endpoint.isClosed) slot.span.drop();
      else if (slot) this.#lent.set(id, slot.span);
      if (this.#endpoint.post(record)) return doneAtOnce();
      const wait = this.progress.wait<undefined>(undefined, () => undefined);
      this.#endpoint.afterBacklog(() => wait.resolve(undefined));
      return wait.promise;
    };
    if (!ready) return post();
    return ready.then(post, (error: unknown) => {
      slot?.span.drop();
      this.answer(recordKinds.decline, id);
      throw error;
    });
  }

  /** Call this once the channel has ended, or will read no more answers. */
  disconnect(): void {
    this.#endpoint.close();
    for (const message of this.#unanswered.values()) abortSoon(message, this.#disconnection());
    this.#unanswered.clear();
    this.progress.schedule();
  }

  /** Call this once the channel's owner has unmapped the pool for replies. */
  reclaim(): void {
    for (const slot of this.#lent.values()) slot.drop();
    this.#lent.clear();
    this.disconnect();
  }

  advance(): void {
    const endpoint = this.#endpoint;
    if (!endpoint.isClosed && endpoint.hasIncoming()) endpoint.readIncoming(this.#handleNotice);
    endpoint.flush();
    for (let message; this.#receives.size > 0 && (message = this.#take());)
      this.#receives.shift()?.resolve(message);
    if (endpoint.corruption && !endpoint.isClosed) this.disconnect();
    if (this.#receives.size === 0) return;
    if (!endpoint.isClosed) {
      endpoint.isWaiting = true;
      return;
    }
    for (let wait; (wait = this.#receives.shift());) {
      if (endpoint.hasEnded && !endpoint.corruption) wait.resolve(null);
      else wait.reject(this.#disconnection());
    }
  }

  sleep(): void {
    const forMessages = this.#receives.size > 0 ? events.message : 0;
    this.#endpoint.sleep(
      events.answer | forMessages | (this.replyPool?.isAwaited ? events.room : 0),
    );
  }

  stayAwake(): void {
    this.#endpoint.stayAwake();
  }

  #take(): Message | undefined {
    const ring = this.#endpoint.messages;
    const { position } = ring;
    const record = ring.take() ?? (ring.readHead() ? ring.take() : undefined);
    if (ring.position !== position) this.#endpoint.notify(events.room);
    if (!record) return undefined;
    const { kind, id, offset, byteLength } = record;
    const isMessage = kind === recordKinds.message || kind === recordKinds.request;
    if (!isMessage || offset + byteLength > this.pool.byteLength) {
      ring.corruption = 'a message that is not in the pool';
      return undefined;
    }
    const message = new Message(this, record);
    if (message.isRequest && this.#endpoint.isClosed) message.abort(this.#disconnection());
    else if (message.isRequest) this.#unanswered.set(id, message);
    return message;
  }

  readonly #handleNotice = ({ kind, id }: IncomingRecord): boolean => {
    if (kind === recordKinds.release) {
      this.#lent.get(id)?.drop();
      return this.#lent.delete(id);
    }
    // An abort may have crossed with the answer.
    const message = this.#unanswered.get(id);
    if (message) abortSoon(message);
    return kind === recordKinds.abort;
  };

  #disconnection(): MemlaneError {
    if (this.isReleased) return this.releasedError();
    const { corruption, hasEnded } = this.#endpoint;
    let cause = "The channel's owner has died, or has disconnected this receiver";
    if (corruption) cause = `This receiver's rings had ${corruption}, so it has left the channel`;
    else if (hasEnded) cause = "The channel's owner has released it";
    return new MemlaneError('PEER_GONE', `${cause}; release the inbox, and open a key again`);
  }
}

/** The signal's listeners may call the inbox, so they must not run in the middle of its work. */
function abortSoon(message: Message, reason?: Error): void {
  queueMicrotask(() => message.abort(reason));
}
