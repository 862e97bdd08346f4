// Several keys of one owner share a link, and each is still a key of its own.
import { expect } from 'chai';
import { formatKey, parseKey } from '../../packages/protocol/dist/testing.js';
import { activity } from '../guarantees/support/activity.js';
import { openFiles } from '../guarantees/support/holds.js';
import { expectHoldsNothing, expectPattern, shareIn } from '../guarantees/support/peers.js';
import { draw, sized } from '../guarantees/support/sizes.js';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import {
  eventually,
  expectBytes,
  expectRejection,
  expectThrow,
  isPending,
} from '../support/expectations.js';
import {
  listeningPeer,
  loopback,
  needsUcx,
  remoteContext,
  remotePeer,
  shareZeros,
} from './support/ucx.js';

const { host, vmm } = sharedKinds;

const linksOf = (pid) => activity(pid).filter(({ name }) => name === 'memlane-link').length;
const importersOf = (owner) => owner.run(({ context }) => context.stats().importers);
const withOtherSecret = (key, seed) => formatKey({ ...parseKey(key), secret: pattern(16, seed) });

describe('many keys of one owner', () => {
  needsUcx();

  it('open at once, a thousand of them, with the threads and fds of one', async () => {
    const [owner, importer] = [await listeningPeer(), await remotePeer()];
    const keys = await owner.run(({ context, pattern }) => {
      const memories = Array.from({ length: 10 }, () => context.allocate(64, { type: 'host' }));
      memories.forEach((memory, i) => new Uint8Array(memory.arrayBuffer).set(pattern(64, i)));
      return Array.from({ length: 1000 }, (_, i) => memories[i % 10].share());
    });
    const open = (some) =>
      importer.run(async (scope, keys) => {
        scope.held = await Promise.all(keys.map((key) => scope.context.open(key)));
        const read = (memory) => scope.readBytes(scope.context, memory);
        return Promise.all(scope.held.map(read));
      }, some);
    const release = () => importer.run(({ held }) => held.forEach((memory) => memory.release()));
    const costs = () =>
      [owner, importer].map(({ process: { pid } }) => [linksOf(pid), openFiles(pid).length]);

    await open(keys.slice(0, 1));
    const ofOne = costs();
    expect(ofOne.map(([links]) => links)).to.deep.equal([1, 1]);
    await release();
    await eventually(async () => expect(await importersOf(owner)).to.equal(0));

    (await open(keys)).forEach((bytes, i) => expectBytes(bytes, pattern(64, i % 10)));
    await eventually(() => expect(costs()).to.deep.equal(ofOne));
    expect(await importersOf(owner)).to.equal(1000);
    await release();
    await eventually(() => expect(costs().map(([links]) => links)).to.deep.equal([0, 0]));
    await eventually(async () => expect(await importersOf(owner)).to.equal(0));
  });

  it('are each checked by their own secret and seal, be they first on the link or not', async () => {
    const [owner, context] = [await listeningPeer(), remoteContext()];
    const key = await shareIn(owner, 'a', host);
    const stale = Array.from({ length: 20 }, (_, i) => withOtherSecret(key, i));
    const wrongSeal = formatKey({ ...parseKey(key), seal: pattern(8) });
    const keys = [...stale, wrongSeal, key, ...stale, wrongSeal, key];
    const results = await Promise.all(keys.map((key) => context.open(key).catch((e) => e.code)));
    for (const [i, result] of results.entries()) {
      if (keys[i] === key) expectPattern(await readBytes(context, result), 'a');
      else expect(result).to.equal('STALE_KEY');
    }
    await eventually(async () => expect(await importersOf(owner)).to.equal(2));
  });

  it('are each revoked and closed alone', async () => {
    const [owner, context] = [testContext({ listen: loopback }), remoteContext()];
    const memory = owner.allocate(4096, host);
    await owner.copy(pattern(4096, 'a'), memory);
    const events = [];
    const keys = [0, 1, 2].map((i) =>
      memory.share({ onOpen: () => events.push(`+${i}`), onClose: () => events.push(`-${i}`) }),
    );
    const opened = await Promise.all(keys.map((key) => context.open(key)));
    for (const i of [0, 2]) {
      const revoked = memory.revoke(keys[i]);
      await expectRejection(context.open(keys[i]), 'STALE_KEY');
      expectPattern(await readBytes(context, opened[i]), 'a');
      expect(await isPending(revoked)).to.equal(true);
      opened[i].release();
      await revoked;
      expectPattern(await readBytes(context, opened[1]), 'a');
    }
    expect(events).to.deep.equal(['+0', '+1', '+2', '-0', '-2']);
  });

  for (const [name, kind] of Object.entries({ host, vmm })) {
    it(`lose only the ${name} memory that the owner releases during transfers`, async () => {
      const [owner, context] = [await listeningPeer(), remoteContext()];
      const kept = await context.open(await shareIn(owner, 'kept', kind));
      const keptWait = kept.counter(0).wait(2n ** 64n - 1n);
      keptWait.catch(() => {});
      for (let round = 0; round < sized({ quick: 4, full: 40 }); round++) {
        const remote = await context.open(await shareZeros(owner, 16 << 20, kind));
        const local = context.allocate(remote.byteLength, kind);
        const lists = [
          context.createLocalMemList(local.blocks(2048, { stride: 4096 })),
          context.createRemoteMemList(remote.blocks(2048, { stride: 4096 })),
        ];
        const forever = async (step) => {
          for (;;) await step();
        };
        const errors = [
          forever(() => context.copy(local, remote)),
          forever(() => context.copy(remote, local)),
          forever(() => context.put(...lists)),
          forever(() => context.get(...lists)),
          remote.counter(0).wait(2n ** 64n - 1n),
        ].map((promise) => promise.catch((error) => [error.code, remote.ownerGone.aborted]));
        await owner.run(
          ({ memory }, delay) => void setTimeout(() => memory.release(), delay),
          draw(`release ${name} ${round}`)[0] % 30,
        );
        expect(await Promise.all(errors)).to.deep.equal(Array(5).fill(['PEER_GONE', true]));
        expect(remote.ownerGone.reason.message).to.include('has released it');
        expectThrow(() => remote.counter(0).waitSync(1n), 'PEER_GONE');
        await eventually(async () =>
          expect(await owner.run(({ context }) => context.stats())).to.include({
            allocations: 1,
            importers: 1,
          }),
        );
        expectPattern(await readBytes(context, kept), 'kept');
        for (const resource of [...lists, local, remote]) resource.release();
      }
      expect(await isPending(keptWait)).to.equal(true);
    });
  }

  it("acknowledge a put and resolve a wait, though the owner releases that key's memory at once", async () => {
    const [owner, context] = [await listeningPeer(), remoteContext()];
    await context.open(await shareIn(owner, 'kept', host));
    const remote = await context.open(await shareZeros(owner, 4096, vmm));
    const unmet = expectRejection(remote.counter(8).wait(2n), 'PEER_GONE');
    const met = remote.counter(8).wait(1n);
    await owner.run(({ memory }) => {
      const answer = () => memory.counter(8).add(1n);
      void memory
        .counter(0)
        .wait(1n)
        .then(answer)
        .then(() => memory.release());
    });
    await context.copy(pattern(99), remote.region(16, 99), { notify: remote.counter(0) });
    expect(await met).to.equal(1n);
    await unmet;
  });

  it("open though the link's last key ends meanwhile, from either side", async () => {
    const [owner, context] = [await listeningPeer(), remoteContext()];
    const key = await shareIn(owner, 'a', host);
    for (let round = 0; round < sized({ quick: 12, full: 200 }); round++) {
      const last = await context.open(await shareZeros(owner, 8, host));
      const releasing = owner.run(({ memory }) => memory.release());
      if (round % 3 === 0) last.release();
      const until = performance.now() + (draw(`race ${round}`)[0] % 1000) / 1000;
      while (performance.now() < until);
      const remote = await context.open(key);
      expectPattern(await readBytes(context, remote), 'a');
      for (const memory of [remote, last]) memory.release();
      await releasing;
    }
  });

  it('open though the first is aborted, and an aborted one is not counted', async () => {
    const [owner, context] = [await listeningPeer(), remoteContext()];
    const key = await shareIn(owner, 'a', host);
    for (const count of [1, 2]) {
      await owner.stop();
      const signal = AbortSignal.timeout(30);
      const [aborted, opening] = [context.open(key, { signal }), context.open(key)];
      expect(await aborted.catch((reason) => reason)).to.equal(signal.reason);
      owner.process.kill('SIGCONT');
      expectPattern(await readBytes(context, await opening), 'a');
      await eventually(async () => expect(await importersOf(owner)).to.equal(count));
    }
  });

  it('all fail with one attempt if the owner is dead', async () => {
    const [owner, context] = [await listeningPeer(), remoteContext()];
    const key = await shareIn(owner, 'a', host);
    await owner.kill();
    const opens = Array.from({ length: 500 }, () => context.open(key).catch((error) => error));
    const errors = new Set(await Promise.all(opens));
    expect([...errors].map(({ code }) => code)).to.deep.equal(['STALE_KEY']);
  });

  it("take turns, so that one key's backlog does not hold up another's transfer", async () => {
    const [owner, context] = [await listeningPeer(), remoteContext()];
    const busy = await context.open(await shareZeros(owner, 256 << 10, host));
    const quiet = await context.open(await shareIn(owner, 'a', host));
    const bytes = pattern(busy.byteLength);
    await owner.stop();
    let done = 0;
    const backlog = Array.from({ length: 1000 }, () =>
      context.copy(bytes, busy).then(() => done++),
    );
    const small = context.copy(pattern(4096), quiet).then(() => done);
    await isPending(small, 50);
    owner.process.kill('SIGCONT');
    // The 8 MiB that were in flight are 32 of them.
    expect(await small).to.be.below(100);
    await Promise.all(backlog);
  });

  it('free released memory, though the importer is stopped with its bytes under way', async () => {
    const [owner, importer] = [await listeningPeer({ peerTimeout: 1000 }), await remotePeer()];
    const keys = [await shareIn(owner, 'kept', host), await shareZeros(owner, 64 << 20, host)];
    await importer.run(async (scope, keys) => {
      scope.held = await Promise.all(keys.map((key) => scope.context.open(key)));
    }, keys);
    await owner.stop();
    await importer.run(async ({ context, held, readBytes }) => {
      readBytes(context, held[1]).catch(() => {});
      await new Promise((resolve) => setTimeout(resolve, 50));
    });
    await importer.stop();
    owner.process.kill('SIGCONT');
    await owner.run(({ memory }) =>
      new Promise((r) => setTimeout(r, 50)).then(() => memory.release()),
    );
    await eventually(async () =>
      expect(await owner.run(({ context }) => context.stats().allocations)).to.equal(1),
    );
    await owner.run(({ kept }) => kept.release());
    await expectHoldsNothing(owner);
  });
});
