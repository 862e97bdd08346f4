import { createContext } from '@memlane/protocol';
import { opsOf } from '@memlane/transport';
import { expect } from 'chai';
import {
  eventually,
  expectBytes,
  expectRejection,
  expectThrow,
  filled,
  isPending,
  kinds,
  MiB,
  owned,
  pattern,
  readBytes,
  sharedKinds,
  testContext,
} from './support/index.js';

const nothing = {
  allocations: 0,
  allocationBytes: 0,
  mappings: 0,
  mappingBytes: 0,
  memLists: 0,
  memListBytes: 0,
  importers: 0,
  importerBytes: 0,
  keys: 0,
  routes: {},
};

for (const [kind, options] of Object.entries(sharedKinds)) {
  describe(`stats of ${kind} memory`, () => {
    it('count what each side holds, until it is released', async () => {
      const [owner, importer] = [testContext(), testContext()];
      expect(owner.stats()).to.deep.equal(nothing);
      const key = owner.allocate(1000, options).share();
      owned(owner.allocate(24, options));
      const [first, second] = [await importer.open(key), await importer.open(key)];
      const list = importer.createRemoteMemList([first.region(0, 10), null, first.region(10, 30)]);

      const owning = { ...nothing, allocations: 2, allocationBytes: 1024, keys: 1 };
      expect(owner.stats()).to.deep.equal({ ...owning, importers: 2, importerBytes: 2000 });
      const listing = { ...nothing, memLists: 1, memListBytes: 40 };
      expect(importer.stats()).to.deep.equal({ ...listing, mappings: 2, mappingBytes: 2000 });

      first.release();
      second.release();
      expect(importer.stats()).to.deep.equal({ ...listing, mappings: 1, mappingBytes: 1000 });
      list.release();
      expect(importer.stats()).to.deep.equal(nothing);
      await eventually(() => expect(owner.stats()).to.deep.equal(owning));
    });
  });

  describe(`released ${kind} memory`, () => {
    it('refuses every use at once, and so does all that was made from it', async () => {
      const context = testContext();
      const memory = context.allocate(64, options);
      const [region, blocks, counter] = [memory.region(8, 8), memory.blocks(8), memory.counter(0)];
      const key = memory.share();
      // A list's reference keeps the memory mapped, but must not keep it usable.
      owned(context.createLocalMemList([memory]));
      memory.release();

      for (const use of [
        () => memory.address,
        () => memory.arrayBuffer,
        () => memory.region(0),
        () => memory.blocks(8),
        () => memory.counter(0),
        () => memory.share(),
        () => region.address,
        () => blocks.at(0),
        () => counter.waitSync(0n),
        () => context.createLocalMemList([region]),
        () => context.createRemoteMemList(blocks),
      ]) {
        expectThrow(use, 'RELEASED', 'memory has been released');
      }
      for (const use of [
        () => memory.revoke(key),
        () => counter.read(),
        () => counter.add(1n),
        () => counter.wait(0n),
        () => context.copy(memory, Buffer.alloc(64)),
        () => context.copy(Buffer.alloc(8), region),
        () => context.copy(Buffer.alloc(8), Buffer.alloc(8), { notify: counter }),
      ]) {
        await expectRejection(use(), 'RELEASED', 'memory has been released');
      }
      expect(memory).to.include({ byteLength: 64, type: options.type });
    });

    it('rejects the waits on its counters', async () => {
      const memory = testContext().allocate(8, options);
      const waiting = memory.counter(0).wait(1n);
      expect(await isPending(waiting, 10)).to.equal(true);
      memory.release();
      await expectRejection(waiting, 'RELEASED');
      await memory.released;
    });

    it('lets a put in flight finish and notify, though its lists are released too', async () => {
      const context = testContext();
      const source = await filled(context, kind, MiB);
      const target = context.allocate(MiB + 8);
      const reader = testContext();
      const opened = await reader.open(target.share());
      const local = context.createLocalMemList(source.blocks(1024));
      const remote = context.createRemoteMemList(target.blocks(1024));
      const put = context.put(local, remote, { notify: target.counter(MiB) });
      for (const holder of [source, target, local, remote]) holder.release();

      await put;
      expectBytes(await readBytes(reader, opened.region(0, MiB)), pattern(MiB));
      expect(await opened.counter(MiB).read()).to.equal(1n);
    });
  });
}

