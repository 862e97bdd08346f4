// Node and Python on the same memory, of each kind, with each as the owner.
import { readdirSync } from 'node:fs';
import { expect } from 'chai';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { eventually, expectBytes, expectRejection, isPending } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { PythonPeer } from './support/python-peer.js';
import { needsModules } from './support/python.js';
import { scratchFolder } from './support/scratch.js';

const [first, second] = [pattern(5000, 1), pattern(5000, 2)];

describe("Python on Node's memory", () => {
  for (const [kind, options] of Object.entries(sharedKinds)) {
    it(`reads, writes and counts in ${kind} memory, and is counted as an importer`, async () => {
      const [context, python] = [testContext(), new PythonPeer()];
      const memory = context.allocate(5064, options);
      await context.copy(first, memory.region(64));
      const events = [];
      const key = memory.share({
        onOpen: ({ pid }) => events.push(['open', pid]),
        onClose: ({ pid }) => events.push(['close', pid]),
      });
      const open = 'memory = memlane.open(key); [memory.type, memory.nbytes, memory.owner_gone]';
      expect(await python.run(open, { key })).to.deep.equal([options.type, 5064, false]);
      expectBytes(await python.run('memory.view(offset=64).read()'), first);

      const waited = python.run('memory.counter(8).wait(5)');
      await memory.counter(8).add(4n);
      expect(await isPending(waited)).to.equal(true);
      await memory.counter(8).add(2n);
      expect(await waited).to.equal(6);

      await python.run('memory.view(offset=64).write(second); memory.counter(0).add(2**63 + 1)', {
        second,
      });
      expect(await memory.counter(0).wait(1n)).to.equal(2n ** 63n + 1n);
      expectBytes(await readBytes(context, memory.region(64)), second);
      await expectRejection(python.run('memory.counter(16).wait(1, timeout=0.01)'), 'TIMED_OUT');

      const revoked = memory.revoke(key);
      await expectRejection(python.run('memlane.open(key)'), 'STALE_KEY');
      expect(await isPending(revoked)).to.equal(true);
      await python.run('memory.release()');
      await revoked;
      const { pid } = python.process;
      expect(events).to.deep.equal([
        ['open', pid],
        ['close', pid],
      ]);
    });

    it(`refuses writes through a read-only key to ${kind} memory, and follows the owner`, async () => {
      const [context, python] = [testContext(), new PythonPeer()];
      const memory = context.allocate(4096, options);
      await python.run('memory = memlane.open(key)', { key: memory.share({ access: 'read' }) });
      await expectRejection(python.run('memory.counter(0).add(1)'), 'ACCESS_DENIED');
      await expectRejection(python.run('memory.write(bytes(4096))'), 'ACCESS_DENIED');
      await memory.counter(0).add(3n);
      expect(await python.run('[memory.read_only, memory.counter(0).wait(3)]')).to.eql([true, 3]);

      memory.release();
      await expectRejection(python.run('memory.counter(0).wait(4)'), 'PEER_GONE');
      const after = '[memory.owner_gone, memory.counter(0).wait(3)]';
      expect(await python.run(after)).to.deep.equal([true, 3]);
    });
  }

  for (const kind of ['host', 'vmm']) {
    it(`keeps ${kind} bytes when the owner is killed, and fails pending waits`, async () => {
      const [owner, python] = [new Peer(), new PythonPeer()];
      const key = await owner.run(async ({ context, pattern }, options) => {
        const memory = context.allocate(5008, options);
        await context.copy(pattern(5000, 1), memory.region(8));
        return memory.share();
      }, sharedKinds[kind]);
      const open = 'memory = memlane.open(key); memory.wait_owner_gone(0.01)';
      expect(await python.run(open, { key })).to.equal(false);
      const waited = expectRejection(python.run('memory.counter(0).wait(1)'), 'PEER_GONE');
      await owner.kill();
      await waited;
      expect(await python.run('memory.wait_owner_gone()')).to.equal(true);
      expectBytes(await python.run('memory.view(offset=8).read()'), first);
      await expectRejection(python.run('memlane.open(key)'), 'STALE_KEY');
    });

    it(`loses no add to a ${kind} counter among threads, processes and languages`, async () => {
      const memory = testContext().allocate(8, sharedKinds[kind]);
      const counter = memory.counter(0);
      const adds = kind === 'host' ? 10_000 : 100;
      const pythons = [new PythonPeer(), new PythonPeer()];
      const open = 'counter = memlane.open(key).counter(0); counter.add(0)';
      await Promise.all(pythons.map((python) => python.run(open, { key: memory.share(), adds })));
      const work = `
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda n: [counter.add(n) for _ in range(adds)], [1, 2]))`;
      const addHere = async () => {
        for (let i = 0; i < adds; i++) await counter.add(1n);
      };
      await Promise.all([...pythons.map((python) => python.run(work)), addHere()]);
      expect(await counter.read()).to.equal(BigInt(7 * adds));
    });
  }

  it('times out on an owner that is stopped', async () => {
    const [owner, python] = [new PythonPeer(), new PythonPeer()];
    const key = await owner.run('memlane.allocate(8, type="host").share().key');
    owner.process.kill('SIGSTOP');
    await eventually(() =>
      expectRejection(python.run('memlane.open(key, timeout=0.05)', { key }), 'TIMED_OUT'),
    );
    owner.process.kill('SIGCONT');
    expect(await python.run('memlane.open(key, timeout=None).nbytes')).to.equal(8);
  });
});

