import { Resource } from '../base/resource.js';
import type { Mapping } from '../domain/mapping.js';
import {
  countPairs,
  gapError,
  holdSelection,
  unequalError,
  type Selection,
} from '../domain/selection.js';
import type { Stack } from './stack.js';
import { asBlocks, type AnyList, type Block, type BlockList } from './strided-list.js';

/** The selected elements of one list. */
export class SelectedBlocks {
  readonly list: AnyList;
  /** A private copy, which the caller cannot change during the transfer. */
  readonly indices: Uint32Array | undefined;
  /** Set if the list has just one stack, and so the elements need not be looked at one by one. */
  readonly onlyStack: Stack | undefined;
  /** The stacks that the elements are in, and their mappings. */
  readonly stacks: readonly Stack[];
  readonly mappings: readonly Mapping[];
  /** The totals of all the elements. */
  byteLength = 0;
  pieceCount = 0;
  partCount = 0;
  readonly #name: string;
  readonly #blocks: BlockList;

  constructor(transfer: Resource, selection: Selection<AnyList>, count: number) {
    this.list = selection.list;
    this.#name = selection.name;
    this.indices = holdSelection(transfer, selection, count);
    this.#blocks = asBlocks(selection.list);
    this.onlyStack = this.#blocks.onlyStack;
    if (this.onlyStack) {
      this.stacks = [this.#include(this.onlyStack, count)];
      this.mappings = this.onlyStack.mappings;
      return;
    }
    const stacks = new Set<Stack>();
    for (let pair = 0; pair < count; pair++) stacks.add(this.#include(this.at(pair).stack, 1));
    this.stacks = [...stacks];
    this.mappings = [...new Set(this.stacks.flatMap(({ mappings }) => mappings))];
  }

  at(pair: number): Block {
    const index = this.indices ? this.indices[pair] : pair;
    const block = this.#blocks.blockAt(index);
    if (!block) throw gapError(this.#name, index);
    return block;
  }

  describe(pair: number): [name: string, index: number, byteLength: number] {
    return [this.#name, this.indices?.[pair] ?? pair, this.at(pair).stack.byteLength];
  }

  #include(stack: Stack, times: number): Stack {
    this.byteLength += times * stack.byteLength;
    this.pieceCount += times * stack.pieceCount;
    this.partCount += times * stack.parts.length;
    return stack;
  }
}

/** As `Pairs`, for lists of either kind. It holds both lists until it is released. */
export class StridedPairs extends Resource {
  readonly source: SelectedBlocks;
  readonly target: SelectedBlocks;
  readonly count: number;
  /** The total of all pairs. */
  readonly byteLength: number;
  /**
   * Those of the selected elements. Transfers between the same two stacks get the same array, so
   * what is decided from it can be cached by it.
   */
  readonly mappings: readonly Mapping[];

  constructor(source: Selection<AnyList>, target: Selection<AnyList>) {
    super('transfer');
    this.count = countPairs(source, target);
    try {
      this.source = new SelectedBlocks(this, source, this.count);
      this.target = new SelectedBlocks(this, target, this.count);
      this.#checkElements();
    } catch (error) {
      this.release();
      throw error;
    }
    this.byteLength = this.source.byteLength;
    this.mappings = join(this.source.mappings, this.target.mappings);
  }

  /** A lower bound on the number of ranges that are contiguous on both sides. */
  get pieceCount(): number {
    return Math.max(this.source.pieceCount, this.target.pieceCount);
  }

  #checkElements(): void {
    const { source, target, count } = this;
    if (count === 0) return;
    const isEven = source.onlyStack && target.onlyStack && source.byteLength === target.byteLength;
    for (let pair = 0; pair < count && !isEven; pair++) {
      if (source.at(pair).stack.byteLength !== target.at(pair).stack.byteLength)
        throw unequalError(source.describe(pair), target.describe(pair));
    }
    for (const stack of target.stacks) stack.checkTarget();
  }
}

const joined = new WeakMap<object, WeakMap<object, readonly Mapping[]>>();

function join(first: readonly Mapping[], second: readonly Mapping[]): readonly Mapping[] {
  let row = joined.get(first);
  if (!row) joined.set(first, (row = new WeakMap()));
  let both = row.get(second);
  if (!both) row.set(second, (both = first.concat(second)));
  return both;
}
