import { expect } from 'chai';
import { addressOf } from '../stand-ins/cuda/ffi.js';
import { pattern, readBytes } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import { expectBytes, expectRejection, expectThrow } from '../support/expectations.js';
import * as foreign from './support/foreign.js';

const { granule, onGpu, onNumaNode, peek, poke, read, readWrite, virtual } = foreign;
const numa = (...users) =>
  virtual([{ location: onNumaNode, grants: users.map((user) => [user, readWrite]) }]);

/** How to make a granule of it, and its type. */
const kinds = {
  cuMemAlloc: [foreign.legacy, 'cuda'],
  "cuMemAlloc in a user's context": [(size) => foreign.legacy(size, foreign.userContext()), 'cuda'],
  pinned: [foreign.pinned, 'host'],
  managed: [foreign.managed, 'cuda-managed'],
  pool: [foreign.pool, 'cuda'],
  VMM: [() => virtual(), 'cuda'],
  'host-NUMA VMM that the CPU may not touch': [() => numa(onGpu(0)), 'cuda'],
  'host-NUMA VMM for both': [() => numa(onGpu(0), onNumaNode), 'cuda'],
};

/** Moves bytes in by a copy, out by a list, and back by a copy within the GPU. */
async function expectUsable(context, memory) {
  const { byteLength } = memory;
  const other = context.allocate(byteLength);
  await context.copy(pattern(byteLength, 1), memory);
  const halves = (of) => [of.region(0, 4000), of.region(4000)];
  await context.put(
    context.createLocalMemList(halves(memory)),
    context.createRemoteMemList(halves(other)),
  );
  expectBytes(await readBytes(context, other), pattern(byteLength, 1));

  await context.copy(pattern(byteLength, 2), other);
  await context.copy(other, memory);
  expectBytes(await readBytes(context, memory), pattern(byteLength, 2));
}

describe('wrap', () => {
  for (const [kind, [make, type]] of Object.entries(kinds)) {
    it(`uses an interior range of ${kind}, and neither overruns nor frees it`, async () => {
      const base = make(granule);
      const expected = pattern(granule);
      poke(base, expected);
      const context = testContext();
      const [offset, byteLength] = [1001, 300_007];
      const address = base + BigInt(offset);

      const memory = context.wrap(address, byteLength);
      const device = type === 'host' ? null : context.devices[0];
      expect(memory).to.include({ type, device, address, byteLength });
      await expectUsable(context, memory);
      expect(context.wrap(address, granule - offset).byteLength).to.equal(granule - offset);
      expectThrow(() => context.wrap(address, granule - offset + 1), 'OUT_OF_RANGE');

      context.release();
      await context.released;
      expected.set(pattern(byteLength, 2), offset);
      expectBytes(peek(base, granule), expected);
      expect(foreign.currentContext()).to.equal(0n);
    });
  }

  it('uses plain host memory', async () => {
    const bytes = Buffer.alloc(300_000);
    const context = testContext();
    const memory = context.wrap(addressOf(bytes), bytes.length);
    expect(memory).to.include({ type: 'host', device: null });
    await expectUsable(context, memory);
    expectBytes(bytes, pattern(bytes.length, 2));
  });

  it('uses host-NUMA VMM with no GPU access as host memory', async () => {
    const base = numa(onNumaNode);
    const context = testContext();
    const memory = context.wrap(base, granule);
    expect(memory).to.include({ type: 'host', device: null });
    await expectUsable(context, memory);
    expectThrow(() => context.wrap(base, granule + 1), 'OUT_OF_RANGE');
  });

  it('keeps the CPU away from host-NUMA VMM that only a GPU may touch', async () => {
    const base = numa(onGpu(0));
    poke(base, Buffer.alloc(8));
    const memory = testContext().wrap(base, granule);
    expectThrow(() => memory.arrayBuffer, 'UNSUPPORTED');
    await memory.counter(0).add(2n);
    expect(await memory.counter(0).wait(2n)).to.equal(2n);
  });

  it('refuses VMM memory to which no access was granted', () => {
    const addresses = [numa(), virtual([{ grants: [] }])];
    const context = testContext();
    for (const address of addresses) {
      expectThrow(() => context.wrap(address, 8), 'ACCESS_DENIED', 'cuMemSetAccess');
    }
  });

  it('does not write to read-only VMM memory', async () => {
    const base = virtual([{ grants: [[onGpu(0), read]] }]);
    const context = testContext();
    const memory = context.wrap(base, 64);
    expect(memory.access).to.equal('read');
    await expectRejection(context.copy(Buffer.alloc(64), memory), 'ACCESS_DENIED');
    expectBytes(await readBytes(context, memory), peek(base, 64));
  });

  it('uses a range over several VMM allocations, up to a hole', async () => {
    const address = virtual([{}, {}, {}, null, {}]) + 100n;
    const context = testContext();
    const memory = context.wrap(address, 3 * granule - 100);
    await expectUsable(context, memory);
    expectThrow(() => memory.share(), 'UNSUPPORTED', 'no shareable handle type');
    expectThrow(() => context.wrap(address, 3 * granule), 'OUT_OF_RANGE');
    expectThrow(() => context.wrap(address, 4 * granule), 'OUT_OF_RANGE');
  });

  it('refuses a range over VMM allocations that differ in access, and says so', () => {
    const base = virtual([{}, { grants: [[onGpu(0), read]] }]);
    expectThrow(() => testContext().wrap(base, granule + 1), 'UNSUPPORTED', 'VMM allocations');
  });

  it('refuses a range over VMM allocations of two GPUs, and says so', function () {
    needsStandIn(this);
    const base = virtual([{}, { location: onGpu(1) }]);
    expectThrow(() => testContext().wrap(base, granule + 1), 'UNSUPPORTED', 'VMM allocations');
  });

  it('does not run from a small allocation into its neighbour', () => {
    const [first] = [foreign.legacy(512), foreign.legacy(512)];
    expectThrow(() => testContext().wrap(first, 513), 'OUT_OF_RANGE');
  });

  it('refuses an address with no memory, and an empty range', () => {
    const hole = virtual([null]);
    const address = foreign.legacy(256);
    const context = testContext();
    expectThrow(() => context.wrap(hole, 8), 'INVALID_PARAM', 'No usable memory');
    expectThrow(() => context.wrap(0n, 8), 'INVALID_PARAM', 'No usable memory');
    expectThrow(() => context.wrap(address, 0), 'INVALID_PARAM', 'byteLength');
  });
});
