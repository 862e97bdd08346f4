import { invalidValue } from '@memlane/topology';
import { addon } from '../base/addon.js';
import { inParallel } from '../base/promises.js';
import { Resource } from '../base/resource.js';
import type { Segments } from '../base/segments.js';
import { addressAt, isGapAt, lengthAt, neededFlags, wordOf } from './element.js';
import type { Extent } from './extent.js';
import { PackedList } from './packed-list.js';
import { countPairs, gapError, holdSelection, unequalError, type Selection } from './selection.js';

/** How many pairs `eachPair` has in flight, which bounds its memory. */
const pairsInFlight = 256;

/** The checked element pairs of one transfer. It holds both lists until it is released. */
export class Pairs extends Resource {
  readonly source: PackedList;
  readonly target: PackedList;
  /** Private copies, which the caller cannot change during the transfer. */
  readonly sourceIndices: Uint32Array | undefined;
  readonly targetIndices: Uint32Array | undefined;
  readonly count: number;
  /** The total of all pairs. */
  readonly byteLength: number;
  /** An upper bound on the length of any pair. */
  readonly longestBytes: number;

  constructor(source: Selection, target: Selection) {
    super('transfer');
    this.count = countPairs(checkList(source), checkList(target));
    this.source = source.list;
    this.target = target.list;
    this.longestBytes = Math.min(source.list.longestBytes, target.list.longestBytes);
    try {
      const { indexMemory } = source.list;
      this.sourceIndices = holdSelection(this, source, this.count, indexMemory);
      this.targetIndices = holdSelection(this, target, this.count, indexMemory);
      this.byteLength = this.#checkElements(source.name, target.name);
    } catch (error) {
      this.release();
      throw error;
    }
  }

  addTo(segments: Segments): void {
    const { count, sourceIndices, targetIndices } = this;
    const [sources, targets] = [this.source.words, this.target.words];
    segments.reserve(count);
    for (let pair = 0; pair < count; pair++) {
      const from = wordOf(sourceIndices ? sourceIndices[pair] : pair);
      const to = wordOf(targetIndices ? targetIndices[pair] : pair);
      segments.add(addressAt(sources, from), addressAt(targets, to), lengthAt(sources, from));
    }
  }

  at(pair: number): [source: Extent, target: Extent] {
    return [
      this.source.extentAt(this.sourceIndices?.[pair] ?? pair),
      this.target.extentAt(this.targetIndices?.[pair] ?? pair),
    ];
  }

  /**
   * Calls `copy` for each pair, or for those that `only` lists. This is the fallback for when a
   * single launch cannot reach them all.
   */
  eachPair(
    copy: (source: Extent, target: Extent) => Promise<void>,
    only?: readonly number[],
  ): Promise<void> {
    return inParallel(only?.length ?? this.count, pairsInFlight, (i) =>
      copy(...this.at(only?.[i] ?? i)),
    );
  }

  /** Checks each pair's lengths and flags, and returns the total bytes. */
  #checkElements(sourceName: string, targetName: string): number {
    const { source, target, count, sourceIndices, targetIndices } = this;
    const { elementBytes } = source;
    const isPlain =
      !source.hasGaps &&
      !target.hasGaps &&
      target.mappings.every(({ access }) => access !== 'read');
    if (isPlain && elementBytes !== undefined && elementBytes === target.elementBytes)
      return count * elementBytes;

    const [sources, targets] = [source.words, target.words];
    const total = addon.measurePairs(
      sources.subarray(wordOf(0)),
      sourceIndices,
      targets.subarray(wordOf(0)),
      targetIndices,
      count,
      neededFlags.source,
      neededFlags.target,
    );
    if (total >= 0) return total;

    const pair = -1 - total;
    const [from, to] = [sourceIndices?.[pair] ?? pair, targetIndices?.[pair] ?? pair];
    if (isGapAt(sources, wordOf(from))) throw gapError(sourceName, from);
    if (isGapAt(targets, wordOf(to))) throw gapError(targetName, to);
    target.mappingAt(to)?.checkWritable();
    throw unequalError(
      [sourceName, from, lengthAt(sources, wordOf(from))],
      [targetName, to, lengthAt(targets, wordOf(to))],
    );
  }
}

function checkList(selection: Selection): Selection {
  if (selection.list instanceof PackedList) return selection;
  throw invalidValue(`the ${selection.name} list`, 'a PackedList', selection.list);
}
