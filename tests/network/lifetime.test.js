import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { expect } from 'chai';
import { activity } from '../guarantees/support/activity.js';
import { openFiles } from '../guarantees/support/holds.js';
import { expectCleanEnd, expectHoldsNothing } from '../guarantees/support/peers.js';
import { draw } from '../guarantees/support/sizes.js';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import {
  eventually,
  expectBytes,
  expectRejection,
  expectThrow,
  isPending,
} from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { socketsOf } from './support/sockets.js';
import {
  bytesIn,
  listeningPeer,
  loopback,
  needsUcx,
  remoteContext,
  remotePeer,
  shareZeros,
  withContext,
} from './support/ucx.js';

const { host, vmm } = sharedKinds;
const large = 32 << 20;

/** Copies in both directions until one fails, and returns both error codes. */
function copyUntilFailure(context, remote) {
  const forever = async (copy) => {
    for (;;) await copy(Buffer.alloc(remote.byteLength));
  };
  const copies = [(bytes) => context.copy(bytes, remote), (bytes) => context.copy(remote, bytes)];
  return Promise.all(copies.map((copy) => forever(copy).catch(({ code }) => code)));
}

/** Has the peer open a key, and copy to it and from it for as long as it can. */
function keepBusy(peer, key) {
  return peer.run(async ({ context }, key) => {
    const remote = await context.open(key);
    const forever = async (step) => {
      for (;;) await step();
    };
    const bytes = Buffer.alloc(remote.byteLength);
    forever(() => context.copy(bytes, remote)).catch(() => {});
    forever(() => context.copy(remote, bytes)).catch(() => {});
    remote
      .counter(0)
      .wait(2n ** 63n)
      .catch(() => {});
  }, key);
}

async function expectGone(context, remote, message) {
  await eventually(() => expect(remote.ownerGone.aborted).to.equal(true));
  expect(remote.ownerGone.reason).to.include({ code: 'PEER_GONE' });
  expect(remote.ownerGone.reason.message).to.match(message);
  const counter = remote.counter(0);
  for (const operation of [
    readBytes(context, remote),
    counter.read(),
    counter.add(1n),
    counter.wait(0n),
  ])
    await expectRejection(operation, 'PEER_GONE', 'the memory is no longer accessible');
  expectThrow(() => counter.waitSync(0n), 'PEER_GONE');
}

