import { getEventListeners } from 'node:events';
import { readFileSync } from 'node:fs';
import { release } from 'node:os';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { unlessStuck } from '../cuda/support/stuck.js';
import { listeningPeer, needsUcx, remoteContext, shareZeros } from '../network/support/ucx.js';
import { shuffled } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import { eventually, expectRejection, isPending } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { readThreads } from '../support/proc.js';
import { activity } from './support/activity.js';
import { range } from './support/sizes.js';

const [host, cuda] = [{ type: 'host' }, { type: 'cuda' }];

/** Without futex_waitv, as before Linux 5.16, one thread polls the counters. */
const hasFutexWaitv = release().localeCompare('5.16', 'en', { numeric: true }) >= 0;

const watchThreads = (pid) => activity(pid).filter(({ name }) => name === 'memlane-watch');

/** Has a peer wait on each of `count` counters, and returns this process's view of them. */
async function waitInPeer(count) {
  const [peer, memory] = [new Peer(), testContext().allocate(8 * count, host)];
  const start = async (scope, key, count) => {
    const opened = (scope.memory = await scope.memlane.createContext({ spinTime: 0 }).open(key));
    scope.waits = Array.from({ length: count }, (_, i) => opened.counter(8 * i).wait(1n));
    for (const wait of scope.waits) wait.catch(() => {});
    await new Promise(setImmediate);
  };
  await peer.run(start, memory.share(), count);
  return { peer, memory };
}

describe('many pending waits', () => {
  it('each have a thread asleep on their futex word, if the kernel allows', async () => {
    const { peer } = await waitInPeer(1000);
    if (!hasFutexWaitv) return void expect(watchThreads(peer.process.pid)).to.have.length(1);
    await eventually(() => {
      // Each line is the number of a system call in progress, and its arguments.
      const calls = readThreads(peer.process.pid, (path) =>
        readFileSync(`${path}/syscall`, 'utf8'),
      );
      const futexWaitv = calls.map((call) => call.split(' ')).filter(([call]) => call === '449');
      const counters = futexWaitv.reduce((sum, [, , words]) => sum + Number(words) - 1, 0);
      expect(counters).to.equal(1000);
    });
  });

  it('wake only one thread while nothing is added', async () => {
    const { pid } = (await waitInPeer(1000)).peer.process;
    await eventually(async () => {
      const before = watchThreads(pid);
      await sleep(150);
      const woken = watchThreads(pid).filter(({ switches }, i) => switches !== before[i].switches);
      expect(woken).to.have.length(1);
    });
  });

  it('use at most 64 threads, and all end by an add or a plain store', async () => {
    const count = 9000;
    const { peer, memory } = await waitInPeer(count);
    await eventually(() =>
      expect(watchThreads(peer.process.pid)).to.have.length(hasFutexWaitv ? 64 : 1),
    );
    const words = new BigUint64Array(memory.arrayBuffer);
    for (const i of shuffled(count)) {
      if (i % 2) await memory.counter(8 * i).add(BigInt(i + 1));
      else words[i] = BigInt(i + 1);
    }
    const values = await peer.run(({ waits }) => Promise.all(waits));
    expect(values).to.deep.equal(range(count).map((i) => BigInt(i + 1)));
  });

  it('share one listener on a signal, with opens too', async () => {
    const context = testContext();
    const memory = context.allocate(8, host);
    const [controller, key] = [new AbortController(), memory.share()];
    const { signal } = controller;
    const waits = range(100).map((i) => memory.counter(0).wait(BigInt(i + 1), { signal }));
    const opens = range(20).map(() => context.open(key, { signal }));
    expect(getEventListeners(signal, 'abort')).to.have.length(1);
    await memory.counter(0).add(50n);
    await Promise.all([...opens, ...waits.slice(0, 50)]);
    controller.abort(new Error('enough'));
    const reasons = await Promise.all(waits.slice(50).map((wait) => wait.catch((error) => error)));
    expect(new Set(reasons)).to.deep.equal(new Set([signal.reason]));
    expect(getEventListeners(signal, 'abort')).to.deep.equal([]);
  });

  it('are not all read again for a new wait on GPU memory', async () => {
    const { addon } = await import('../../packages/transport/dist/testing.js');
    const count = 8192;
    const memory = testContext({ spinTime: 0 }).allocate(8 * (count + 1), cuda);
    for (const i of range(count))
      memory
        .counter(8 * i)
        .wait(1n)
        .catch(() => {});
    await memory.counter(0).read();
    await nextTurn();
    const { counterLoad } = addon;
    let loads = 0;
    addon.counterLoad = (address) => (loads++, counterLoad(address));
    try {
      await memory.counter(8 * count).wait(0n);
    } finally {
      addon.counterLoad = counterLoad;
    }
    expect(loads).to.be.within(1, count / 4);
  });

  /** Waits for several values on each of many counters, aborts some, and adds in two steps. */
  async function expectEachToEndInTurn(context, memory, count) {
    const controller = new AbortController();
    const waits = Array.from(shuffled(4 * count), (n) => {
      const [index, goal] = [n >> 2, BigInt((n & 3) + 1)];
      const options = goal === 2n ? { signal: controller.signal } : {};
      const ended = memory.counter(8 * index).wait(goal, options);
      return { index, goal, ended: ended.catch((error) => error) };
    });
    const withGoal = (goal) => waits.filter((wait) => wait.goal === goal);
    const outcomes = (goal) => Promise.all(withGoal(goal).map(({ ended }) => ended));
    await memory.counter(0).read();
    controller.abort('enough');
    expect(await outcomes(2n)).to.deep.equal(Array(count).fill('enough'));

    await Promise.all(range(count).map((i) => memory.counter(8 * i).add(3n)));
    for (const goal of [1n, 3n]) expect(await outcomes(goal)).to.deep.equal(Array(count).fill(3n));
    expect(await isPending(Promise.race(withGoal(4n).map(({ ended }) => ended)))).to.equal(true);
    await context.copy(
      BigUint64Array.from(range(count), (i) => BigInt(i + 4)),
      memory,
    );
    expect(await outcomes(4n)).to.deep.equal(withGoal(4n).map(({ index }) => BigInt(index + 4)));
  }

  for (const kind of [host, cuda]) {
    it(`end one by one in ${kind.type} memory`, () => {
      const context = testContext();
      return expectEachToEndInTurn(context, context.allocate(8 * 1100, kind), 1100);
    });
  }

  describe('across a network', () => {
    needsUcx();

    for (const kind of [host, cuda]) {
      it(`end one by one in ${kind.type} memory`, async () => {
        const context = remoteContext();
        const memory = await context.open(await shareZeros(await listeningPeer(), 8 * 300, kind));
        await expectEachToEndInTurn(context, memory, 300);
      });
    }

    it('are told apart when their GPU counters span more than one load', async () => {
      const context = remoteContext();
      const memory = await context.open(await shareZeros(await listeningPeer(), 1 << 20, cuda));
      const offsets = [...range(64).map((i) => 10_000 * i), 800_000, (1 << 20) - 8];
      const waits = Promise.all(offsets.map((offset) => memory.counter(offset).wait(1n)));
      const amounts = offsets.map((offset) => BigInt(offset + 1));
      await Promise.all(offsets.map((offset, i) => memory.counter(offset).add(amounts[i])));
      expect(await waits).to.deep.equal(amounts);
    });
  });
});

