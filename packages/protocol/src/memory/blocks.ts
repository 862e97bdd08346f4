import { inspect } from 'node:util';
import { checkOptions, checkSize, MemlaneError } from '@memlane/topology';
import type { Resource, Run } from '@memlane/transport';
import { Stack } from '@memlane/transport/internal';
import type { Memory } from './memory.js';
import type { Region } from './region.js';

export interface BlocksOptions {
  /** Where the first block starts. The default is 0. */
  readonly offset?: number | undefined;
  /** From one block's start to the next. The default is a block's length. */
  readonly stride?: number | undefined;
  /** The default is as many as fit. */
  readonly count?: number | undefined;
}

/** Equal blocks, evenly spaced, without an object for each. `Block` is what `at` returns. */
export class Blocks<Block = Region> implements Iterable<Block> {
  readonly #stack: Stack;
  readonly #isStrided: boolean;
  readonly #blockAt: (index: number) => Block;
  readonly #slots: readonly Resource[];

  /** @internal */
  static ofMemory(memory: Memory, byteLength: number, options: BlocksOptions = {}): Blocks {
    const mapping = memory.live();
    checkSize('byteLength', byteLength, 1);
    checkOptions('blocks', options, ['offset', 'stride', 'count']);
    const { offset = 0, stride = byteLength, count: asked } = options;
    const room = mapping.byteLength - checkSize('offset', offset) - byteLength;
    const fitting = Math.max(Math.floor(room / checkSize('stride', stride, 1)) + 1, 0);
    const count = asked === undefined ? Math.max(fitting, 1) : checkSize('count', asked);
    if (count > fitting) {
      throw new MemlaneError(
        'OUT_OF_RANGE',
        `Memory of ${mapping.byteLength} bytes holds ${fitting} blocks of ${byteLength} bytes, ` +
          `${stride} apart from offset ${offset}, not ${count}`,
      );
    }
    const stack = Stack.ofRun({ mapping, offset, byteLength, stride, count });
    return new Blocks(stack, false, (index) => memory.region(offset + index * stride, byteLength));
  }

  /** @internal */
  static ofStack<Block>(
    stack: Stack,
    blockAt: (index: number) => Block,
    slots: readonly Resource[],
  ): Blocks<Block> {
    return new Blocks(stack, true, blockAt, slots);
  }

  private constructor(
    stack: Stack,
    isStrided: boolean,
    blockAt: (index: number) => Block,
    slots: readonly Resource[] = [],
  ) {
    this.#slots = slots;
    this.#stack = stack;
    this.#isStrided = isStrided;
    this.#blockAt = blockAt;
  }

  /** The number of blocks. */
  get length(): number {
    return this.#stack.count;
  }

  /** The bytes of one block. */
  get blockBytes(): number {
    return this.#stack.byteLength;
  }

  /** @internal */
  get stack(): Stack {
    for (const mapping of this.#stack.mappings) mapping.checkNotReleased();
    for (const slot of this.#slots) slot.checkNotReleased();
    return this.#stack;
  }

  /** The channels' slots that its tensors lie in. @internal */
  get slots(): readonly Resource[] {
    return this.#slots;
  }

  /** Only those of `Memory.blocks` have one. @internal */
  get run(): Run | undefined {
    return this.#isStrided ? undefined : this.stack.toRun();
  }

  at(index: number): Block {
    const { length } = this;
    if (checkSize('index', index) < length) return this.#blockAt(index);
    throw new MemlaneError('OUT_OF_RANGE', `index is ${index}, but there are ${length} blocks`);
  }

  *[Symbol.iterator](): Iterator<Block> {
    for (let index = 0; index < this.length; index++) yield this.at(index);
  }

  /** @internal */
  [inspect.custom](): string {
    const { length, blockBytes } = this;
    return `Blocks ${inspect({ length, blockBytes })}`;
  }
}
