// Describes a copy with a strided side as one pair of one-element lists.
import { addon } from '../base/addon.js';
import {
  checkEqualLengths,
  checkSide,
  isView,
  overlapError,
  type Extent,
  type Side,
} from '../domain/extent.js';
import { Mapping } from '../domain/mapping.js';
import type { MemoryDomain } from '../domain/memory-domain.js';
import { partsOverlap } from './overlap.js';
import { Stack } from './stack.js';
import { StridedList } from './strided-list.js';
import { StridedPairs } from './strided-pairs.js';

/**
 * Checks the copy. At least one side is a stack, of one element and at most one part.
 *
 * @param hostDomain Returns the domain for a view that the other side's domain does not reach.
 */
export function pairsOfCopy(
  source: Stack | Side,
  target: Stack | Side,
  hostDomain: () => MemoryDomain,
): StridedPairs {
  const [{ domain }] = (source instanceof Stack ? source : (target as Stack)).mappings;
  const listOf = (name: string, side: Stack | Side): StridedList => {
    if (side instanceof Stack) return new StridedList([side]);
    checkSide(name, side);
    if (!isView(side)) return listOfExtent(side);
    using mapping = mapView(side, domain, hostDomain);
    return listOfExtent({ mapping, offset: 0, byteLength: side.byteLength });
  };
  using from = listOf('source', source);
  using to = listOf('target', target);
  checkEqualLengths(from, to);
  const parts = [from, to].flatMap(({ stacks }) => stacks[0]?.parts ?? []);
  if (parts.length > 0 && partsOverlap(parts[0], parts[1])) throw overlapError();
  return new StridedPairs({ list: from, name: 'source' }, { list: to, name: 'target' });
}

const listOfExtent = (extent: Extent): StridedList =>
  new StridedList([Stack.ofRun({ ...extent, stride: 0, count: 1 })]);

/** Wraps a view's bytes as host memory, and keeps them alive until that is released. */
function mapView(view: ArrayBufferView, other: MemoryDomain, host: () => MemoryDomain): Mapping {
  const held = addon.holdView(view);
  const create = (domain: MemoryDomain): Mapping =>
    new Mapping(domain, {
      type: 'host',
      device: null,
      address: held.address,
      byteLength: view.byteLength,
      access: 'read-write',
      origin: 'registered',
    });
  try {
    const own = create(other);
    const mapping = other.reaches(own) ? own : create(host());
    mapping.own(held);
    return mapping;
  } catch (error) {
    void addon.release(held);
    throw error;
  }
}
