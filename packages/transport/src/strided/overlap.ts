// Decides exactly whether strided bytes overlap, so that interleaved slices of one tensor can be
// copied to each other. Two bytes coincide when a sum of strides times index differences is 0.
import { MemlaneError } from '@memlane/topology';
import type { Axis } from './layout.js';
import type { Part } from './stack.js';

/** `stride` times any integer from `min` to `max`. */
interface Term {
  readonly stride: number;
  readonly min: number;
  readonly max: number;
}

/**
 * The problem is NP-complete, so a search gives up after this many steps, and as many again for
 * every 256 parts. Slices and permutations of a dense tensor need a few steps for each axis.
 */
const maxSteps = 1 << 18;

class Search {
  #stepsLeft: number;

  constructor(partCount: number) {
    this.#stepsLeft = maxSteps * (1 + partCount / 256);
  }

  /** Whether the terms can add up to something from `low` to `high`. */
  reaches(terms: readonly Term[], low: number, high: number): boolean {
    const sorted: Term[] = [];
    for (const term of terms.toSorted((a, b) => b.stride - a.stride)) {
      this.#step();
      const last = sorted.at(-1);
      if (term.stride === 0) break;
      if (last?.stride !== term.stride) sorted.push(term);
      else sorted.splice(-1, 1, { ...last, min: last.min + term.min, max: last.max + term.max });
    }
    return this.#reachesFrom(sorted, low, high);
  }

  /** Tries each multiple of the largest stride from which the smaller ones could reach the range. */
  #reachesFrom(terms: readonly Term[], low: number, high: number): boolean {
    this.#step();
    if (terms.length === 0) return low <= 0 && high >= 0;
    const [{ stride, min, max }, ...rest] = terms;
    const total = (end: 'min' | 'max'): number =>
      rest.reduce((sum, term) => sum + term.stride * term[end], 0);
    const last = Math.min(max, Math.floor((high - total('min')) / stride));
    for (let n = Math.max(min, Math.ceil((low - total('max')) / stride)); n <= last; n++) {
      if (this.#reachesFrom(rest, low - n * stride, high - n * stride)) return true;
    }
    return false;
  }

  #step(): void {
    if (--this.#stepsLeft >= 0) return;
    const message =
      'These strides interleave too finely to rule out an overlap; copy the tensors one slice at a time';
    throw new MemlaneError('LIMIT', message);
  }
}

const forward = ({ count, stride }: Axis): Term => ({ stride, min: 0, max: count - 1 });
const backward = ({ count, stride }: Axis): Term => ({ stride, min: 1 - count, max: 0 });
const eitherWay = ({ count, stride }: Axis): Term => ({ stride, min: 1 - count, max: count - 1 });

/** Whether any two pieces of a part share a byte, in one block or in two. */
function overlapsItself(search: Search, count: number, { layout, blockStride }: Part): boolean {
  const axes = [...layout.axes, { count, stride: blockStride }].filter((axis) => axis.count > 1);
  const reach = layout.pieceBytes - 1;
  // Axis `first` is the first in which the two pieces' indices differ.
  return axes.some((axis, first) => {
    const terms = [{ ...forward(axis), min: 1 }, ...axes.slice(first + 1).map(eitherWay)];
    return search.reaches(terms, -reach, reach);
  });
}

/** Whether, for some `i` below `count`, block `i` of `a` shares a byte with block `i` of `b`. */
function overlapEachOther(search: Search, count: number, a: Part, b: Part): boolean {
  const drift = { count, stride: Math.abs(a.blockStride - b.blockStride) };
  const terms = [
    ...a.layout.axes.map(forward),
    ...b.layout.axes.map(backward),
    a.blockStride > b.blockStride ? forward(drift) : backward(drift),
  ];
  const distance = b.offset - a.offset;
  return search.reaches(
    terms,
    distance - a.layout.pieceBytes + 1,
    distance + b.layout.pieceBytes - 1,
  );
}

/** Compares only the parts whose ranges meet, so that the layers of one pool cost no more than a sort. */
function anyOverlap(search: Search, count: number, parts: readonly Part[]): boolean {
  // Blocks move together by the smallest stride, which therefore does not widen their ranges.
  const shared = parts.reduce((min, { blockStride }) => Math.min(min, blockStride), Infinity);
  const sorted = parts.toSorted((a, b) => a.offset - b.offset);
  return sorted.some((part, i) => {
    const end = part.offset + (count - 1) * (part.blockStride - shared) + part.layout.spanBytes;
    for (let j = i + 1; j < sorted.length && sorted[j].offset < end; j++) {
      if (overlapEachOther(search, count, part, sorted[j])) return true;
    }
    return false;
  });
}

export function checkNoSelfOverlap(count: number, parts: readonly Part[]): void {
  const search = new Search(parts.length);
  const byMapping = new Map(parts.map(({ mapping }) => [mapping, [] as Part[]]));
  for (const part of parts) byMapping.get(part.mapping)?.push(part);
  const cause = parts.some((part) => overlapsItself(search, count, part))
    ? 'its strides put two elements on the same bytes'
    : [...byMapping.values()].some((same) => anyOverlap(search, count, same)) &&
      'two of its stacked blocks share bytes';
  if (!cause) return;
  const message = `The target overlaps itself: ${cause}; use such a view only as a source`;
  throw new MemlaneError('INVALID_PARAM', message);
}

/** Whether the first blocks of two parts share a byte. */
export const partsOverlap = (a: Part, b: Part): boolean =>
  a.mapping === b.mapping && overlapEachOther(new Search(2), 1, a, b);