for (const [name, kind] of Object.entries({ host, vmm })) {
  describe(`${name} memory whose importer is across a network`, () => {
    needsUcx();

    it('reports the importer, who can still use it after revoke until it leaves', async () => {
      const [owner, context] = [testContext({ listen: loopback }), remoteContext()];
      const memory = owner.allocate(4096, kind);
      const events = [];
      const key = memory.share({
        onOpen: (who) => events.push(who),
        onClose: () => events.push('left'),
      });
      const remote = await context.open(key);
      const list = context.createRemoteMemList([remote]);
      expect([owner.stats().importers, context.stats().mappings]).to.deep.equal([1, 1]);

      const revoked = memory.revoke(key);
      await expectRejection(context.open(key), 'STALE_KEY');
      remote.release();
      const mine = context.allocate(4096, host);
      new Uint8Array(mine.arrayBuffer).set(pattern(4096));
      await context.put(context.createLocalMemList([mine]), list);
      expectBytes(await readBytes(owner, memory), pattern(4096));
      expect(await isPending(revoked)).to.equal(true);
      list.release();
      await revoked;
      expect(events).to.deep.equal([{ pid: 0, uid: -1, address: '127.0.0.1' }, 'left']);
    });

    it('is PEER_GONE when the owner releases it during transfers, and is freed after them', async () => {
      const [owner, context] = [await listeningPeer(), remoteContext()];
      for (let round = 0; round < 5; round++) {
        const key = await shareZeros(owner, large, kind);
        const remote = await context.open(key);
        const codes = copyUntilFailure(context, remote);
        await sleep(draw(`release ${round}`)[0] % 40);
        await owner.run(({ memory }) => memory.release());
        expect(await codes).to.deep.equal(['PEER_GONE', 'PEER_GONE']);
        await expectGone(context, remote, /has released it|cut off/);
        await expectRejection(context.open(key), 'STALE_KEY');
        await expectHoldsNothing(owner);
      }
      await expectCleanEnd(owner);
    });

    for (const [how, leave] of Object.entries({ releases: 'release', exits: 'exit' })) {
      it(`acknowledges a put, and resolves a wait, though the owner ${how} the moment after`, async () => {
        const [owner, context] = [await listeningPeer(), remoteContext()];
        const remote = await context.open(await shareZeros(owner, 4096, kind));
        const met = remote.counter(8).wait(1n);
        const unmet = expectRejection(remote.counter(8).wait(2n), 'PEER_GONE');
        await owner.run(({ memory }, leave) => {
          void memory
            .counter(0)
            .wait(1n)
            .then(async () => {
              await memory.counter(8).add(1n);
              if (leave === 'exit') process.exit(3);
              memory.release();
            });
        }, leave);
        await context.copy(pattern(99), remote.region(16, 99), { notify: remote.counter(0) });
        expect(await met).to.equal(1n);
        await unmet;
        if (leave === 'exit') expect(await owner.exited).to.deep.equal([3, null]);
      });
    }

    it('satisfies waitSync, though the owner adds and leaves between two of its polls', async () => {
      const owner = await listeningPeer();
      const remote = await remoteContext().open(await shareZeros(owner, 8, kind));
      const steps = testContext().allocate(8, host);
      await owner.run(async ({ context, memory }, key) => {
        const step = (await context.open(key)).counter(0);
        void step.wait(1n).then(async () => {
          await memory.counter(0).add(7n);
          memory.release();
          await memory.released;
          await step.add(1n);
        });
      }, steps.share());

      // waitSync blocks in time slices, and checks its signal before each one.
      const { signal } = new AbortController();
      let slices = 0;
      signal.throwIfAborted = () => {
        if (++slices !== 2) return;
        Atomics.store(new BigUint64Array(steps.arrayBuffer), 0, 1n);
        steps.counter(0).waitSync(2n, { timeout: 30_000 });
      };
      expect(remote.counter(0).waitSync(7n, { signal })).to.equal(7n);
    });

    it('is PEER_GONE when the owner is killed at any moment', async () => {
      const context = remoteContext();
      for (let round = 0; round < 4; round++) {
        const owner = await listeningPeer();
        const key = await shareZeros(owner, large, kind);
        const used = context.open(key).then(
          async (remote) => {
            expect(await copyUntilFailure(context, remote)).to.deep.equal([
              'PEER_GONE',
              'PEER_GONE',
            ]);
            await expectGone(context, remote, /has died/);
            remote.release();
            await remote.released;
          },
          ({ code }) => expect(code).to.be.oneOf(['STALE_KEY', 'UNREACHABLE']),
        );
        await sleep(draw(`kill ${name} ${round}`)[0] % 4 ** (round + 1));
        await Promise.all([owner.kill(), used]);
        await expectRejection(context.open(key), 'STALE_KEY', 'Nothing listens');
      }
      expect(context.stats().mappings).to.equal(0);
    });

    it('is freed though an importer is killed, exits or is stopped during transfers', async () => {
      const owner = await listeningPeer();
      for (const end of ['SIGKILL', 'exit', 'SIGSTOP']) {
        const importer = await remotePeer();
        await keepBusy(importer, await shareZeros(owner, large, kind));
        await sleep(draw(end)[0] % 50);
        if (end === 'exit') {
          await importer.run(() => void setImmediate(() => process.exit(3)));
          expect(await importer.exited).to.deep.equal([3, null]);
        } else {
          importer.process.kill(end);
        }
        const left = end === 'SIGSTOP' ? 1 : 0;
        await eventually(async () =>
          expect(await owner.run(({ context }) => context.stats().importers)).to.equal(left),
        );
        await owner.run(({ memory }) => memory.release());
        await expectHoldsNothing(owner);
      }
      await expectCleanEnd(owner);
    });
  });
}

