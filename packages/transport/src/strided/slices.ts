import type { Block } from './strided-list.js';
import type { StridedPairs } from './strided-pairs.js';

/**
 * The positions from `begin` to `end` of a pair of elements. A side that is a number is the address
 * of a contiguous buffer for those bytes.
 */
export interface Slice<Side = Block | number> {
  readonly source: Side;
  readonly target: Side;
  readonly begin: number;
  readonly end: number;
}

/** Gives out a transfer's bytes in order, each once, in slices of any size. */
export class SliceReader<Side extends Block | number = Block | number> {
  bytesLeft: number;
  readonly #sliceAt: (index: number) => Slice<Side>;
  #index = 0;
  #rest: Slice<Side> | undefined;

  private constructor(byteLength: number, sliceAt: (index: number) => Slice<Side>) {
    this.bytesLeft = byteLength;
    this.#sliceAt = sliceAt;
  }

  static ofPairs({ source, target, byteLength }: StridedPairs): SliceReader<Block> {
    return new SliceReader(byteLength, (pair) => {
      const from = source.at(pair);
      return { source: from, target: target.at(pair), begin: 0, end: from.stack.byteLength };
    });
  }

  static ofSlices(slices: readonly Slice[]): SliceReader {
    const byteLength = slices.reduce((sum, { begin, end }) => sum + end - begin, 0);
    return new SliceReader(byteLength, (index) => slices[index]);
  }

  /** The slices of the next `maxBytes` bytes, or of as many as the other limits allow. */
  take(maxBytes: number, maxSliceBytes = Infinity, maxSlices = Infinity): Slice<Side>[] {
    const slices: Slice<Side>[] = [];
    const stopAt = Math.max(this.bytesLeft - maxBytes, 0);
    while (this.bytesLeft > stopAt && slices.length < maxSlices)
      slices.push(this.next(Math.min(this.bytesLeft - stopAt, maxSliceBytes)));
    return slices;
  }

  /** The next slice, of 1 to `maxBytes` bytes. Call it only while there are bytes left. */
  next(maxBytes = Infinity): Slice<Side> {
    let slice = this.#rest ?? this.#sliceAt(this.#index++);
    while (slice.begin === slice.end) slice = this.#sliceAt(this.#index++);
    const { source, target, begin, end } = slice;
    this.bytesLeft -= Math.min(end - begin, maxBytes);
    this.#rest = undefined;
    if (end - begin <= maxBytes) return slice;

    const advance = (side: Side): Side =>
      typeof side === 'number' ? ((side + maxBytes) as Side) : side;
    const cut = begin + maxBytes;
    this.#rest = { source: advance(source), target: advance(target), begin: cut, end };
    return { source, target, begin, end: cut };
  }
}
