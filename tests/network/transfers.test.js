import { expect } from 'chai';
import { stackBlocks } from '../../packages/protocol/dist/index.js';
import { deviceApi } from '../cuda/support/device-api.js';
import { callCount, launchCount } from '../stand-ins/cuda/control.js';
import { pattern, readBytes, sharedKinds, shuffled } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsRealGpu, needsStandIn } from '../support/driver.js';
import { expectBytes, expectRejection, expectThrow, isPending } from '../support/expectations.js';
import { compareWithLoop, memoryBytes } from '../support/tensors.js';
import {
  bytesIn,
  listeningPeer,
  loopback,
  needsUcx,
  remoteContext,
  shareZeros,
} from './support/ucx.js';

const { host, vmm } = sharedKinds;

async function setUp(byteLength, kind, options) {
  const [owner, context] = [await listeningPeer(), remoteContext()];
  const key = await shareZeros(owner, byteLength, kind, options);
  return { owner, context, key, remote: await context.open(key) };
}

async function filled(context, byteLength, kind, seed) {
  const memory = context.allocate(byteLength, kind);
  await context.copy(pattern(byteLength, seed), memory);
  return memory;
}

describe('small scattered GPU blocks across a network', () => {
  needsUcx();

  for (const kernels of [true, false]) {
    it(`move by ${kernels ? 'a few kernels' : 'memcpys alone, if asked,'} at both ends`, async function () {
      needsStandIn(this);
      const [count, size] = [2048, 1000];
      const [owner, context] = [testContext({ listen: loopback }), remoteContext()];
      const theirs = owner.allocate(count * 1024, vmm);
      const remote = await context.open(theirs.share());
      const [source, back] = [
        await filled(context, count * 1024, vmm),
        context.allocate(count * 1024, vmm),
      ];
      const blocksOf = (memory) => memory.blocks(size, { stride: 1024 });
      const options = { remoteIndices: shuffled(count), kernels };
      const list = context.createRemoteMemList(blocksOf(remote));
      const [launches, memcpys] = [launchCount(), callCount('cuMemcpyAsync')];
      await context.put(context.createLocalMemList(blocksOf(source)), list, options);
      await context.get(context.createLocalMemList(blocksOf(back)), list, options);
      // Each way there are 8 messages, which one end gathers and the other scatters.
      expect(launchCount() - launches).to.be.within(kernels ? 4 : 0, kernels ? 32 : 0);
      expect(callCount('cuMemcpyAsync') - memcpys).to.be.within(
        kernels ? 0 : 4 * count,
        kernels ? 8 : 5 * count,
      );

      const [sent, there, here] = [
        pattern(count * 1024),
        Buffer.alloc(count * 1024),
        Buffer.alloc(count * 1024),
      ];
      for (const [from, to] of options.remoteIndices.entries()) {
        sent.copy(there, to * 1024, from * 1024, from * 1024 + size);
        sent.copy(here, from * 1024, from * 1024, from * 1024 + size);
      }
      expectBytes(await readBytes(owner, theirs), there);
      expectBytes(await readBytes(context, back), here);
    });
  }
});

