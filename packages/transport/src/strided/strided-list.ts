import { Resource } from '../base/resource.js';
import type { Mapping } from '../domain/mapping.js';
import { checkListLength, PackedList } from '../domain/packed-list.js';
import { indexByEnd, Stack } from './stack.js';

/** One element of a stack. */
export interface Block {
  readonly stack: Stack;
  readonly index: number;
}

/** A mem list of stacks. It stores nothing for each element, and holds the stacks' mappings. */
export class StridedList extends Resource {
  readonly length: number;
  readonly byteLength: number;
  readonly mappings: readonly Mapping[];
  /** `null` is a gap. */
  readonly stacks: readonly (Stack | null)[];
  /** Its one stack, if it has no other, and no gap. */
  readonly onlyStack: Stack | undefined;
  /** The index at which each stack ends. */
  readonly #ends: readonly number[];

  constructor(stacks: readonly (Stack | null)[]) {
    super('mem list');
    let end = 0;
    this.stacks = stacks;
    this.onlyStack = (stacks.length === 1 && stacks[0]) || undefined;
    this.#ends = stacks.map((stack) => (end += stack?.count ?? 1));
    this.length = checkListLength(end);
    const filled = stacks.filter((stack) => stack !== null);
    this.byteLength = filled.reduce((sum, stack) => sum + stack.count * stack.byteLength, 0);
    this.mappings = [...new Set(filled.flatMap((stack) => stack.mappings))];
    this.releaseOnError(() => {
      for (const mapping of this.mappings) this.hold(mapping);
    });
  }

  /** `undefined` at a gap. */
  blockAt(index: number): Block | undefined {
    const at = indexByEnd(this.#ends, index);
    const stack = this.stacks[at];
    return stack ? { stack, index: index - this.#ends[at] + stack.count } : undefined;
  }
}

export type AnyList = PackedList | StridedList;

/** A list of either kind, read as blocks. */
export type BlockList = Pick<StridedList, 'blockAt' | 'onlyStack'>;

const packedAsBlocks = new WeakMap<PackedList, BlockList>();

export function asBlocks(list: AnyList): BlockList {
  if (list instanceof StridedList) return list;
  let blocks = packedAsBlocks.get(list);
  if (!blocks) packedAsBlocks.set(list, (blocks = readAsBlocks(list)));
  return blocks;
}

/** A packed list may have a million runs, so each becomes a stack only when it is first selected. */
function readAsBlocks(list: PackedList): BlockList {
  const stacks = new Map<number, Stack>();
  const blockAt = (index: number): Block | undefined => {
    if (!list.mappingAt(index)) return undefined;
    const [run, first] = list.runAt(index);
    let stack = stacks.get(first);
    if (!stack) stacks.set(first, (stack = Stack.ofRun(run)));
    return { stack, index: index - first };
  };
  const first = blockAt(0)?.stack;
  return { blockAt, onlyStack: first?.count === list.length ? first : undefined };
}
