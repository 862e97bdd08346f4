// Lists a transfer's contiguous pieces, for whatever cannot follow strides by itself. A row is a
// series of pieces of one length, evenly spaced on each side.
import type { Mapping } from '../domain/mapping.js';
import type { Slice, SliceReader } from './slices.js';
import { indexByEnd } from './stack.js';
import type { Block } from './strided-list.js';

/** Where a row starts on one side. */
export class Cursor {
  /** `undefined` if the side is an address, which `offset` then is. */
  mapping: Mapping | undefined;
  offset = 0;
  /** From one piece of the row to the next. */
  stride = 0;
  /** How many bytes are contiguous from here. */
  contiguousBytes = 0;
  /** If it is at the start of one of its layout's pieces, how many of those follow at `stride`. */
  #repeats = 0;

  get address(): number {
    return (this.mapping?.start ?? 0) + this.offset;
  }

  seek(side: Block | number, { begin, end }: Slice, position: number): void {
    this.#repeats = 1;
    if (typeof side === 'number') {
      this.mapping = undefined;
      this.offset = side + position - begin;
      this.contiguousBytes = end - position;
      return;
    }
    const { parts, ends } = side.stack;
    const at = indexByEnd(ends, position);
    const { mapping, offset, blockStride, layout } = parts[at];
    const { pieceBytes, axes } = layout;
    const inPart = position - ends[at] + layout.byteLength;
    let rest = Math.floor(inPart / pieceBytes);
    const inPiece = inPart - rest * pieceBytes;
    let found = offset + side.index * blockStride + inPiece;
    for (let k = 0; k < axes.length; k++) {
      const { count, stride } = axes[k];
      const outer = Math.floor(rest / count);
      const index = rest - outer * count;
      found += index * stride;
      rest = outer;
      if (k > 0 || inPiece > 0) continue;
      this.#repeats = count - index;
      this.stride = stride;
    }
    this.mapping = mapping;
    this.offset = found;
    this.contiguousBytes = pieceBytes - inPiece;
  }

  /** Sets `stride` for pieces of this length, and returns how many of them this side has. */
  fit(pieceBytes: number): number {
    if (pieceBytes === this.contiguousBytes) return this.#repeats;
    this.stride = pieceBytes;
    return Math.floor(this.contiguousBytes / pieceBytes);
  }
}

/** How much to put in one batch of rows. */
export interface BatchLimits {
  readonly bytes: number;
  readonly pieces: number;
}

/** Bounds the time that one batch keeps the event loop, to about 0.2 ms. */
const maxRows = 4096;

/** The fields of a `Row` in native/src/core/row.h. */
const rowFields = 6;
const packedRows = new Float64Array(rowFields * maxRows);

export class RowReader {
  readonly source = new Cursor();
  readonly target = new Cursor();
  readonly #slices: SliceReader;
  #slice: Slice | undefined;
  #position = 0;

  constructor(slices: SliceReader) {
    this.#slices = slices;
  }

  get bytesLeft(): number {
    return this.#slices.bytesLeft + (this.#slice ? this.#slice.end - this.#position : 0);
  }

  get isDone(): boolean {
    return !this.#slice && this.#slices.bytesLeft === 0;
  }

  /** Calls `visit` for each row of the next batch, with `source` and `target` at its start. */
  read(limits: BatchLimits, visit: (pieceBytes: number, count: number) => void): void {
    const { source, target } = this;
    let { bytes, pieces } = limits;
    for (let rows = 0; rows < maxRows && bytes > 0 && pieces > 0 && !this.isDone; rows++) {
      if (!this.#slice) this.#position = (this.#slice = this.#slices.next()).begin;
      const slice = this.#slice;
      source.seek(slice.source, slice, this.#position);
      target.seek(slice.target, slice, this.#position);
      const room = Math.min(bytes, slice.end - this.#position);
      const length = Math.min(room, source.contiguousBytes, target.contiguousBytes);
      const fitting = Math.min(source.fit(length), target.fit(length));
      const count = Math.min(fitting, pieces, Math.floor(room / length));
      visit(length, count);
      bytes -= length * count;
      pieces -= count;
      this.#position += length * count;
      if (this.#position === slice.end) this.#slice = undefined;
    }
  }

  /** The next batch as the addon takes it. The array is valid until any reader's next call. */
  pack(limits: BatchLimits): Float64Array {
    const { source, target } = this;
    let at = 0;
    this.read(limits, (pieceBytes, count) => {
      packedRows[at++] = source.address;
      packedRows[at++] = target.address;
      packedRows[at++] = pieceBytes;
      packedRows[at++] = count;
      packedRows[at++] = source.stride;
      packedRows[at++] = target.stride;
    });
    return packedRows.subarray(0, at);
  }
}
