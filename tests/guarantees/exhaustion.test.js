import { execFileSync } from 'node:child_process';
import { expect } from 'chai';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsStandIn, withoutGpu } from '../support/driver.js';
import { eventually, expectBytes, expectRejection, expectThrow } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { hostHolds, openFiles, status } from './support/holds.js';
import * as peers from './support/peers.js';
import { MiB } from './support/sizes.js';

const { expectCleanEnd, expectHoldsNothing, expectPattern, kinds, readIn, shareIn, warmUp } = peers;

/** Sets one of a running peer's soft limits. */
const limit = (peer, name, value) =>
  execFileSync('prlimit', [`--pid=${peer.process.pid}`, `--${name}=${value}:`]);

const allocateIn = (peer, ...args) =>
  peer.run(({ context }, ...args) => void context.allocate(...args), ...args);

describe('with no GPU memory', () => {
  for (const method of ['vmm', 'legacy']) {
    it(`allocate is NO_MEMORY, and a smaller one works: ${method}`, async () => {
      const context = testContext();
      const held = context.allocate(256 * MiB, sharedKinds[method]);
      const tooMuch = context.freeBytes(held.device) + 128 * MiB;
      const allocate = (byteLength) => context.allocate(byteLength, sharedKinds[method]);
      const { cause } = expectThrow(() => allocate(tooMuch), 'NO_MEMORY', /free; release some/);
      expect(cause.code).to.equal('CUDA_ERROR_OUT_OF_MEMORY');
      expect(context.stats().allocations).to.equal(1);
      expectBytes(await readBytes(context, allocate(64)), Buffer.alloc(64));
    });
  }

  it("a list's address is NO_MEMORY until some is released", async function () {
    needsStandIn(this);
    const env = { STAND_IN_GPU_BYTES: 16 * MiB, STAND_IN_MACHINE: `small${process.pid}` };
    const peer = new Peer({ env });
    await peer.run((scope) => {
      const { context } = scope;
      scope.list = context.createLocalMemList([context.allocate(8)]);
      scope.rest = context.allocate(context.freeBytes(context.devices[0]));
    });
    const address = () => peer.run(({ list }) => list.address);
    await expectRejection(address(), 'NO_MEMORY');
    await peer.run(({ rest }) => (rest.release(), rest.released));
    expect(await address()).to.be.a('bigint');
    await expectCleanEnd(peer);
  });
});

describe('with no host memory', () => {
  let peer;

  beforeEach(async () => {
    // glibc reserves 64 MiB of addresses for a thread's first malloc. Two of the collector's threads
    // would take all that the tests leave, and V8 would abort.
    peer = new Peer({ env: { ...withoutGpu, MALLOC_ARENA_MAX: 1 } });
    await readIn(peer, await shareIn(peer, 'warm'));
    await peer.run(({ warm }) => (warm.release(), warm.released));
  });

  async function withLittleAddressSpace(action) {
    limit(peer, 'as', status(peer.process.pid, 'VmSize') * 1024 + 128 * MiB);
    await action();
    limit(peer, 'as', 'unlimited');
  }

  it('more than the machine has is refused before any is taken', async () => {
    limit(peer, 'fsize', 16 * MiB); // A safety net in case it is not refused.
    await expectRejection(allocateIn(peer, 2 ** 50), 'NO_MEMORY', 'is available');
    await expectHoldsNothing(peer);
  });

  it('an allocation over the file size limit is LIMIT, and leaks nothing', async () => {
    limit(peer, 'fsize', 4 * MiB);
    await expectRejection(allocateIn(peer, 8 * MiB), 'LIMIT', 'ulimit -f');
    await expectHoldsNothing(peer);
    expectPattern(await readIn(peer, await shareIn(peer, 'next')), 'next');
  });

  it('memory that cannot be mapped is NO_MEMORY, to allocate and to open', async () => {
    const context = testContext();
    const key = context.allocate(256 * MiB, sharedKinds.host).share();
    const open = () => peer.run(async (s, key) => (await s.context.open(key)).byteLength, key);
    await withLittleAddressSpace(async () => {
      await expectRejection(allocateIn(peer, 256 * MiB), 'NO_MEMORY');
      await expectRejection(open(), 'NO_MEMORY');
    });
    await expectHoldsNothing(peer);
    await eventually(() => expect(context.stats().importers).to.equal(0));
    expect(await open()).to.equal(256 * MiB);
  });

  it('a list that does not fit is NO_MEMORY', async () => {
    await peer.run((scope) => void (scope.pool = scope.context.allocate(2 ** 24)));
    const list = ({ context, pool }) => void context.createLocalMemList(pool.blocks(1));
    await withLittleAddressSpace(() => expectRejection(peer.run(list), 'NO_MEMORY'));
    await peer.run(({ pool }) => (pool.release(), pool.released));
    await expectHoldsNothing(peer);
  });
});

