import { MemlaneError } from '@memlane/topology';
import type { Mapping } from '../domain/mapping.js';
import type { Run } from '../domain/packed-list.js';
import { Layout } from './layout.js';
import { checkNoSelfOverlap } from './overlap.js';

/** One tensor's share of each element of a stack. Block `i` starts at `offset + i * blockStride`. */
export interface Part {
  readonly mapping: Mapping;
  readonly offset: number;
  readonly blockStride: number;
  readonly layout: Layout;
}

/**
 * `count` elements of one shape. Element `i` is block `i` of each part, end to end. Whoever makes a
 * part has checked that all its blocks lie inside its mapping.
 */
export class Stack {
  readonly count: number;
  /** The parts that have any bytes. */
  readonly parts: readonly Part[];
  /** The position in an element at which each part ends. */
  readonly ends: readonly number[];
  /** Of one element. */
  readonly byteLength: number;
  /** How many contiguous pieces one element has. */
  readonly pieceCount: number;
  /** Those of all parts, the empty ones included. */
  readonly mappings: readonly Mapping[];
  #isValidTarget = false;

  constructor(count: number, parts: readonly Part[], mappings = parts.map((part) => part.mapping)) {
    let end = 0;
    this.count = count;
    this.parts = parts.filter(({ layout }) => layout.byteLength > 0);
    this.ends = this.parts.map(({ layout }) => (end += layout.byteLength));
    this.byteLength = end;
    this.pieceCount = this.parts.reduce(
      (sum, { layout }) => sum + layout.byteLength / layout.pieceBytes,
      0,
    );
    this.mappings = [...new Set(mappings)];
    if (end > Number.MAX_SAFE_INTEGER)
      throw new MemlaneError(
        'OUT_OF_RANGE',
        'A stacked block overflows: it must be below 2^53 bytes',
      );
  }

  /** A run's elements may overlap one another, even as a target. */
  static ofRun({ mapping, offset, byteLength, stride, count }: Run): Stack {
    const layout = new Layout(byteLength);
    const stack = new Stack(count, [{ mapping, offset, blockStride: stride, layout }]);
    stack.#isValidTarget = mapping.access === 'read-write';
    return stack;
  }

  /** The stacks must have the same count. */
  static join(stacks: readonly Stack[]): Stack {
    const parts = stacks.flatMap((stack) => stack.parts);
    return new Stack(
      stacks[0].count,
      parts,
      stacks.flatMap((stack) => stack.mappings),
    );
  }

  /** The same elements as a run, if each is one contiguous piece or empty. */
  toRun(): Run | undefined {
    if (this.pieceCount > 1) return undefined;
    const { count, byteLength, parts, mappings } = this;
    const { mapping = mappings[0], offset = 0, blockStride = 0 } = parts.at(0) ?? {};
    return { mapping, offset, byteLength, stride: blockStride, count };
  }

  /** Throws unless its memory is writable, and no byte is in an element twice. */
  checkTarget(): void {
    if (this.#isValidTarget) return;
    for (const mapping of this.mappings) mapping.checkWritable();
    checkNoSelfOverlap(this.count, this.parts);
    this.#isValidTarget = true;
  }
}

/** The index of the first of the ascending `ends` that is greater than `position`. */
export function indexByEnd(ends: readonly number[], position: number): number {
  let low = 0;
  for (let high = ends.length - 1; low < high;) {
    const middle = (low + high) >>> 1;
    if (position < ends[middle]) high = middle;
    else low = middle + 1;
  }
  return low;
}
