// Checks which elements of two lists a transfer selects.
import { types } from 'node:util';
import { invalidValue, MemlaneError } from '@memlane/topology';
import { addon, withErrorMapping } from '../base/addon.js';
import type { Resource } from '../base/resource.js';
import { isDetached } from './extent.js';
import { maxListElements, type IndexMemory, type PackedList } from './packed-list.js';

/** Some elements of a list, in order. With no indices they are 0, 1, 2, … */
export interface Selection<List = PackedList> {
  readonly list: List;
  readonly indices?: Uint32Array | undefined;
  /** The side's name in messages, such as `'local'`. */
  readonly name: string;
}

type AnySelection = Selection<Resource & { readonly length: number }>;

/**
 * Cached buffers for copies of indices. A fresh buffer's page faults cost more than the transfer.
 */
const spareBuffers: ArrayBuffer[] = [];
const maxSpareBuffers = 8;
const maxSpareBytes = 1 << 20;

const heapMemory: IndexMemory = (count) => {
  const spare = spareBuffers.pop();
  const buffer =
    spare && spare.byteLength >= 4 * count
      ? spare
      : withErrorMapping(() => new ArrayBuffer(4 * count));
  const isKept = (): boolean =>
    spareBuffers.length < maxSpareBuffers && buffer.byteLength <= maxSpareBytes;
  return {
    values: new Uint32Array(buffer, 0, count),
    giveBack: () => isKept() && spareBuffers.push(buffer),
  };
};

/**
 * Holds the list for as long as `transfer` lives, and returns a private copy of the first `count`
 * indices, if there are any. Throws unless they are all in range.
 */
export function holdSelection(
  transfer: Resource,
  { list, indices, name }: AnySelection,
  count: number,
  memory = heapMemory,
): Uint32Array | undefined {
  list.beginUse();
  transfer.defer(() => list.endUse());
  let problem = `${count} pairs were asked for`;
  if (indices) {
    const { values, giveBack } = memory(count);
    transfer.defer(giveBack);
    if (addon.copyIndices(indices, values, list.length)) return values;
    const at = values.findIndex((index) => index >= list.length);
    problem = `${name}Indices[${at}] is ${values[at]}`;
  } else if (count <= list.length) {
    return undefined;
  }
  throw new MemlaneError(
    'OUT_OF_RANGE',
    `${problem}, but the ${name} list has ${list.length} elements`,
  );
}

/** One side of a pair, for a message. */
type Element = readonly [name: string, index: number, byteLength: number];

export function unequalError(source: Element, target: Element): MemlaneError {
  const describe = ([name, index, byteLength]: Element): string =>
    `${index} of the ${name} list has ${byteLength}`;
  const message = `Element ${describe(source)} bytes and element ${describe(target)}; pair equal lengths`;
  return new MemlaneError('INVALID_PARAM', message);
}

export function gapError(name: string, index: number): MemlaneError {
  const message = `Element ${index} of the ${name} list is a gap; leave it out with ${name}Indices`;
  return new MemlaneError('INVALID_PARAM', message);
}

function checkIndices({ indices, name }: AnySelection): void {
  if (indices === undefined) return;
  if (!types.isUint32Array(indices)) throw invalidValue(`${name}Indices`, 'a Uint32Array', indices);
  if (indices.length === 0 && isDetached(indices.buffer)) {
    throw new MemlaneError(
      'INVALID_PARAM',
      `The buffer of ${name}Indices has been detached; transfer it only after the call`,
    );
  }
  if (indices.length > maxListElements) {
    const message = `A transfer moves at most ${maxListElements} pairs, not ${indices.length}; split it`;
    throw new MemlaneError('LIMIT', message);
  }
}

export function countPairs(source: AnySelection, target: AnySelection): number {
  checkIndices(source);
  checkIndices(target);
  const given = source.indices ?? target.indices;
  if (given && !(source.indices && target.indices)) return given.length;
  const [from, to] = [source, target].map((side) => (side.indices ?? side.list).length);
  if (from === to) return from;
  throw new MemlaneError(
    'INVALID_PARAM',
    given
      ? `${source.name}Indices has ${from} indices and ${target.name}Indices has ${to}; make them equal`
      : `The ${source.name} list has ${from} elements and the ${target.name} list has ${to}; pass indices to pair some of them`,
  );
}
