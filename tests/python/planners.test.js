// Checks Node's planner against tests/vectors. unit/test_planner_vectors.py checks Python's.
import { readFileSync } from 'node:fs';
import { Layout, Stack } from '@memlane/transport/internal';
import { expect } from 'chai';
import {
  checkNoSelfOverlap,
  choosePciePath,
  encodeStack,
  partsOverlap,
  tilingOf,
} from '../../packages/transport/dist/testing.js';
import { expectThrow } from '../support/expectations.js';
import { inRepository } from './support/python.js';

const vectors = JSON.parse(readFileSync(inRepository('tests/vectors/transfers.json'), 'utf8'));
const mapping = { start: 0 };

const layoutOf = ({ itemBytes, axes }) =>
  new Layout(
    itemBytes,
    axes.map(([count, stride]) => ({ count, stride })),
  );

const partOf = (part) => ({
  mapping,
  offset: part.address,
  blockStride: part.blockStride ?? 0,
  layout: layoutOf(part),
});

describe("Node's planner", () => {
  it('merges axes', () => {
    for (const vector of vectors.layouts) {
      const { pieceBytes, axes, byteLength, spanBytes } = layoutOf(vector);
      const repeats = axes.map(({ count, stride }) => [count, stride]);
      expect({ pieceBytes, repeats, byteLength, spanBytes }, vector.name).to.deep.equal(
        vector.merged,
      );
    }
  });

  it('finds tensors that overlap each other', () => {
    for (const { name, parts, overlap } of vectors.pairs)
      expect(partsOverlap(...parts.map(partOf)), name).to.equal(overlap);
  });

  it('refuses targets that overlap themselves', () => {
    for (const { name, count, parts, problem } of vectors.targets) {
      const check = () => checkNoSelfOverlap(count, parts.map(partOf));
      if (problem) expectThrow(check, 'INVALID_PARAM', problem);
      else expect(check, name).not.to.throw();
    }
  });

  it('encodes stacks for the kernel', () => {
    for (const { name, parts, words } of vectors.stacks) {
      const { buffer } = encodeStack(new Stack(1, parts.map(partOf)));
      expect(Array.from(new BigUint64Array(buffer), Number), name).to.deep.equal(words);
    }
  });

  it('divides transfers among threads', () => {
    for (const { name, byteLength, count, partCount, tiling } of vectors.tilings) {
      const side = { partCount };
      expect(tilingOf({ byteLength, count, source: side, target: side }), name).to.deep.equal(
        tiling,
      );
    }
  });

  it('chooses paths over PCIe', () => {
    for (const vector of vectors.paths)
      expect(choosePciePath(vector), vector.name).to.equal(vector.path);
  });
});
