import { checkSize, MemlaneError } from '@memlane/topology';
import { addon, withErrorMapping } from '../base/addon.js';
import { allCompleted, type Completion } from '../base/promises.js';
import { Resource } from '../base/resource.js';
import { wordOf } from './element.js';
import { checkMapping, type Extent } from './extent.js';
import type { Mapping, MemElemHandle } from './mapping.js';

/** The maximum number of elements in a list. Each takes 24 bytes of host memory. */
export const maxListElements = 1 << 24;

export function checkListLength(length: number): number {
  if (length <= maxListElements) return length;
  const message = `A mem list holds at most ${maxListElements} elements, not ${length}; use several lists, or larger blocks`;
  throw new MemlaneError('LIMIT', message);
}

/** Equal ranges of one mapping, `stride` bytes apart. */
export interface Run extends Extent {
  readonly stride: number;
  readonly count: number;
}

/** Allocates a temporary buffer for a transfer's indices. */
export type IndexMemory = (count: number) => { values: Uint32Array; giveBack: () => unknown };

/** Extents that have been packed by their domains. Each holds its mapping while the list lives. */
export class PackedList extends Resource {
  readonly length: number;
  /** The device list: a header, which the caller fills, and then the elements. */
  readonly words: Uint32Array;
  /** The mappings that its elements hold. */
  readonly mappings: readonly Mapping[];
  /** The length of its elements, if all have the same. Gaps are ignored. */
  readonly elementBytes: number | undefined;
  readonly longestBytes: number;
  readonly byteLength: number;
  readonly hasGaps: boolean;
  /** A domain sets this so that indices are copied straight to memory that its device can read. */
  indexMemory: IndexMemory | undefined;

  /** The non-empty runs, and the index of each one's first element. */
  readonly #runs: readonly Run[];
  readonly #firsts: number[] = [];
  readonly #handles: (MemElemHandle | undefined)[];
  #hostAddress: bigint | undefined;

  /** `null` leaves a gap. If packing fails halfway, what was packed is released. */
  constructor(runs: readonly (Run | null)[]) {
    super('mem list');
    const length = checkListLength(runs.reduce((sum, run) => sum + (run ? checkRun(run) : 1), 0));
    const filled = runs.filter((run): run is Run => run !== null && run.count > 0);
    const firstBytes = filled.at(0)?.byteLength;

    this.length = length;
    this.mappings = [...new Set(filled.map((run) => run.mapping))];
    this.elementBytes = filled.every((run) => run.byteLength === firstBytes)
      ? firstBytes
      : undefined;
    this.byteLength = filled.reduce((sum, run) => sum + run.byteLength * run.count, 0);
    this.hasGaps = runs.includes(null);
    this.longestBytes = filled.reduce((longest, run) => Math.max(longest, run.byteLength), 0);
    this.words = withErrorMapping(() => new Uint32Array(wordOf(length)));
    this.#runs = filled.map((run) => ({ ...run }));
    this.#handles = new Array<MemElemHandle | undefined>(length);

    this.defer(() => this.#releaseElements());
    this.releaseOnError(() => {
      let index = 0;
      for (const run of runs) index += run ? this.#pack(run, index) : 1;
    });
  }

  /** The address of `words` in host memory, for as long as the list lives. */
  get hostAddress(): bigint {
    return (this.#hostAddress ??= this.own(addon.holdView(this.words)).address);
  }

  /** `undefined` at a gap. */
  mappingAt(index: number): Mapping | undefined {
    return this.#handles[index]?.mapping;
  }

  extentAt(index: number): Extent {
    if (!this.mappingAt(index))
      throw new MemlaneError('INVALID_PARAM', `The list has no element ${index}`);
    const [{ mapping, offset, stride, byteLength }, first] = this.runAt(index);
    return { mapping, offset: offset + (index - first) * stride, byteLength };
  }

  /** The run that has an element, and the index of that run's first element. @internal */
  runAt(index: number): [run: Run, first: number] {
    let [low, high] = [0, this.#firsts.length];
    while (high - low > 1) {
      const middle = (low + high) >>> 1;
      if (this.#firsts[middle] <= index) low = middle;
      else high = middle;
    }
    return [this.#runs[low], this.#firsts[low]];
  }

  #pack({ mapping, offset, byteLength, stride, count }: Run, first: number): number {
    if (count > 0) this.#firsts.push(first);
    const { words } = this;
    const handles = this.#handles;
    const extent = { mapping, offset, byteLength };
    for (let index = first; index < first + count; index++, extent.offset += stride) {
      handles[index] = mapping.domain.packMemElem(extent, words, wordOf(index));
    }
    return count;
  }

  #releaseElements(): Completion {
    const unmappings: Completion[] = [];
    for (const handle of this.#handles) {
      const unmapping = handle?.mapping.domain.releaseMemElem(handle);
      if (unmapping) unmappings.push(unmapping);
    }
    this.#handles.length = 0;
    return allCompleted(unmappings);
  }
}

/** Returns the run's number of elements. */
function checkRun({ mapping, offset, byteLength, stride, count }: Run): number {
  checkMapping("a run's mapping", mapping);
  const lastStart = checkSize('stride', stride) * Math.max(checkSize('count', count) - 1, 0);
  checkSize('offset', offset);
  checkSize('byteLength', byteLength);
  if (count > 0) mapping.checkRange(offset + lastStart, byteLength);
  return count;
}
