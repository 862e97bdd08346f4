import { expect } from 'chai';
import fc from 'fast-check';
import { RangeIndex } from '../dist/testing.js';

describe('RangeIndex', () => {
  it('finds exactly the ranges that contain an address', () => {
    const range = fc.record({
      start: fc.bigInt(0n, 300n),
      byteLength: fc.nat(130),
      isRemoved: fc.boolean(),
    });
    const base = fc.constantFrom(0n, 2n ** 64n - 512n);
    fc.assert(
      fc.property(fc.array(range), base, (ranges, base) => {
        const index = new RangeIndex();
        const removers = ranges.map((one) => index.add(base + one.start, one.byteLength, one));
        ranges.forEach(({ isRemoved }, i) => isRemoved && removers[i]());
        for (const one of ranges) {
          const end = one.start + BigInt(one.byteLength);
          for (const at of [one.start - 1n, one.start, end - 1n, end]) {
            const expected = !one.isRemoved && at >= one.start && at < end ? one : undefined;
            expect(index.find(base + at, (found) => found === one)).to.equal(expected);
          }
        }
      }),
    );
  });
});