describe('with no free file descriptors', () => {
  async function takeAllBut(scope, spare) {
    const { closeSync, openSync } = (scope.fs ??= await import('node:fs'));
    scope.taken ??= [];
    try {
      while (spare < Infinity) scope.taken.push(openSync('/dev/null'));
    } catch (error) {
      if (error.code !== 'EMFILE') throw error;
    }
    for (const fd of scope.taken.splice(0, spare)) closeSync(fd);
  }

  /** Tries with 0, 1, 2, … free fds in the peer, and returns the first success. */
  async function retryWithMoreFds(peer, codes, attempt) {
    limit(peer, 'nofile', 256);
    for (let spare = 0; ; spare++) {
      await peer.run(takeAllBut, spare);
      const { result, error } = await attempt().then(
        (result) => ({ result }),
        (error) => ({ error }),
      );
      await peer.run(takeAllBut, Infinity);
      if (!error) {
        expect(spare, 'the descriptors that it needs').to.be.above(0);
        return result;
      }
      expect(error.name, error.stack).to.equal('MemlaneError');
      expect(error.code, error.stack).to.be.oneOf(codes);
      expect(spare, error.stack).to.be.below(32);
    }
  }

  /** The CUDA driver has no specific error code for running out of fds. */
  const codesFor = ({ type }) => (type === 'host' ? ['LIMIT'] : ['LIMIT', 'NO_MEMORY', 'DRIVER']);

  it('allocate and share fail cleanly, from the first key on', async () => {
    const owner = await warmUp(new Peer());
    for (const [name, kind] of kinds) {
      await owner.run((scope) => {
        scope.earlier = scope.context;
        scope.context = scope.memlane.createContext();
      });
      const share = async ({ context, pattern }, name, kind) => {
        const memory = context.allocate(4096, kind);
        try {
          await context.copy(pattern(4096, name), memory);
          return memory.share();
        } catch (error) {
          memory.release();
          await memory.released;
          throw error;
        }
      };
      const key = await retryWithMoreFds(owner, codesFor(kind), () => owner.run(share, name, kind));
      expectPattern(await readIn(owner, key), name);
      await owner.run(({ earlier }) => earlier.release());
    }
    await expectCleanEnd(owner);
    expect(hostHolds(owner.process.pid)).to.equal(0);
  });

  it('open fails cleanly, whichever side has none', async () => {
    const [owner, importer] = await Promise.all([new Peer(), new Peer()].map(warmUp));
    for (const [name, kind] of kinds) {
      const key = await shareIn(owner, name, kind);
      const read = () => readIn(importer, key);
      const files = () => [owner, importer].map(({ process }) => openFiles(process.pid).length);
      const settled = () =>
        eventually(async () =>
          expect(await owner.run((s) => s.context.stats().importers)).to.equal(0),
        );
      await read();
      await settled();
      const before = files();
      expectPattern(await retryWithMoreFds(importer, codesFor(kind), read), name);
      await settled();
      expectPattern(await retryWithMoreFds(owner, ['LIMIT'], read), name);
      await eventually(() => files().forEach((now, i) => expect(now).to.be.at.most(before[i])));
    }
    await expectHoldsNothing(importer);
  });

  it('detect is LIMIT', async () => {
    const peer = new Peer({ env: withoutGpu });
    await shareIn(peer, 'mine');
    const detect = () => peer.run(({ context }) => context.detect(8n).type);
    expect(await retryWithMoreFds(peer, ['LIMIT'], detect)).to.equal('unknown');
  });

  it("a process's first use of the GPU fails cleanly", async function () {
    needsStandIn(this);
    const peer = new Peer();
    await peer.run(({ context }) => context.devices.length);
    await retryWithMoreFds(peer, codesFor(sharedKinds.vmm), () => allocateIn(peer, 4096));
    expectBytes(await readIn(peer, await shareIn(peer, 'next')), pattern(4096, 'next'));
  });
});
