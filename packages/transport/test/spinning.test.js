import { mock } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from 'chai';
import { pause, resume } from '../../../tests/stand-ins/cuda/control.js';
import { afterTest, testContext } from '../../../tests/support/cleanup.js';
import { needsStandIn } from '../../../tests/support/driver.js';
import { eventually } from '../../../tests/support/expectations.js';
import { addon, maySpin, SpinBudget, startPolling } from '../dist/testing.js';

describe('SpinBudget', () => {
  /**
   * Simulates a loop that always waits, and loses the CPU for `lost` ms after each `period` ms.
   * Returns the share of the time from `start` to `end` in which it spun.
   */
  function shareSpun(budget, { lost, period }, start, end) {
    let spun = 0;
    for (let now = start; now < end; now += period + lost) {
      if (!budget.allows(now)) continue;
      budget.recordTurn(lost, now + period + lost);
      spun += period + lost;
    }
    return spun / (end - start);
  }

  const idle = {
    'turns that only poll': { lost: 0.015, period: 0 },
    'frequent short collections': { lost: 0.3, period: 10 },
    'a long pause now and then': { lost: 200, period: 50 },
  };
  for (const [name, load] of Object.entries(idle)) {
    it(`always allows spinning with ${name}`, () => {
      expect(shareSpun(new SpinBudget(), load, 0, 5000)).to.be.at.least(0.999);
    });
  }

  const contended = {
    'requests that share the CPU': { lost: 0.2, period: 0.1 },
    "another process's time slices": { lost: 3, period: 0.01 },
  };
  for (const [name, load] of Object.entries(contended)) {
    it(`only probes with ${name}, and recovers within 80 ms`, () => {
      const budget = new SpinBudget();
      expect(shareSpun(budget, load, 0, 5000)).to.be.within(0.01, 0.1);
      expect(shareSpun(budget, idle['turns that only poll'], 5085, 6000)).to.be.at.least(0.999);
    });
  }
});

describe('on a busy event loop', () => {
  const spinTime = 600_000;
  const isSpinning = () => maySpin(performance.now(), Infinity);
  let isBusy;

  /** Blocks each turn for 2 ms, beside a poll that never finds anything. */
  beforeEach(async () => {
    isBusy = true;
    afterTest(() => (isBusy = false));
    afterTest(() => mock.restoreAll());
    startPolling(() => isBusy);
    const block = () => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
      if (isBusy) setImmediate(block);
    };
    block();
    while (isSpinning()) await nextTurn();
  });

  async function callOf(name) {
    const spy = mock.method(addon, name).mock;
    await eventually(() => expect(spy.callCount(), name).to.be.above(0));
  }

  it('spinning resumes once the load has gone', async () => {
    isBusy = false;
    await eventually(() => expect(isSpinning()).to.equal(true));
  });

  for (const [type, watch] of [
    ['host', 'watchCounter'],
    ['cuda', 'cudaWatchCounters'],
  ]) {
    it(`a wait on a ${type} counter goes to a thread before spinTime has passed`, async () => {
      const counter = testContext({ spinTime }).allocate(8, { type }).counter(0);
      const waiting = counter.wait(3n);
      await callOf(watch);
      await counter.add(3n);
      expect(await waiting).to.equal(3n);
    });
  }

  it('so does a copy, which still detects a contended GPU', async function () {
    needsStandIn(this);
    const context = testContext({ spinTime });
    const memory = context.allocate(64, { type: 'cuda' });
    pause();
    afterTest(resume);
    const copying = context.copy(memory.region(0, 32), memory.region(32));
    await callOf('cudaWatchEvent');
    resume();
    await copying;
    expect(memory.resource.gpu.contention.shouldBounce()).to.equal(true);
  });
});
