// What a channel and one of its receivers share: three rings, and a socket that wakes a sleeper.
import { Queue, type ChannelSocket } from '@memlane/transport/internal';
import { recordKinds, Ring, type IncomingRecord, type OutgoingRecord } from './ring.js';

/** Byte offsets in the memory of the rings. Each word that changes has a cache line of its own. */
export const layout = {
  /** From the channel: messages and requests. */
  messages: { head: 0, tail: 64, start: 0x1000, capacity: 0x80000 },
  /** From the channel: aborts, and releases of replies. They must not queue behind messages. */
  notices: { head: 128, tail: 192, start: 0x83000, capacity: 0x4000 },
  /** From the inbox: replies, declines, and releases of messages. */
  answers: { head: 256, tail: 320, start: 0x89000, capacity: 0x20000 },
  /** The `events` for which each end wants to be woken. */
  wakeMask: { channel: 384, inbox: 448 },
  /** One more than the position in `messages` at which the inbox is waiting. */
  waitingAt: 512,
  /** 1 once the channel has been released. */
  ended: 576,
  /** How many messages the inbox may be offered while it is busy. */
  prefetch: 640,
  byteLength: 0xab000,
};

/** Half of a ring. The other half is kept for what is still queued when the channel is released. */
export const maxQueuedBytes = layout.messages.capacity / 2;

/** `room` is a release, a record that was read, or a receiver that has become free. */
export const events = { message: 1, answer: 2, room: 4 };

export class Endpoint {
  readonly messages: Ring;
  readonly #outgoing: Ring;
  readonly #incoming: Ring;
  readonly #socket: ChannelSocket;
  readonly #words: Int32Array;
  readonly #ownMask: number;
  readonly #peersMask: number;
  /** What did not fit in the outgoing ring. */
  readonly #backlog = new Queue<OutgoingRecord | (() => void)>();
  #isClosed = false;

  constructor(side: 'channel' | 'inbox', socket: ChannelSocket, memory: ArrayBuffer) {
    const { messages, notices, answers, wakeMask } = layout;
    const isChannel = side === 'channel';
    this.messages = new Ring(memory, messages);
    this.#outgoing = new Ring(memory, isChannel ? notices : answers);
    this.#incoming = new Ring(memory, isChannel ? answers : notices);
    this.#socket = socket;
    this.#words = new Int32Array(memory);
    this.#ownMask = wakeMask[side] >> 2;
    this.#peersMask = wakeMask[isChannel ? 'inbox' : 'channel'] >> 2;
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** What was wrong with the rings, if anything. */
  get corruption(): string | undefined {
    return this.messages.corruption ?? this.#incoming.corruption ?? this.#outgoing.corruption;
  }

  /** Whether the inbox is waiting, and has read every message. */
  get isWaiting(): boolean {
    return Atomics.load(this.#words, layout.waitingAt >> 2) === this.messages.position + 1;
  }

  set isWaiting(isWaiting: boolean) {
    if (isWaiting === this.isWaiting) return;
    Atomics.store(this.#words, layout.waitingAt >> 2, isWaiting ? this.messages.position + 1 : 0);
    if (isWaiting) this.notify(events.room);
  }

  get prefetch(): number {
    return this.#words[layout.prefetch >> 2];
  }

  set prefetch(count: number) {
    Atomics.store(this.#words, layout.prefetch >> 2, count);
    this.notify(events.room);
  }

  get hasEnded(): boolean {
    return Atomics.load(this.#words, layout.ended >> 2) === 1;
  }

  end(): void {
    Atomics.store(this.#words, layout.ended >> 2, 1);
    this.close();
  }

  /** Finds the notices or answers that have arrived, and returns whether there are any. */
  hasIncoming(): boolean {
    return this.#incoming.readHead();
  }

  /** Passes on those that `hasIncoming` found. `handle` returns false for one that makes no sense. */
  readIncoming(handle: (record: IncomingRecord) => boolean): void {
    for (let record; (record = this.#incoming.read());) {
      if (!handle(record)) this.#incoming.corruption = 'a record that answers nothing';
    }
    this.#incoming.writeTail();
    this.notify(events.room);
  }

  /** Sends a notice or an answer. Returns false if it has had to join the backlog. */
  post(record: OutgoingRecord): boolean {
    if (this.#isClosed) return true;
    if (this.#backlog.size === 0 && this.#tryToWrite(record)) return true;
    this.#backlog.push(record);
    return false;
  }

  /** Calls back once the backlog that there is now has been written or dropped. */
  afterBacklog(callback: () => void): void {
    this.#backlog.push(callback);
  }

  /** Writes as much of the backlog as fits. */
  flush(): void {
    for (let next; (next = this.#backlog.first); this.#backlog.shift()) {
      if (typeof next === 'function') next();
      else if (!this.#isClosed && !this.#tryToWrite(next)) return;
    }
  }

  /** Wakes the other end, if it is asleep and wants that event. */
  notify(event: number): void {
    const isWanted = Atomics.load(this.#words, this.#peersMask) & event;
    if (isWanted && Atomics.exchange(this.#words, this.#peersMask, 0) !== 0) this.#socket.wake();
  }

  /** Asks to be woken by these events. The caller must then read the rings once more. */
  sleep(wanted: number): void {
    Atomics.store(
      this.#words,
      this.#ownMask,
      this.#backlog.size > 0 ? wanted | events.room : wanted,
    );
  }

  stayAwake(): void {
    if (this.#words[this.#ownMask] !== 0) Atomics.store(this.#words, this.#ownMask, 0);
  }

  /** Tells the other end, and drops the backlog and whatever is posted from now on. */
  close(): void {
    if (!this.#isClosed) this.#socket.hangUp();
    this.#isClosed = true;
    this.flush();
  }

  #tryToWrite(record: OutgoingRecord): boolean {
    const hasRoom = this.#outgoing.hasRoom(record.size);
    if (hasRoom) this.#outgoing.write(record);
    // Releases are read when they are needed, unless they have filled the ring.
    this.notify(hasRoom && record.kind === recordKinds.release ? events.room : events.answer);
    return hasRoom;
  }
}
