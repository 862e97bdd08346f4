// Ranges of any size from one pool, freed in any order. Its state is all in this process.

/** A range of the pool, in a list of all ranges by offset. No two free ones are neighbours. */
export interface Block {
  readonly offset: number;
  size: number;
  previous: Block | undefined;
  next: Block | undefined;
  /** Its place in its bin, or -1 if it is in use. */
  index: number;
}

const binOf = (size: number): number =>
  size < 2 ** 32 ? 31 - Math.clz32(size) : 63 - Math.clz32(size / 2 ** 32);

export class Allocator {
  freeBytes: number;
  /** Bin `n` has the free blocks of 2^n bytes or more, and fewer than twice that. */
  readonly #bins: Block[][];
  readonly #alignment: number;

  constructor(size: number, alignment: number) {
    this.#alignment = alignment;
    this.freeBytes = size;
    this.#bins = Array.from({ length: binOf(size) + 1 }, () => []);
    this.#addToBin({ offset: 0, size, previous: undefined, next: undefined, index: -1 });
  }

  /** Returns `undefined` only if no free block is large enough. */
  allocate(byteLength: number): Block | undefined {
    const block = this.#find(byteLength);
    if (!block) return undefined;
    this.#takeFromBin(block);
    const size = Math.ceil(byteLength / this.#alignment) * this.#alignment;
    if (block.size > size) {
      const { offset, next } = block;
      const rest = {
        offset: offset + size,
        size: block.size - size,
        previous: block,
        next,
        index: -1,
      };
      if (next) next.previous = rest;
      block.next = rest;
      block.size = size;
      this.#addToBin(rest);
    }
    this.freeBytes -= block.size;
    return block;
  }

  /** Returns the size of the free block that it has become a part of. */
  free(block: Block): number {
    this.freeBytes += block.size;
    const { previous, next } = block;
    if (next && next.index >= 0) join(block, this.#takeFromBin(next));
    const whole =
      previous && previous.index >= 0 ? join(this.#takeFromBin(previous), block) : block;
    this.#addToBin(whole);
    return whole.size;
  }

  /** Prefers the block that was freed last, which may still be in a cache. */
  #find(size: number): Block | undefined {
    const own = binOf(size);
    for (let bin = own; bin < this.#bins.length; bin++) {
      const block = this.#bins[bin].at(-1);
      if (block && block.size >= size) return block;
    }
    return this.#bins[own].findLast((block) => block.size >= size);
  }

  #addToBin(block: Block): void {
    block.index = this.#bins[binOf(block.size)].push(block) - 1;
  }

  #takeFromBin(block: Block): Block {
    const bin = this.#bins[binOf(block.size)];
    const last = bin.pop() ?? block;
    if (last !== block) bin[(last.index = block.index)] = last;
    block.index = -1;
    return block;
  }
}

function join(first: Block, second: Block): Block {
  first.size += second.size;
  first.next = second.next;
  if (second.next) second.next.previous = first;
  // A dead block in the old generation would keep every later one from being collected young.
  second.previous = second.next = undefined;
  return first;
}