describe('a link', () => {
  needsUcx();

  it('gives up on a stopped owner after peerTimeout, and an open after openTimeout', async () => {
    const owner = await listeningPeer();
    const context = remoteContext({ peerTimeout: 1000 });
    const key = await shareZeros(owner, 4096, host);
    const remote = await context.open(key);
    await owner.stop();
    await expectRejection(
      remoteContext({ openTimeout: 100 }).open(key),
      'TIMED_OUT',
      'openTimeout',
    );
    await expectRejection(readBytes(context, remote), 'PEER_GONE', 'peerTimeout');
  });

  it('does not count the time that its own GPU takes against the owner', async function () {
    needsStandIn(this);
    const owner = await listeningPeer();
    const importer = await withContext(new Peer(), { transports: ['ucx'], peerTimeout: 1000 });
    await importer.run(
      async ({ context, load, pattern, sharedKinds }, key) => {
        const { pause, resume } = await load('stand-ins/cuda/control.js');
        const [remote, mine] = [await context.open(key), context.allocate(4096, sharedKinds.vmm)];
        await context.copy(mine, remote); // Creates the GPU's MemoryAccessor.
        await context.copy(pattern(4096), mine);
        pause();
        setTimeout(resume, 1200);
        await context.copy(mine, remote);
      },
      await shareZeros(owner, 4096, host),
    );
    expectBytes(await bytesIn(owner), pattern(4096));
  });

  it('is STALE_KEY, or opens, if the owner releases at any moment of the opening', async () => {
    const [owner, context] = [await listeningPeer(), remoteContext()];
    for (let round = 0; round < 40; round++) {
      const opening = context.open(await shareZeros(owner, 8, host)).then(
        (remote) => remote.release(),
        (error) => expect(error, error.message).to.include({ code: 'STALE_KEY' }),
      );
      const releasing = sleep(round / 2).then(() => owner.run(({ memory }) => memory.release()));
      await Promise.all([opening, releasing]);
    }
    await expectHoldsNothing(owner);
  });

  it('leaves no watch at the owner after a blocking wait has timed out', async () => {
    const owner = await listeningPeer();
    const counter = (await remoteContext().open(await shareZeros(owner, 8, host))).counter(0);
    expectThrow(() => counter.waitSync(1n, { timeout: 70 }), 'TIMED_OUT', 'is 0');
    await counter.read();
    await eventually(async () => {
      const before = activity(owner.process.pid);
      await sleep(200);
      expect(activity(owner.process.pid)).to.deep.equal(before);
    });
  });

  it("has no timer of UCX's, which would wake its thread or overrule peerTimeout", async () => {
    const [owner, importer] = [await listeningPeer(), await remotePeer()];
    await importer.run(
      async (scope, key) => {
        scope.remote = await scope.context.open(key);
        await scope.remote.counter(0).read();
      },
      await shareZeros(owner, 8, host),
    );
    for (const peer of [owner, importer]) {
      await eventually(() => {
        expect(openFiles(peer.process.pid)).not.to.include('anon_inode:[timerfd]');
        const probed = socketsOf(peer).filter(({ hasTimer }) => hasTimer);
        expect(probed, 'connections with a timer').to.have.lengthOf(1);
      });
    }
  });

  it('stops opening when its signal aborts, or its context is released', async () => {
    const owner = await listeningPeer();
    const key = await shareZeros(owner, 4096, host);
    await owner.stop();
    const [context, controller] = [remoteContext(), new AbortController()];
    const aborted = context.open(key, { signal: controller.signal }).catch((reason) => reason);
    const released = expectRejection(context.open(key), 'RELEASED');
    await sleep(30);
    controller.abort('enough');
    expect(await aborted).to.equal('enough');
    context.release();
    await released;
  });

  it('keeps the process running while it waits, and not once it is idle', async () => {
    const [owner, importer] = [testContext({ listen: loopback }), await remotePeer()];
    const memory = owner.allocate(8, host);
    await importer.run(async (scope, key) => {
      scope.remote = await scope.context.open(key);
      void scope.remote
        .counter(0)
        .wait(1n)
        .then(() => (process.exitCode = 5));
    }, memory.share());
    const exited = importer.finish();
    expect(await isPending(exited, 200)).to.equal(true);
    await memory.counter(0).add(1n);
    expect(await exited).to.deep.equal([5, null]);
  });

  it('neither runs nor wakes a thread at either end while it is idle', async () => {
    const [owner, importer] = [await listeningPeer(), await remotePeer()];
    await importer.run(
      async (scope, key) => {
        scope.remote = await scope.context.open(key);
        await scope.readBytes(scope.context, scope.remote);
      },
      await shareZeros(owner, 1 << 20, host),
    );
    const both = () => [owner, importer].map((peer) => activity(peer.process.pid));
    await eventually(async () => {
      const before = both();
      await sleep(1100);
      expect(both()).to.deep.equal(before);
    });
    for (const threads of both())
      expect(threads.map(({ name }) => name)).to.include('memlane-link');
  });

  it('leaves no fd or thread behind, after many at once', async () => {
    const [owner, importer] = [await listeningPeer(), await remotePeer()];
    const key = await shareZeros(owner, 8, host);
    const openMany = () =>
      importer.run(async ({ memlane }, key) => {
        const openOne = async () => {
          const context = memlane.createContext({ transports: ['ucx'] });
          await (await context.open(key)).counter(0).add(1n);
          context.release();
          await context.released;
        };
        await Promise.all(Array.from({ length: 16 }, openOne));
      }, key);
    const fdsOnceLinksEnd = () =>
      [owner, importer].map(({ process: { pid } }) => {
        expect(activity(pid).map(({ name }) => name)).not.to.include('memlane-link');
        return openFiles(pid).length;
      });
    await openMany();
    await eventually(async () =>
      expect(await owner.run(({ context }) => context.stats().importers)).to.equal(0),
    );
    const before = await eventually(fdsOnceLinksEnd);
    for (let round = 0; round < 3; round++) await openMany();
    await eventually(() => expect(fdsOnceLinksEnd()).to.deep.equal(before));
    expect(await owner.run(({ memory }) => memory.counter(0).read())).to.equal(64n);
  });

  it('ends with a worker that is terminated during a transfer', async () => {
    const owner = testContext({ listen: loopback });
    const program = `
      const { parentPort, workerData } = require('node:worker_threads');
      import('@memlane/protocol').then(async ({ createContext }) => {
        const context = createContext({ transports: ['ucx'] });
        const remote = await context.open(workerData);
        parentPort.postMessage('open');
        for (;;) await context.copy(remote, Buffer.alloc(remote.byteLength));
      });`;
    const worker = new Worker(program, {
      eval: true,
      workerData: owner.allocate(large, host).share(),
    });
    await once(worker, 'message');
    await sleep(10);
    await worker.terminate();
    await eventually(() => expect(owner.stats().importers).to.equal(0));
  });
});