describe('a GPU that has stalled', () => {
  /** Pauses the peer's GPU, and returns once a poll of a counter there has had time to begin. */
  const stall = (peer) =>
    peer.run(async ({ load }) => {
      (await load('stand-ins/cuda/control.js')).pause();
      await new Promise((resolve) => setTimeout(resolve, 150));
    });
  const resume = (peer) =>
    peer.run(async ({ load }) => (await load('stand-ins/cuda/control.js')).resume());

  const waitOnHost = (peer) =>
    peer.run(({ context }) => {
      const counter = context.allocate(8, { type: 'host' }).counter(0);
      setTimeout(() => counter.add(7n), 30);
      return counter.wait(1n);
    });

  async function peerWaitingOnGpu(options) {
    const peer = new Peer();
    await peer.run(async (scope, options) => {
      const counter = scope.context.allocate(8, { type: 'cuda' }).counter(0);
      const { signal } = (scope.controller = new AbortController());
      scope.waiting = counter.wait(1n, { signal, ...options });
      scope.waiting.catch(() => {});
      await new Promise((resolve) => setTimeout(resolve, 50));
    }, options);
    await stall(peer);
    return peer;
  }

  it('delays no wait on a host counter, nor the abort of a wait on its own', async function () {
    needsStandIn(this);
    const peer = await peerWaitingOnGpu({});
    expect(await unlessStuck(waitOnHost(peer))).to.equal(7n);
    const aborted = peer.run(({ controller, waiting }) => {
      controller.abort('enough');
      return waiting.catch((reason) => reason);
    });
    expect(await unlessStuck(aborted)).to.equal('enough');
    await resume(peer);
  });

  it('does not keep a wait from timing out', async function () {
    needsStandIn(this);
    const peer = await peerWaitingOnGpu({ timeout: 500 });
    const waiting = unlessStuck(peer.run(({ waiting }) => waiting));
    await expectRejection(waiting, 'TIMED_OUT', 'could not be read');
    await resume(peer);
  });

  describe('under an add from another machine', () => {
    needsUcx();

    it("delays none of its owner's other waits", async function () {
      needsStandIn(this);
      const owner = await listeningPeer();
      const remote = await remoteContext().open(await shareZeros(owner, 8, cuda));
      const waiting = remote.counter(0).wait(1n);
      waiting.catch(() => {});
      await remote.counter(0).read();
      await stall(owner);
      const added = remote.counter(0).add(5n);
      added.catch(() => {});
      expect(await unlessStuck(waitOnHost(owner))).to.equal(7n);
      await resume(owner);
      await added;
      expect(await waiting).to.equal(5n);
    });
  });
});
