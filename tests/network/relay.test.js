// A listening process shares memory that it has opened on its own machine.
import { expect } from 'chai';
import { FileDomain } from '../../examples/file-domain/file-domain.mjs';
import { counts, nothing } from '../guarantees/support/holds.js';
import { expectPattern, shareIn } from '../guarantees/support/peers.js';
import { PythonPeer } from '../python/support/python-peer.js';
import { scratchFolder } from '../python/support/scratch.js';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { owned, testContext } from '../support/cleanup.js';
import { eventually, expectBytes, expectRejection, expectThrow } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { loopback, needsUcx, remoteContext } from './support/ucx.js';

describe('a relay', () => {
  needsUcx();

  const contexts = () => [testContext({ listen: loopback }), remoteContext()];

  async function pythonWorker(type) {
    const worker = new PythonPeer();
    await worker.run('memory = memlane.allocate(4096, type=kind); memory.write(data)', {
      kind: type,
      data: pattern(4096, 'a'),
    });
    return worker;
  }

  for (const [name, kind] of Object.entries(sharedKinds)) {
    it(`carries bytes and counters to and from another process's ${name} memory`, async () => {
      const [[relay, context], worker] = [contexts(), new Peer()];
      const opened = await relay.open(await shareIn(worker, 'a', kind));
      const remote = await context.open(opened.share());
      expect(remote).to.include({ type: kind.type, access: 'read-write', transport: 'ucx' });
      expectPattern(await readBytes(context, remote), 'a');

      const start = pattern(4096, 'a').readBigUInt64LE(0);
      const received = worker.run(async ({ context, a, readBytes }, start) => {
        await a.counter(0).wait(start + 1n);
        const bytes = await readBytes(context, a.region(8));
        await a.counter(0).add(1n);
        return bytes;
      }, start);
      await context.copy(pattern(4088, 'b'), remote.region(8), { notify: remote.counter(0) });
      expect(await remote.counter(0).wait(start + 2n)).to.equal(start + 2n);
      expectBytes(await received, pattern(4088, 'b'));
    });

    it(`gives no more access to ${name} memory than it has`, async () => {
      const [[relay, context], worker] = [contexts(), new Peer()];
      const opened = await relay.open(await shareIn(worker, 'a', kind, { access: 'read' }));
      expectThrow(() => opened.share({ access: 'read-write' }), 'ACCESS_DENIED');
      const remote = await context.open(opened.share());
      expect(remote.access).to.equal('read');
      await expectRejection(remote.resource.key.useCounter('add', 0, 1n), 'ACCESS_DENIED');
      expectPattern(await readBytes(context, remote), 'a');
    });
  }

  for (const [how, end] of Object.entries({
    dies: (worker) => worker.kill(),
    'releases its memory': (worker) => worker.run('memory.release()'),
  })) {
    it(`tells the other machine when a Python worker ${how}, and keeps its other keys`, async () => {
      const [[relay, context], worker] = [contexts(), await pythonWorker('cuda')];
      const own = relay.allocate(8);
      const opened = await relay.open(await worker.run('shared = memory.share(); shared.key'));
      const key = opened.share();
      const [remote, other] = await Promise.all([key, own.share()].map((k) => context.open(k)));
      const waiting = expectRejection(remote.counter(0).wait(2n ** 64n - 1n), 'PEER_GONE');
      await end(worker);
      await waiting;
      expect(remote.ownerGone.aborted).to.equal(true);
      await expectRejection(context.open(key), 'STALE_KEY');
      expectThrow(() => opened.share(), 'PEER_GONE', 'cannot be relayed');
      await other.counter(0).add(1n);

      for (const memory of [opened, own]) memory.release();
      await eventually(() => expect(counts(relay.stats())).to.deep.equal(nothing));
    });
  }

  for (const type of ['host', 'cuda']) {
    it(`passes on the dtype, shape and strides of a Python worker's ${type} tensor`, async () => {
      const [[relay, context], worker] = [contexts(), await pythonWorker(type)];
      for (const view of ['(2, 3)', '(2, 3), strides=(1, 2), offset=6', '0']) {
        const opened = await relay.open(
          await worker.run(`shared = memlane.share(memory.view("int16", ${view})); shared.key`),
        );
        const [here, there] = [opened.tensor(), (await context.open(opened.share())).tensor()];
        const { dtype, shape, strides } = here;
        expect(there).to.deep.include({ dtype, shape, strides });
        expectBytes(await readBytes(context, there), await readBytes(relay, here));
      }
    });
  }

  it("serves a Python worker's tensor set, until the worker dies", async () => {
    const [[relay, context], worker] = [contexts(), await pythonWorker('cuda')];
    const key = await worker.run(
      'shared = memlane.share_tensors({"k": memory.view("uint8", 4096)}, metadata={"v": 1}); shared.key',
    );
    const remote = await context.openTensors((await relay.openTensors(key)).share());
    expect(remote.metadata).to.deep.equal({ v: 1 });
    expectPattern(await readBytes(context, remote.get('k')), 'a');
    await worker.kill();
    await eventually(() => expect(remote.ownerGone.aborted).to.equal(true));
  });

  it('refuses a set that also has memory which the network does not serve', async () => {
    const domains = [owned(new FileDomain(scratchFolder()))];
    const relay = testContext({ listen: loopback, domains });
    const opened = (await relay.open(testContext().allocate(8).share())).tensor('uint8', [8]);
    const own = relay.allocate(8, { type: 'file' }).tensor('uint8', [8]);
    const mixed = relay.createTensorSet({ opened, own });
    expectThrow(() => mixed.share(), 'UNSUPPORTED', 'put them in separate sets');
    for (const tensor of [opened, own])
      expect(relay.createTensorSet({ tensor }).share()).to.be.a('string');
  });

  it('serves its own machine over the network too, and its keys are revoked alone', async () => {
    const [[relay], worker] = [contexts(), new Peer()];
    const first = await shareIn(worker, 'a', sharedKinds.host);
    const opened = await relay.open(first);
    const [key, context] = [opened.share(), testContext()];
    const near = await context.open(key);
    expect(near.transport).to.equal('ucx');
    expectPattern(await readBytes(context, near), 'a');
    near.release();
    await opened.revoke(key);
    await expectRejection(context.open(key), 'STALE_KEY');
    expect((await context.open(first)).transport).to.equal('shm');
  });

  it('needs to listen, and does not pass on memory from across a network', async () => {
    const owner = testContext({ listen: loopback });
    const key = owner.allocate(8).share();
    const near = await testContext().open(key);
    expectThrow(() => near.share(), 'UNSUPPORTED', 'pass listen to createContext');
    const far = await remoteContext({ listen: loopback }).open(key);
    expectThrow(() => far.share(), 'UNSUPPORTED', 'across a network cannot be relayed');
  });
});
