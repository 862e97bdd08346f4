import { randomInt } from 'node:crypto';
import { expect } from 'chai';
import { TapeDomain } from '../../packages/protocol/test/support/tape-domain.js';
import { loopback, needsUcx, remoteContext } from '../network/support/ucx.js';
import { failCall } from '../stand-ins/cuda/control.js';
import { pattern, sharedKinds } from '../support/bytes.js';
import { owned, testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import { eventually, expectRejection } from '../support/expectations.js';
import { Peer } from '../support/peer.js';

const open = async (scope, key) => void (scope.kept ??= []).push(await scope.context.open(key));

describe('memory.importers', () => {
  for (const [kind, options] of Object.entries(sharedKinds)) {
    it(`lists each open of ${kind} memory, by any key, until it is released`, async () => {
      const [context, peer] = [testContext(), new Peer()];
      const [memory, other] = [0, 1].map(() => context.allocate(64, options));
      const [here, there] = [process, peer.process].map(({ pid }) => ({
        pid,
        uid: process.geteuid(),
      }));
      const set = context.createTensorSet({ a: memory.tensor('uint8', [64]) });
      expect(memory.importers).to.deep.equal([]);
      await peer.run(open, memory.share());
      await peer.run(open, memory.share());
      const opened = await testContext().openTensors(set.share());
      expect(memory.importers).to.have.deep.members([there, there, here]);
      expect([other.importers, opened.memories[0].importers]).to.deep.equal([[], []]);

      memory.release();
      opened.release();
      await eventually(() => expect(memory.importers).to.deep.equal([there, there]));
      await peer.kill();
      await eventually(() => expect(memory.importers).to.deep.equal([]));
    });
  }
});

describe('stats()', () => {
  it('counts the keys that can be opened', async () => {
    const context = testContext();
    const memory = context.allocate(8, { type: 'host' });
    const [key] = [memory.share(), memory.share(), context.createChannel(8).share()];
    expect(context.stats().keys).to.equal(3);
    const opened = await context.open(key);
    const revoked = memory.revoke(key);
    expect(context.stats()).to.include({ keys: 2, importers: 1 });
    opened.release();
    await revoked;
    memory.release();
    expect(context.stats().keys).to.equal(1);
  });

  it('counts each transfer once, under its route', async () => {
    const tape = new TapeDomain();
    const [context, other] = [testContext({ domains: [tape] }), testContext()];
    const size = 4 * randomInt(1, 1000);
    const [host, gpu, onTape] = ['host', 'cuda', 'tape'].map((type) =>
      owned(context.allocate(size, { type })),
    );
    const remote = owned(await context.open(other.allocate(size, { type: 'cuda' }).share()));
    const [local, far, taped] = [
      context.createLocalMemList(gpu.blocks(4)),
      context.createRemoteMemList(remote.blocks(4)),
      context.createRemoteMemList(onTape.blocks(4)),
    ];
    const before = context.stats();

    await context.copy(pattern(size), host);
    await context.copy(host, gpu);
    await context.copy(gpu.tensor('uint8', [size / 4, 4]).permute(1, 0), host);
    await context.put(local, far);
    await context.get(local, far, {
      localIndices: Uint32Array.of(0),
      remoteIndices: Uint32Array.of(0),
    });
    await context.copy(gpu, onTape);
    await context.put(local, taped);
    tape.isJammed = true;
    const failures = [context.copy(pattern(size), onTape), context.copy(gpu, onTape)];
    for (const { reason } of await Promise.allSettled(failures))
      expect(reason).to.equal(tape.failure);
    await expectRejection(context.copy(pattern(size + 1), host), 'INVALID_PARAM');

    expect(before.routes).to.deep.equal({});
    expect(other.stats().routes).to.deep.equal({});
    expect(context.stats().routes).to.deep.equal({
      shm: { transfers: 1, bytes: size, errors: 0 },
      cuda_copy: { transfers: 2, bytes: 2 * size, errors: 0 },
      cuda_ipc: { transfers: 2, bytes: size + 4, errors: 0 },
      mixed: { transfers: 2, bytes: 2 * size, errors: 1 },
      tape: { transfers: 0, bytes: 0, errors: 1 },
    });
  });

  it('counts each copy of a batch, and frees its memory, whether it completes or fails', async function () {
    needsStandIn(this);
    const context = testContext();
    const memories = [0, 1, 2].map(() => context.allocate(64, { type: 'cuda' }));
    const [from, ...targets] = memories;
    const copyAll = () => targets.map((to) => context.copy(from, to));
    await Promise.all(copyAll());
    failCall();
    const failing = copyAll();
    for (const memory of memories) memory.release();
    for (const copy of failing) await expectRejection(copy, 'DRIVER');
    await Promise.all(memories.map(({ released }) => released));
    expect(context.stats().routes.cuda_copy).to.deep.equal({ transfers: 2, bytes: 128, errors: 2 });
  });
});

describe('across a network', () => {
  needsUcx();

  it('an importer has an address, and its transfers have the route ucx', async () => {
    const [memory, context] = [
      testContext({ listen: loopback }).allocate(64, { type: 'host' }),
      remoteContext(),
    ];
    await context.copy(pattern(64), owned(await context.open(memory.share())));
    expect(memory.importers).to.deep.equal([{ pid: 0, uid: -1, address: '127.0.0.1' }]);
    expect(context.stats().routes).to.deep.equal({ ucx: { transfers: 1, bytes: 64, errors: 0 } });
  });
});
