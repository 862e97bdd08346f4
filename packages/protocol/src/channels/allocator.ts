// Ranges of any size from one pool, freed in any order. Its state is all in this process.

/** A range of the pool, in a list of all ranges by offset. No two free ones are neighbours. */
export interface Block {
  offset: number;
  size: number;
  previous: Block | undefined;
  next: Block | undefined;
  /** Its place in its bin, or -1 if it is in use. */
  index: number;
}

const highestBit = (bits: number): number => 31 - Math.clz32(bits);

/** Bin 0 is for less than 128 bytes, each next bin for twice as much, and the last for the rest. */
const binOf = (size: number): number => (size < 2 ** 37 ? highestBit((size / 64) | 1) : 31);

export class Allocator {
  freeBytes: number;
  /** The free blocks, by size. */
  readonly #bins: Block[][];
  /** Bit `n` is set while bin `n` has a block. */
  #filledBins = 0;
  readonly #alignment: number;

  constructor(size: number, alignment: number) {
    this.#alignment = alignment;
    this.freeBytes = size;
    this.#bins = Array.from({ length: binOf(size) + 1 }, () => []);
    this.#addToBin({ offset: 0, size, previous: undefined, next: undefined, index: -1 });
  }

  /** Returns `undefined` only if no free block is large enough. */
  allocate(byteLength: number): Block | undefined {
    const free = this.#find(byteLength);
    if (!free) return undefined;
    const size = Math.ceil(byteLength / this.#alignment) * this.#alignment;
    const taken = free.size > size ? this.#split(free, size) : this.#takeFromBin(free);
    this.freeBytes -= taken.size;
    return taken;
  }

  /** Returns the size of the free block that it has become a part of. */
  free(block: Block): number {
    this.freeBytes += block.size;
    const { previous, next } = block;
    if (next && next.index >= 0) block.size += unlink(this.#takeFromBin(next));
    if (previous && previous.index >= 0) {
      this.#resize(previous, previous.size + unlink(block));
      return previous.size;
    }
    this.#addToBin(block);
    return block.size;
  }

  /** Cuts a block from the start of a free one. */
  #split(free: Block, size: number): Block {
    const { offset, previous } = free;
    const block = { offset, size, previous, next: free, index: -1 };
    if (previous) previous.next = block;
    free.previous = block;
    free.offset += size;
    this.#resize(free, free.size - size);
    return block;
  }

  #resize(free: Block, size: number): void {
    const isMoved = binOf(size) !== binOf(free.size);
    if (isMoved) this.#takeFromBin(free);
    free.size = size;
    if (isMoved) this.#addToBin(free);
  }

  /** Prefers the block that was freed last, which may still be in a cache. */
  #find(size: number): Block | undefined {
    const own = binOf(size);
    const last = this.#bins[own].at(-1);
    if (last && last.size >= size) return last;
    const larger = this.#filledBins & (-2 << own);
    if (larger !== 0) return this.#bins[highestBit(larger & -larger)].at(-1);
    return this.#bins[own].findLast((block) => block.size >= size);
  }

  #addToBin(block: Block): void {
    const number = binOf(block.size);
    block.index = this.#bins[number].push(block) - 1;
    this.#filledBins |= 1 << number;
  }

  #takeFromBin(block: Block): Block {
    const number = binOf(block.size);
    const bin = this.#bins[number];
    const last = bin.pop() ?? block;
    if (bin.length === 0) this.#filledBins &= ~(1 << number);
    if (last !== block) bin[(last.index = block.index)] = last;
    block.index = -1;
    return block;
  }
}

/** Removes a block that is joining the one before it, and returns its size. */
function unlink(block: Block): number {
  const { previous, next } = block;
  if (previous) previous.next = next;
  if (next) next.previous = previous;
  // A dead block in the old generation would keep every later one from being collected young.
  block.previous = block.next = undefined;
  return block.size;
}
