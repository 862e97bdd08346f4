import { Resource } from '@memlane/transport';
import { expect } from 'chai';
import fc from 'fast-check';
import { Arena } from '../dist/testing.js';

const MiB = 1 << 20;

function setUp() {
  const slabs = [];
  const arena = new Arena((byteLength) => {
    const slab = Object.assign(new Resource('slab'), { start: slabs.length * 2 ** 32, byteLength });
    slabs.push(slab);
    return slab;
  });
  const heldBytes = () =>
    slabs.reduce((sum, slab) => sum + (slab.isReleased ? 0 : slab.byteLength), 0);
  return { arena, slabs, heldBytes };
}

describe('Arena', () => {
  it('cuts small blocks from one slab, a cache line apart', () => {
    const { arena, slabs } = setUp();
    const offsets = [1, 128, 129, 8].map((byteLength) => arena.allocate(byteLength).offset);
    expect(offsets).to.deep.equal([0, 128, 256, 512]);
    expect(slabs).to.have.length(1);
  });

  it('makes no more slabs for work that repeats', () => {
    const { arena, slabs } = setUp();
    let block = arena.allocate(MiB);
    for (let i = 0; i < 100; i++) {
      const next = arena.allocate(MiB);
      arena.free(block);
      block = next;
    }
    expect(slabs).to.have.length(2);
  });

  it('does not keep a large slab', async () => {
    const { arena, heldBytes } = setUp();
    await arena.free(arena.allocate(9 * MiB));
    expect(heldBytes()).to.equal(0);
  });

  it('never lends a byte twice, keeps little, and releases every slab in the end', async () => {
    const size = fc.oneof(fc.integer({ min: 1, max: 5000 }), fc.integer({ min: 1, max: 10 * MiB }));
    const step = fc.oneof(fc.record({ allocate: size }), fc.record({ free: fc.nat() }));
    const property = fc.asyncProperty(fc.array(step, { size: 'medium' }), async (steps) => {
      const { arena, heldBytes } = setUp();
      const out = [];
      for (const { allocate, free } of steps) {
        if (allocate) {
          const block = arena.allocate(allocate);
          const end = block.start + allocate;
          expect(block.offset + allocate).to.be.at.most(block.slab.byteLength);
          expect(out.some((other) => other.start < end && block.start < other.end)).to.equal(false);
          out.push({ ...block, end });
        } else if (out.length > 0) {
          arena.free(...out.splice(free % out.length, 1));
        }
        expect(out.some(({ slab }) => slab.isReleased)).to.equal(false);
      }
      for (const block of out) arena.free(block);
      // The spare slabs, and the one that it is cutting from.
      expect(heldBytes()).to.be.at.most(16 * MiB);
      arena.release();
      await arena.released;
      expect(heldBytes()).to.equal(0);
    });
    await fc.assert(property, { seed: 1 });
  });
});