describe('release', () => {
  it('is what dispose does, may be repeated, and only then resolves `released`', async () => {
    const context = testContext();
    const memory = context.allocate(8);
    const list = context.createLocalMemList([memory]);
    for (const holder of [list, memory, context]) {
      const { released } = holder;
      expect(await isPending(released, 5)).to.equal(true);
      holder[Symbol.dispose]();
      await released;
      holder.release();
      expect(holder.released).to.equal(released);
    }
  });

  it('detaches arrayBuffer at once', async () => {
    const context = testContext();
    const memory = context.allocate(8, kinds.host);
    const view = new Uint8Array(memory.arrayBuffer);
    memory.release();
    expect(view.buffer.byteLength).to.equal(0);
    await expectRejection(context.copy(view, Buffer.alloc(8)), 'RELEASED');
  });

  it('of a list makes it unusable, and leaves its memory', async () => {
    const context = testContext();
    const memory = await filled(context, 'vmm', 16);
    const local = context.createLocalMemList([memory.region(0, 8)]);
    const remote = context.createRemoteMemList([memory.region(8, 8)]);
    remote.release();
    expectThrow(() => remote.address, 'RELEASED', 'mem list');
    await expectRejection(context.put(local, remote), 'RELEASED', 'mem list');
    await expectRejection(context.get(local, remote), 'RELEASED', 'mem list');
    expectBytes(await readBytes(context, memory), pattern(16));
  });

  it('of a context releases all that it holds, and invalidates its keys', async () => {
    const [context, other] = [testContext(), testContext()];
    const memories = Object.values(kinds).map((options) => context.allocate(8, options));
    const key = memories[0].share();
    memories.push(await context.open(other.allocate(8).share()));
    const list = context.createLocalMemList(memories);
    context.release();

    for (const holder of [...memories, list]) expectThrow(() => holder.address, 'RELEASED');
    await expectRejection(other.open(key), 'STALE_KEY');
    await context.released;
    expect(context.stats()).to.deep.equal(nothing);
    await eventually(() => expect(other.stats().importers).to.equal(0));
  });

  it('of a context makes it refuse every call, and an open under way', async () => {
    const [context, other] = [testContext(), testContext()];
    const memory = other.allocate(8);
    const lists = [other.createLocalMemList([]), other.createRemoteMemList([])];
    const opening = context.open(memory.share());
    context.release();

    for (const use of [
      () => context.allocate(8),
      () => context.wrap(memory.address, 8),
      () => context.detect(memory.address),
      () => context.freeBytes(null),
      () => context.createLocalMemList([]),
      () => context.createRemoteMemList([]),
    ]) {
      expectThrow(use, 'RELEASED', 'context');
    }
    for (const use of [
      () => opening,
      () => context.open(memory.share()),
      () => context.copy(memory, Buffer.alloc(8)),
      () => context.put(...lists),
      () => context.get(...lists),
    ]) {
      await expectRejection(use(), 'RELEASED', 'context');
    }
  });

  it('of a context completes while the driver is mapping a key for it', async () => {
    // Not a testContext(): cleanup would await its release, so a failure would hang the suite.
    const context = createContext();
    const key = testContext().allocate(8).share();
    const first = await context.open(key);
    first.release();
    await first.released;

    const { sharing } = opsOf(context.domains.find(({ name }) => name === 'cuda_ipc'));
    const { unpackKey } = sharing;
    sharing.unpackKey = (...args) => {
      // This runs right after the microtasks, so before the driver call's result is delivered.
      process.nextTick(() => context.release());
      return unpackKey(...args);
    };
    await expectRejection(context.open(key), 'RELEASED');
    await eventually(async () =>
      expect(await isPending(context.released), 'whether `released` is pending').to.equal(false),
    );
  });

  it("of a context leaves memory that another context's list holds", async () => {
    const [context, other] = [testContext(), testContext()];
    const remote = other.createRemoteMemList([await filled(context, 'vmm', 100)]);
    context.release();
    await context.released;
    const mine = other.allocate(100, kinds.host);
    await other.get(other.createLocalMemList([mine]), remote);
    expectBytes(Buffer.from(mine.arrayBuffer), pattern(100));
  });
});
