import { openDomains } from '@memlane/transport';
import { expect } from 'chai';
import { lastingPeer } from '../../domains/lasting-peer.js';
import { expectPattern, readIn, shareIn } from '../../guarantees/support/peers.js';
import { scratchFolder } from '../../python/support/scratch.js';
import { pattern, readBytes } from '../../support/bytes.js';
import { owned, testContext } from '../../support/cleanup.js';
import {
  eventually,
  expectBytes,
  expectRejection,
  expectThrow,
} from '../../support/expectations.js';
import { Peer } from '../../support/peer.js';
import { liveCounts } from '../../stand-ins/ze/control.js';
import { encode, stored, write } from '../../tensor-sets/support/safetensors.js';
import { countCalls, device, filled, foreignMemory, gpusOf, handles } from '../support/index.js';

describe('keys of Level Zero memory', () => {
  const other = lastingPeer();

  for (const type of ['ze-device', 'ze-host']) {
    it(`open ${type} memory in another process, which keeps it when the owner dies`, async () => {
      const [owner, context] = [new Peer(), testContext()];
      const memory = await context.open(await shareIn(owner, 'mine', { type }));
      expect(memory).to.include({ type, transport: 'ze_ipc', byteLength: 4096 });
      expect(context.detect(memory.address)).to.include({ type, allocator: 'imported' });
      expectPattern(await readBytes(context, memory), 'mine');

      await context.copy(pattern(4096, 'yours'), memory);
      expectPattern(await owner.run((it) => it.readBytes(it.context, it.mine)), 'yours');
      await owner.kill();
      expectPattern(await readBytes(context, memory), 'yours');
    });

    it(`open a checkpoint that was loaded into ${type} memory`, async () => {
      const tensors = [stored('a', 'F32', [3, 5]), stored('b', 'U8', [3 << 20])];
      const path = write(scratchFolder(), 'model', encode(tensors));
      const key = (await testContext().loadTensors(path, { type })).share();
      const context = testContext();
      const set = await context.openTensors(key);
      expect(set.memories[0]).to.include({ type, transport: 'ze_ipc' });
      for (const { name, bytes } of tensors)
        expectBytes(await readBytes(context, set.get(name)), bytes);
    });

    it(`open just the wrapped part of another library's ${type} memory`, async () => {
      const address = foreignMemory(type, 10_000);
      const context = testContext();
      const part = context.wrap(address + 1001n, 4096);
      await context.copy(pattern(4096, 'part'), part);
      expectPattern(await readIn(other(), part.share()), 'part');
      await eventually(() => expect(context.stats().importers).to.equal(0));
    });
  }

  it('delay onRelease of wrapped memory until the importer has left', async () => {
    const address = foreignMemory('ze-device', 8);
    const [context, importer] = [testContext(), new Peer()];
    let releases = 0;
    const memory = context.wrap(address, 8, { onRelease: () => releases++ });
    await importer.run(
      async (it, key) => void (it.held = await it.context.open(key)),
      memory.share(),
    );
    memory.release();
    await memory.released;
    await importer.run(({ context, held, readBytes }) => readBytes(context, held));
    expect(releases).to.equal(0);
    await importer.kill();
    await eventually(() => expect(releases).to.equal(1));
  });

  it('use the file descriptor functions where the driver has them', async () => {
    const context = testContext();
    const counts = [
      'zeMemGetIpcHandle',
      'zeMemGetFileDescriptorFromIpcHandleExp',
      'zeMemGetIpcHandleFromFileDescriptorExp',
    ].map(countCalls);
    const mine = await filled(context, 4096, device, 'mine');
    for (const key of [mine.share(), mine.share()])
      expectPattern(await readIn(other(), key), 'mine');
    const theirs = await context.open(await shareIn(other(), 'theirs', device));
    expectPattern(await readBytes(context, theirs), 'theirs');
    const expected = { classic: [1, 0, 0], intel: [1, 1, 0], opaque: [1, 1, 1] };
    expect(counts.map((count) => count())).to.deep.equal(expected[handles]);
  });

  it('share one open among all holders, and the last of them closes it', async () => {
    const contexts = [testContext(), testContext()];
    const first = await shareIn(other(), 'once', device);
    const second = await other().run(({ once }) => once.share({ access: 'read' }));
    const opens = countCalls('zeMemOpenIpcHandle');
    const [last, ...others] = await Promise.all(
      contexts.flatMap((context) => [second, first, first].map((key) => context.open(key))),
    );
    expect(opens()).to.equal(1);
    expect(others.map(({ address }) => address)).to.deep.equal(Array(5).fill(last.address));
    await expectRejection(last.counter(0).add(1n), 'ACCESS_DENIED');

    for (const memory of others) memory.release();
    await Promise.all(others.map(({ released }) => released));
    expectPattern(await readBytes(contexts[0], last), 'once');
    last.release();
    await last.released;
    expect(liveCounts().openedHandles).to.equal(0);
  });

  it("need no open in the owner's own thread", async () => {
    const context = testContext();
    const memory = await filled(context, 100);
    const opened = await testContext().open(memory.share());
    expect(opened.address).to.equal(memory.address);
    expect(liveCounts().openedHandles).to.equal(0);
  });

  it('find the device by UUID, whatever its ordinal, or are UNREACHABLE', async () => {
    const context = testContext();
    const [first, second] = gpusOf(context);
    const importer = new Peer({ env: { ZE_AFFINITY_MASK: '1,2' } });
    const busIdIn = (gpu) =>
      importer.run(
        async ({ context }, key) => (await context.open(key)).device.busId,
        context.allocate(8, { device: gpu }).share(),
      );
    expect(await busIdIn(second)).to.equal(second.busId);
    await expectRejection(busIdIn(first), 'UNREACHABLE', /e0e0e0e0-e0e0-.*ZE_AFFINITY_MASK/);
  });

  it('open for a peer of the device, and for no other', async () => {
    const context = testContext();
    const [home, peer, ...strangers] = gpusOf(context);
    const key = await shareIn(other(), 'far', device);
    const memory = await context.open(key, { device: peer });
    expect(memory.device).to.equal(home);
    expect(context.detect(memory.address).device).to.equal(home);
    expectPattern(await readBytes(context, memory), 'far');
    for (const device of strangers) {
      await expectRejection(context.open(key, { device }), 'UNREACHABLE', 'no peer access');
    }
  });

  it('are stale once revoked, and not made for managed or opened memory', async () => {
    const context = testContext();
    const memory = context.allocate(8, device);
    const key = memory.share();
    await memory.revoke(key);
    await expectRejection(readIn(other(), key), 'STALE_KEY');

    const managed = context.allocate(8, { type: 'ze-managed' });
    expectThrow(() => managed.share(), 'UNSUPPORTED', '"ze-device"');
    const { address } = await context.open(await shareIn(other(), 'lent', device));
    expectThrow(() => context.wrap(address, 8).share(), 'UNSUPPORTED', 'shared again');
  });

  it('are refused when their details are wrong', async () => {
    const domains = owned(openDomains({ transports: ['ze_ipc'] }));
    const [copy, ipc] = domains;
    const key = ipc.packKey(owned(copy.allocate(8)), 'read');
    const wrong = [
      ...[{ id: 7 }, { uuid: null }, { handle: 'AAAA' }, { offset: 1 << 16 }, { offset: -1 }],
      ...[{ baseBytes: 1 << 20 }, { baseBytes: 1 << 20, id: 'another' }],
    ].map((details) => ({ ...key, details: { ...key.details, ...details } }));
    for (const bad of [...wrong, { ...key, type: 'ze-managed' }, { ...key, type: 'ze-host' }]) {
      await expectRejection(ipc.unpackKey(bad), 'UNSUPPORTED', 'same version of memlane');
    }
  });
});
