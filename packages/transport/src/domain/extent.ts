import { checkSize, invalidValue, MemlaneError } from '@memlane/topology';
import { Mapping } from './mapping.js';

/** A range of a mapping. A counter is an extent of 8 aligned bytes. */
export interface Extent<M extends Mapping = Mapping> {
  readonly mapping: M;
  readonly offset: number;
  readonly byteLength: number;
}

/** The source or target of a copy: mapped memory, or a view of a JavaScript buffer. */
export type Side = Extent | ArrayBufferView;

export const isView = (side: unknown): side is ArrayBufferView => ArrayBuffer.isView(side);

export const mappingOf = (side: Side): Mapping | undefined =>
  isView(side) ? undefined : side.mapping;

/** Its address as a number. */
export const startOf = (extent: Extent): number => extent.mapping.start + extent.offset;

export function checkMapping(name: string, value: unknown): Mapping {
  if (!(value instanceof Mapping)) throw invalidValue(name, 'a Mapping', value);
  if (!value.isAlive) throw value.releasedError();
  return value;
}

export function checkExtent(name: string, extent: Extent): void {
  const mapping = checkMapping(name, (extent as Extent | undefined)?.mapping);
  mapping.checkRange(
    checkSize('offset', extent.offset),
    checkSize('byteLength', extent.byteLength),
  );
}

export function checkCounter(counter: Extent): void {
  checkExtent('the counter', counter);
  // Check the address, not just the offset, since wrapped memory may start anywhere.
  if (counter.byteLength === 8 && (counter.mapping.low + counter.offset) % 8 === 0) return;
  const message = `A counter must be 8 bytes on an 8-byte boundary, and offset ${counter.offset} is not`;
  throw new MemlaneError('INVALID_PARAM', message);
}

export function checkSide(name: string, side: Side): void {
  if (!isView(side)) {
    checkExtent(name, side);
  } else if ((side.buffer as { resizable?: boolean }).resizable) {
    const message = `The ${name} is in a resizable ArrayBuffer, which could shrink during the copy; use a fixed-length one`;
    throw new MemlaneError('INVALID_PARAM', message);
  } else if (isDetached(side.buffer)) {
    throw detachedError(name);
  }
}

export function detachedError(name: string): MemlaneError {
  const message = `The ${name}'s ArrayBuffer has been detached; do not transfer it until the copy has ended`;
  return new MemlaneError('INVALID_PARAM', message);
}

export function isDetached(buffer: ArrayBufferLike): boolean {
  if (buffer.byteLength > 0) return false;
  try {
    new Uint8Array(buffer);
    return false;
  } catch {
    return true;
  }
}

function overlap(source: Side, target: Side): boolean {
  if (isView(source)) {
    if (!isView(target) || source.buffer !== target.buffer) return false;
    return Math.abs(source.byteOffset - target.byteOffset) < source.byteLength;
  }
  if (isView(target) || source.mapping !== target.mapping) return false;
  return Math.abs(source.offset - target.offset) < source.byteLength;
}

/** Checks lengths, bounds, write access and overlap. */
export function checkCopy(source: Side, target: Side): void {
  checkSide('source', source);
  checkSide('target', target);
  checkEqualLengths(source, target);
  mappingOf(target)?.checkWritable();
  if (overlap(source, target)) throw overlapError();
}

type Sized = Pick<Side, 'byteLength'>;

export function checkEqualLengths(source: Sized, target: Sized): void {
  if (source.byteLength === target.byteLength) return;
  const message = `The source has ${source.byteLength} bytes and the target ${target.byteLength}; make them equal, with region() or subarray()`;
  throw new MemlaneError('INVALID_PARAM', message);
}

export function overlapError(): MemlaneError {
  const message = 'The source and the target overlap; copy through a temporary buffer';
  return new MemlaneError('INVALID_PARAM', message);
}

/** A part of one side. */
export function sliceOf(side: Side, offset: number, byteLength: number): Side {
  return isView(side)
    ? new Uint8Array(side.buffer, side.byteOffset + offset, byteLength)
    : { mapping: side.mapping, offset: side.offset + offset, byteLength };
}