describe("Node on Python's memory", () => {
  for (const type of ['host', 'cuda']) {
    it(`reads, writes and counts in ${type} memory, which starts zeroed`, async () => {
      const [context, python] = [testContext(), new PythonPeer()];
      const key = await python.run(
        `
        events = []
        memory = memlane.allocate(5064, type=type)
        shared = memory.share(on_open=events.append, on_close=events.append)
        shared.key`,
        { type, first },
      );
      const memory = await context.open(key);
      expect(memory).to.include({ type, byteLength: 5064, access: 'read-write' });
      expectBytes(await readBytes(context, memory), Buffer.alloc(5064));
      const me = [process.pid, process.geteuid()];
      expect(await python.run('shared.importers')).to.deep.equal([me]);

      const arrived = memory.counter(0).wait(1n);
      await python.run('memory.view(offset=64).write(first); memory.counter(0).add()');
      await arrived;
      expectBytes(await readBytes(context, memory.region(64)), first);
      const answer = python.run('memory.counter(8).wait(1); memory.view(offset=64).read()');
      await context.copy(second, memory.region(64), { notify: memory.counter(8) });
      expectBytes(await answer, second);

      await expectRejection(python.run('shared.revoke(timeout=0.01)'), 'TIMED_OUT');
      await expectRejection(context.open(key), 'STALE_KEY');
      expect(memory.ownerGone.aborted).to.equal(false);
      memory.release();
      await python.run('shared.revoke()');
      await eventually(async () => expect(await python.run('events')).to.deep.equal([me, me]));
    });

    for (const [ending, end] of [
      ['releases', (python) => python.run('memory.release()')],
      ['is killed', (python) => python.kill()],
    ]) {
      it(`keeps ${type} bytes when the owner ${ending}, and fails pending waits`, async () => {
        const [context, python] = [testContext(), new PythonPeer()];
        const key = await python.run(
          `
          memory = memlane.allocate(5008, type=type)
          memory.view(offset=8).write(first)
          memory.share(access="read").key`,
          { type, first },
        );
        const memory = await context.open(key);
        expect(memory.access).to.equal('read');
        const waited = expectRejection(memory.counter(0).wait(1n), 'PEER_GONE');
        await end(python);
        await waited;
        expectBytes(await readBytes(context, memory.region(8)), first);
        await expectRejection(context.open(key), 'STALE_KEY');
      });
    }
  }

  it('stops counting as an importer when it is killed', async () => {
    const [importer, python] = [new Peer(), new PythonPeer()];
    const key = await python.run('shared = memlane.allocate(8, type="host").share(); shared.key');
    await importer.run(
      async (scope, key) => void (scope.held = await scope.context.open(key)),
      key,
    );
    expect(await python.run('[each.pid for each in shared.importers]')).to.eql([
      importer.process.pid,
    ]);
    await importer.kill();
    expect(await python.run('shared.revoke(); shared.importers')).to.deep.equal([]);
  });

  it('connects to Python through a socket folder, which is left empty', async () => {
    const socketDir = scratchFolder();
    const context = testContext({ socketDir });
    const python = new PythonPeer({ env: { MEMLANE_SOCKET_DIR: socketDir } });
    const key = await python.run('memlane.allocate(24, type="host").share().key');
    expect(readdirSync(socketDir)).to.have.length(1);
    expect((await context.open(key)).byteLength).to.equal(24);
    const mine = context.allocate(40, { type: 'host' }).share();
    expect(await python.run('memlane.open(mine).nbytes', { mine })).to.equal(40);
    context.release();
    await python.finish();
    await eventually(() => expect(readdirSync(socketDir)).to.deep.equal([]));
  });

  it('has Python drop the quotes that an env file leaves around the socket folder', async () => {
    const socketDir = scratchFolder();
    const python = new PythonPeer({ env: { MEMLANE_SOCKET_DIR: `"${socketDir}"\r` } });
    await python.run('shared = memlane.allocate(24, type="host").share()');
    expect(readdirSync(socketDir)).to.have.length(1);
  });
});

describe('NumPy and Node', () => {
  for (const take of ['from_dlpack', 'asarray']) {
    it(`share Node's bytes through ${take}, for as long as the array lives`, async function () {
      needsModules(this, 'numpy');
      const python = new PythonPeer();
      const writes = `import numpy; numpy.${take}(numpy.ones(1)).flags.writeable`;
      if (!process.env.CI && !(await python.run(writes))) {
        this.test.title += ` (skipped: this NumPy's ${take} gives only read-only arrays)`;
        this.skip();
      }
      const memory = testContext().allocate(4096, { type: 'host' });
      const floats = new Float32Array(memory.arrayBuffer, 64, 6);
      const key = memory.share();
      await python.run(
        `
        import numpy
        with memlane.open(key) as memory:
            row = numpy.${take}(memory.view(numpy.float32, (2, 3), offset=64))[1]`,
        { key },
      );
      floats.set([1, 2, 3, 4, 5, 6]);
      expect(await python.run('row *= 10; row.tolist()')).to.deep.equal([40, 50, 60]);
      expect([...floats]).to.deep.equal([1, 2, 3, 40, 50, 60]);

      const revoked = memory.revoke(key);
      expect(await isPending(revoked, 150)).to.equal(true);
      await python.run('del row');
      await revoked;
    });
  }

  it("share Python's array, which outlives a killed Python", async function () {
    needsModules(this, 'numpy');
    const python = new PythonPeer();
    const key = await python.run(`
      import numpy
      memory = memlane.allocate(24, type="host")
      array = numpy.asarray(memory.view("int64"))
      memory.share().key`);
    const numbers = new BigInt64Array((await testContext().open(key)).arrayBuffer);
    numbers.set([1n, 2n, 3n]);
    await python.run('array *= -2');
    await python.kill();
    expect([...numbers]).to.deep.equal([-2n, -4n, -6n]);
  });
});
