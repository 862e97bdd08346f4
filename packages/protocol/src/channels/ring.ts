// A ring of records with one writer and one reader. `docs/wire-format.md` has the layout. The other
// process can write anything here at any time, so each word is read once, and checked.
import type { Json } from '../json.js';
import { maxHeaderBytes } from './header.js';

export const recordKinds = { message: 1, request: 2, reply: 3, decline: 4, release: 5, abort: 6 };

interface Fields {
  readonly kind: number;
  readonly id: number;
  /** The payload's range in its sender's pool. */
  readonly offset: number;
  readonly byteLength: number;
}

export interface OutgoingRecord extends Fields {
  /** JSON text, or empty. */
  readonly header: string;
  readonly headerBytes: number;
  /** The bytes that it takes in a ring. */
  readonly size: number;
}

export interface IncomingRecord extends Fields {
  readonly header: Json | undefined;
}

/** Byte offsets in the memory of the rings. `capacity` is a power of two. */
export interface RingLayout {
  readonly head: number;
  readonly tail: number;
  readonly start: number;
  readonly capacity: number;
}

const fixedBytes = 32;
const sizeOf = (headerBytes: number): number => (2 * fixedBytes - 1 + headerBytes) & -fixedBytes;

/** A record's first word is its position plus one of these, so an old record never looks new. */
const states = { written: 1, taken: 2, recalled: 3 };

export function makeRecord(
  kind: number,
  id: number,
  header = '',
  offset = 0,
  byteLength = 0,
): OutgoingRecord {
  const headerBytes = header ? Buffer.byteLength(header) : 0;
  return { kind, id, offset, byteLength, header, headerBytes, size: sizeOf(headerBytes) };
}

/** One end of a ring. Positions count bytes, and wrap at 2^32. */
export class Ring {
  /** What was wrong with it. Once this is set, it has no room and no records. */
  corruption: string | undefined;
  /** Where this end writes or reads next. */
  position = 0;
  /** The other end's position, when it was last read. */
  #seen = 0;
  readonly #words: Int32Array;
  readonly #bytes: Buffer;
  readonly #layout: RingLayout;

  constructor(memory: ArrayBuffer, layout: RingLayout) {
    this.#words = new Int32Array(memory);
    this.#bytes = Buffer.from(memory);
    this.#layout = layout;
  }

  /** For the writer: whether `size` more bytes would leave at most `limit` unread. */
  hasRoom(size: number, limit = this.#layout.capacity): boolean {
    if (((this.position - this.#seen) | 0) + size > limit) this.readTail();
    return ((this.position - this.#seen) | 0) + size <= limit && !this.corruption;
  }

  /** For the writer: the position up to which the reader has read. */
  readTail(): number {
    const tail = Atomics.load(this.#words, this.#layout.tail >> 2);
    if ((tail - this.#seen) >>> 0 <= (this.position - this.#seen) >>> 0) this.#seen = tail;
    else this.corruption ??= 'a tail that is out of range';
    return this.#seen;
  }

  /** Writes a record for which there is room, and returns its position. */
  write(record: OutgoingRecord): number {
    const { position } = this;
    const words = this.#words;
    const at = this.#wordAt(position);
    words[at] = position + states.written;
    words[at + 1] = record.kind | (record.headerBytes << 16);
    this.#setSize(at + 2, record.id);
    this.#setSize(at + 4, record.offset);
    this.#setSize(at + 6, record.byteLength);
    if (record.header) this.#bytes.write(record.header, 4 * at + fixedBytes);
    this.position = (position + record.size) | 0;
    Atomics.store(words, this.#layout.head >> 2, this.position);
    return position;
  }

  /** For the writer: takes back a record, unless the reader has claimed it. */
  recall(position: number): boolean {
    return this.#claim(position, states.recalled) === states.written;
  }

  /** For the reader: finds the records that have been written, and returns whether there are any. */
  readHead(): boolean {
    const head = Atomics.load(this.#words, this.#layout.head >> 2);
    const room = this.#layout.capacity - ((this.#seen - this.position) | 0);
    if ((head - this.#seen) >>> 0 <= room) this.#seen = head;
    else this.corruption ??= 'a head that is out of range';
    return this.#seen !== this.position && !this.corruption;
  }

  /** Claims and reads the next of the records that `readHead` found. It skips recalled ones. */
  take(): IncomingRecord | undefined {
    while (this.#seen !== this.position && !this.corruption) {
      const record = this.#pass(this.#claim(this.position, states.taken));
      this.writeTail();
      if (record) return record;
    }
    return undefined;
  }

  /** A faster `take`, for a ring whose writer recalls nothing. Call `writeTail` after the last. */
  read(): IncomingRecord | undefined {
    while (this.#seen !== this.position && !this.corruption) {
      const record = this.#pass((this.#words[this.#wordAt(this.position)] - this.position) | 0);
      if (record) return record;
    }
    return undefined;
  }

  writeTail(): void {
    Atomics.store(this.#words, this.#layout.tail >> 2, this.position);
  }

  /** Moves past the next record, whose claim had this state, and returns it if it was written. */
  #pass(state: number): IncomingRecord | undefined {
    const at = this.#wordAt(this.position);
    const kindAndLength = this.#words[at + 1];
    const headerBytes = kindAndLength >>> 16;
    const size = sizeOf(headerBytes);
    if (
      (state !== states.written && state !== states.recalled) ||
      headerBytes > maxHeaderBytes ||
      size > ((this.#seen - this.position) | 0)
    ) {
      this.corruption = 'a malformed record';
      return undefined;
    }
    this.position = (this.position + size) | 0;
    return state === states.written
      ? this.#decode(at, kindAndLength & 0xffff, headerBytes)
      : undefined;
  }

  /** A record never wraps: it runs on into the spare bytes after the ring. */
  #wordAt(position: number): number {
    return (this.#layout.start + (position & (this.#layout.capacity - 1))) >> 2;
  }

  /** Gives a record a new state, and returns the old. The end that finds `written` has won. */
  #claim(position: number, state: number): number {
    return (Atomics.exchange(this.#words, this.#wordAt(position), position + state) - position) | 0;
  }

  #decode(at: number, kind: number, headerBytes: number): IncomingRecord | undefined {
    const start = 4 * at + fixedBytes;
    try {
      const text = headerBytes > 0 && this.#bytes.toString('utf8', start, start + headerBytes);
      return {
        kind,
        id: this.#getSize(at + 2),
        offset: this.#getSize(at + 4),
        byteLength: this.#getSize(at + 6),
        header: text === false ? undefined : (JSON.parse(text) as Json),
      };
    } catch {
      this.corruption = 'a header that is not JSON';
      return undefined;
    }
  }

  #setSize(at: number, value: number): void {
    this.#words[at] = value;
    this.#words[at + 1] = value / 2 ** 32;
  }

  /** Above 2^53 it is inexact, but then it is also too large for any pool and any id. */
  #getSize(at: number): number {
    const low = this.#words[at] >>> 0;
    const high = this.#words[at + 1] >>> 0;
    // The sum is a double even when it is small, and V8 boxes a double that is kept in a field.
    return high === 0 ? low : low + high * 2 ** 32;
  }
}