for (const [name, kind] of Object.entries(sharedKinds)) {
  describe(`${name} memory across a network`, () => {
    needsUcx();

    it('copies more than the in-flight limit to and from every kind of memory', async () => {
      const size = (20 << 20) + 13;
      const { owner, context, remote } = await setUp(size + 5, kind);
      for (const [seed, local] of Object.entries({
        host,
        vmm,
        managed: { type: 'cuda-managed' },
      })) {
        await context.copy(await filled(context, size, local, seed), remote.region(5));
        expectBytes(await bytesIn(owner), Buffer.concat([Buffer.alloc(5), pattern(size, seed)]));
        const back = context.allocate(size, local);
        await context.copy(remote.region(5), back);
        expectBytes(await readBytes(context, back), pattern(size, seed));
      }
    });

    it('moves random tensors both ways as a plain loop does', async () => {
      const { context, remote } = await setUp(memoryBytes, kind);
      const local = context.allocate(memoryBytes, kind);
      await compareWithLoop(context, local, remote, { runs: 3 });
      await compareWithLoop(context, remote, local, { runs: 3 });
      const [bytes, columns] = [pattern(64, 1), remote.tensor('uint8', [8, 8]).permute(1, 0)];
      await context.copy(bytes, columns);
      expectBytes(await readBytes(context, columns), bytes);
    });

    it('puts scattered blocks by index, notifies after them, and gets them back', async () => {
      const [count, size] = [3000, 1000];
      const { owner, context, remote } = await setUp(8 + count * size, kind);
      const there = context.createRemoteMemList(remote.blocks(size, { offset: 8 }));
      for (const [i, local] of [host, vmm].entries()) {
        const mine = await filled(context, count * size, local, i);
        const indices = { localIndices: shuffled(count, i), remoteIndices: shuffled(count, 9) };
        const seen = owner.run(
          async ({ context, memory, readBytes }, goal) => {
            await memory.counter(0).wait(goal);
            return readBytes(context, memory.region(8));
          },
          BigInt(i + 1),
        );
        const notify = remote.counter(0);
        await context.put(context.createLocalMemList(mine.blocks(size)), there, {
          ...indices,
          notify,
        });

        const [bytes, expected] = [pattern(count * size, i), Buffer.alloc(count * size)];
        indices.localIndices.forEach((from, pair) =>
          bytes.copy(expected, indices.remoteIndices[pair] * size, from * size, (from + 1) * size),
        );
        expectBytes(await seen, expected);
        const back = context.allocate(count * size, local);
        await context.get(context.createLocalMemList(back.blocks(size)), there, indices);
        expectBytes(await readBytes(context, back), bytes);
      }
    });

    it("opens, moves and counts while its owner's JavaScript is blocked", async () => {
      const { owner, context, key } = await setUp(1 << 20, kind);
      const blocked = owner.run(({ memory }) => memory.counter(0).waitSync(2n));
      expect(await isPending(blocked)).to.equal(true);
      const remote = await context.open(key);
      const counter = remote.counter(0);
      await context.copy(pattern(500_000), remote.region(8, 500_000), { notify: counter });
      expectBytes(await readBytes(context, remote.region(8, 500_000)), pattern(500_000));
      expect([await counter.wait(1n), await isPending(blocked)]).to.deep.equal([1n, true]);
      await counter.add(1n);
      expect(await blocked).to.equal(2n);
    });

    it("has counters that lose no add, and waits that see the owner's", async () => {
      const { owner, remote } = await setUp(16, kind);
      const counter = remote.counter(8);
      await expectRejection(counter.wait(1n, { timeout: 20 }), 'TIMED_OUT', 'is 0');
      expectThrow(() => counter.waitSync(1n, { timeout: 20 }), 'TIMED_OUT', 'is 0');

      const waiting = counter.wait(400n);
      const theirs = owner.run(async ({ memory }) => {
        for (let i = 0; i < 200; i++) await memory.counter(8).add(1n);
      });
      await Promise.all([theirs, ...Array.from({ length: 200 }, () => counter.add(1n))]);
      expect(await waiting).to.equal(400n);

      await owner.run(({ memory }) => void setTimeout(() => memory.counter(8).add(5n), 120));
      expect(counter.waitSync(401n)).to.equal(405n);
    });
  });
}

