import { expect } from 'chai';
import { loopback, needsUcx, remoteContext } from '../network/support/ucx.js';
import { addressOf } from '../stand-ins/cuda/ffi.js';
import { pattern, readBytes } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { onStandIn } from '../support/driver.js';
import { expectBytes, expectThrow, isPending } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import * as foreign from './support/foreign.js';

const { granule, peek, poke, virtual } = foreign;

function wrapWatched(context, address, byteLength) {
  const watched = { calls: 0 };
  watched.done = new Promise((resolve) => {
    const onRelease = () => resolve(watched.calls++);
    watched.memory = context.wrap(address, byteLength, { onRelease });
  });
  return watched;
}

describe('wrapped memory', () => {
  const shareable = {
    cuMemAlloc: [
      () => foreign.legacy(granule),
      (peer) => peer.run(({ memory }) => memory.release()),
    ],
    VMM: [() => virtual([{ shareable: true }]), (peer) => peer.kill()],
  };
  for (const [kind, [make, leave]] of Object.entries(shareable)) {
    it(`is shared from an interior address, and onRelease waits for the importer: ${kind}`, async () => {
      const address = make() + 4099n;
      poke(address, pattern(5000, 'owner'));
      const [context, peer] = [testContext(), new Peer()];
      const wrapped = wrapWatched(context, address, 5000);
      const seen = await peer.run(async (scope, key) => {
        scope.memory = await scope.context.open(key);
        return scope.readBytes(scope.context, scope.memory);
      }, wrapped.memory.share());
      expectBytes(seen, pattern(5000, 'owner'));

      wrapped.memory.release();
      await peer.run(({ context, memory, pattern }) => context.copy(pattern(5000, 'peer'), memory));
      expect(await isPending(wrapped.done)).to.equal(true);
      await leave(peer);
      await Promise.all([wrapped.done, wrapped.memory.released]);
      expect(wrapped.calls).to.equal(1);
      expectBytes(peek(address, 5000), pattern(5000, 'peer'));
    });
  }

  it('is held by a list, and onRelease waits for that', async () => {
    const address = foreign.legacy(256);
    const context = testContext();
    const { memory, done } = wrapWatched(context, address, 256);
    const list = context.createLocalMemList([memory]);
    memory.release();
    expect(await isPending(done)).to.equal(true);
    list.release();
    await done;
  });

  it('is UNSUPPORTED to share where the driver cannot, and the message has the fix', () => {
    const plain = Buffer.alloc(64);
    const addresses = [
      foreign.managed(64),
      foreign.pool(64),
      foreign.pinned(64),
      virtual(),
      addressOf(plain),
    ];
    const context = testContext();
    for (const address of addresses) {
      expectThrow(() => context.wrap(address, 64).share(), 'UNSUPPORTED', 'copy into it');
    }
  });
});

describe('a wrapped range over several VMM allocations', () => {
  const bytes = pattern(2 * granule);

  async function expectCarriesBytes(owner, importer) {
    const address = virtual(Array(3).fill({ shareable: true })) + 4099n;
    const memory = await importer.open(owner.wrap(address, bytes.length).share());
    await importer.copy(bytes, memory);
    expectBytes(peek(address, bytes.length), bytes);
    expectBytes(await readBytes(importer, memory), bytes);
    return memory;
  }

  it('takes a copy across its chunks, and from a peer GPU', async () => {
    const context = testContext();
    const memory = await expectCarriesBytes(context, context);
    const target = context.allocate(bytes.length, { device: context.devices[onStandIn ? 1 : 0] });
    await context.copy(memory, target);
    expectBytes(await readBytes(context, target), bytes);
  });

  describe('with a listener', () => {
    needsUcx();
    it('opens across the network', async () => {
      const memory = await expectCarriesBytes(testContext({ listen: loopback }), remoteContext());
      expect(memory.transport).to.equal('ucx');
    });
  });
});
