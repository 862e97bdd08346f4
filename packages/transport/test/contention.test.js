import { expect } from 'chai';
import { extent, Fixture } from '../../../tests/domains/fixture.js';
import { callCount, launchCount } from '../../../tests/stand-ins/cuda/control.js';
import { pattern } from '../../../tests/support/bytes.js';
import { onStandIn } from '../../../tests/support/driver.js';
import { expectBytes } from '../../../tests/support/expectations.js';
import { Contention, thresholds } from '../dist/testing.js';

const { maxBounceBytes } = thresholds;

describe('Contention', () => {
  const [quick, slow] = [0.012, 0.15];

  function bouncesAfter(contention, milliseconds) {
    contention.observe(milliseconds);
    let count = 0;
    while (contention.shouldBounce()) count++;
    return count;
  }

  it('takes no bounce while copies are quick', () => {
    const contention = new Contention();
    expect(contention.shouldBounce()).to.equal(false);
    expect(bouncesAfter(contention, quick)).to.equal(0);
  });

  it('takes ever longer runs of them while copies are slow, up to a limit', () => {
    const contention = new Contention();
    const runs = Array.from({ length: 8 }, () => bouncesAfter(contention, slow));
    expect(runs).to.deep.equal([16, 32, 64, 128, 256, 512, 1024, 1024]);
  });

  it('starts afresh after one quick copy', () => {
    const contention = new Contention();
    contention.observe(slow);
    contention.observe(slow);
    expect(bouncesAfter(contention, quick)).to.equal(0);
    expect(bouncesAfter(contention, slow)).to.equal(16);
  });
});

for (const [kind, options] of Object.entries({
  vmm: { method: 'vmm' },
  legacy: { method: 'legacy' },
  managed: { type: 'cuda-managed' },
})) {
  describe(`a copy within ${kind} memory of a contended GPU`, () => {
    async function setUp(room) {
      const fixture = new Fixture({ name: 'cuda_copy', options });
      const [source, target] = [await fixture.filled(room), await fixture.zeroed(room)];
      const expected = Buffer.alloc(room);
      const seen = { bounces: 0 };
      source.gpu.contention.shouldBounce = () => ++seen.bounces > 0;
      const copy = (from, to, byteLength, options) => {
        pattern(room).copy(expected, to, from, from + byteLength);
        const sides = [extent(source, from, byteLength), extent(target, to, byteLength)];
        return fixture.domain.copy(...sides, options);
      };
      const check = async () => expectBytes(await fixture.read(target), expected);
      return { fixture, seen, copy, check };
    }

    it('goes through pinned memory, unless it is large', async () => {
      const { seen, copy, check } = await setUp(maxBounceBytes + 100);
      await copy(0, 1, maxBounceBytes + 1);
      expect(seen.bounces).to.equal(0);
      for (const byteLength of [maxBounceBytes, 4097, 1]) {
        const before = onStandIn && [launchCount(), callCount('cuMemcpyAsync') + 2];
        await copy(3 + seen.bounces, 9, byteLength);
        if (onStandIn) expect([launchCount(), callCount('cuMemcpyAsync')]).to.deep.equal(before);
        await check();
      }
      expect(seen.bounces).to.equal(3);
    });

    it('goes directly after four bounces in one tick', async () => {
      const { seen, copy, check } = await setUp(10_000);
      await Promise.all(Array.from({ length: 9 }, (_, i) => copy(1000 * i, 1001 * i + 5, 999)));
      expect(seen.bounces).to.equal(4);
      await check();
    });

    it('notifies a host counter after a bounce, and takes none for a GPU counter', async () => {
      const { fixture, seen, copy, check } = await setUp(10_000);
      const onHost = fixture.named('shm').allocate(8);
      for (const [i, mapping] of [onHost, await fixture.zeroed(8)].entries()) {
        await copy(i, 0, 5000, { notify: extent(mapping) });
        expect(await mapping.domain.readCounter(extent(mapping))).to.equal(1n);
        expect(seen.bounces).to.equal(1);
        await check();
      }
      onHost.release();
    });
  });
}