describe('a remote list', () => {
  needsUcx();

  it('may mix near and remote owners, with gaps, empty elements and local memory of each kind', async () => {
    const context = testContext();
    const far = [1, 2].map(() => testContext({ listen: loopback, transports: ['ucx'] }));
    const sizes = [1, 0, 700_000, 4096, 33, 300_000];
    const owners = [...far, testContext()].flatMap((owner) => [
      [owner, host],
      [owner, vmm],
    ]);
    const targets = [];
    for (const [owner, kind] of owners)
      targets.push(await context.open(owner.allocate(1 << 20, kind).share()));
    expect(targets.map(({ transport }) => transport).join()).to.equal(
      'ucx,ucx,ucx,ucx,shm,cuda_ipc',
    );

    for (const shift of [0, 1]) {
      const pieces = targets.map((target, i) => target.region(7, sizes[(i + shift) % 6]));
      const locals = [];
      for (const [i, { byteLength }] of pieces.entries()) {
        const memory = await filled(context, byteLength + 1, (i + shift) % 2 ? host : vmm, i);
        locals.push(memory.region(0, byteLength));
      }
      const notify = targets[1].counter(1_000_000);
      await context.put(
        context.createLocalMemList(locals),
        context.createRemoteMemList([null, ...pieces]),
        {
          remoteIndices: Uint32Array.of(1, 2, 3, 4, 5, 6),
          notify,
        },
      );
      for (const [i, piece] of pieces.entries())
        expectBytes(await readBytes(context, piece), pattern(piece.byteLength, i), `piece ${i}`);
      expect(await notify.read()).to.equal(BigInt(shift + 1));
    }
  });

  for (const [where, isAllRemote] of [
    ['on other machines', true],
    ['near and far', false],
  ]) {
    it(`takes and returns split heads of layers that lie ${where}`, async () => {
      // 98,304 pieces, which are more than are listed at a time.
      const [blocks, tokens, heads, headBytes] = [256, 96, 4, 24];
      const [splitBytes, indices] = [blocks * tokens * headBytes, shuffled(blocks)];
      const context = testContext();
      const far = () => testContext({ listen: loopback, transports: ['ucx'] });
      const owners = [far(), isAllRemote ? far() : testContext()];
      const layers = [];
      for (const [i, kind] of [host, vmm, vmm, host].entries()) {
        layers.push({
          source: await filled(context, heads * splitBytes, i < 2 ? vmm : host, i),
          target: await context.open(owners[i % 2].allocate(splitBytes, kind).share()),
          back: context.allocate(heads * splitBytes, kind),
        });
      }
      const head = (memory) =>
        memory.tensor('uint8', [blocks, tokens, heads, headBytes]).slice(2, 1, 2);
      const local = (name) =>
        context.createLocalMemList(stackBlocks(layers.map((each) => head(each[name]).blocks(0))));
      const remote = context.createRemoteMemList(
        stackBlocks(layers.map(({ target }) => target.blocks(tokens * headBytes))),
      );
      await context.put(local('source'), remote, { remoteIndices: indices });
      await context.get(local('back'), remote, { remoteIndices: indices });

      for (const [i, { target, back }] of layers.entries()) {
        const sent = pattern(heads * splitBytes, i);
        const [there, here] = [Buffer.alloc(splitBytes), Buffer.alloc(sent.length)];
        for (let piece = 0; piece < blocks * tokens; piece++) {
          const from = (piece * heads + 1) * headBytes;
          const to = (indices[Math.floor(piece / tokens)] * tokens + (piece % tokens)) * headBytes;
          sent.copy(there, to, from, from + headBytes);
          sent.copy(here, from, from, from + headBytes);
        }
        expectBytes(await readBytes(context, target), there, `layer ${i}`);
        expectBytes(await readBytes(context, back), here, `layer ${i}, returned`);
      }
    });
  }

  it('gives a kernel a status for an element on another machine', async function () {
    needsRealGpu(this);
    const { owner, context, remote } = await setUp(256, vmm);
    const api = await deviceApi(this, context);
    const local = context.createLocalMemList([await filled(context, 256, vmm)]);
    const list = context.createRemoteMemList([remote, context.allocate(256, vmm)]);
    const shape = { grid: 1, block: 32 };
    for (const [j, status] of ['unreachable', 'ok'].entries())
      expect(await api.move('put', 'warp', local, list, [[0, 0, j, 0, 256]], shape)).to.eql([
        status,
      ]);
    expect(await api.increment('warp', list, {}, shape)).to.eql(['unreachable']);
    expectBytes(await bytesIn(owner), Buffer.alloc(256));
  });
});

describe('a stream', () => {
  needsUcx();

  it('is waited for before a transfer to another machine, and cannot wait on a counter there', async () => {
    const { owner, context, remote } = await setUp(8, vmm);
    const [stream, gate] = [context.createStream(), context.allocate(8, host).counter(0)];
    expectThrow(() => remote.counter(0).enqueueWait(stream, 1n), 'UNREACHABLE', 'another machine');
    gate.enqueueWait(stream, 1n);
    const copied = context.copy(pattern(8), remote, { stream });
    expect(await isPending(copied)).to.equal(true);
    await gate.add(1n);
    await copied;
    expectBytes(await bytesIn(owner), pattern(8));
  });
});
