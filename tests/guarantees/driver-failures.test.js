// A release that fails here has still been performed. failed-releases.test.js has those that leak.
import { createContext } from '@memlane/protocol';
import { setLogLevel } from '@memlane/topology';
import { expect } from 'chai';
import { clearFault, failCall, faultFired } from '../stand-ins/cuda/control.js';
import { sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import { eventually } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { driverHolds, hostHolds, openFiles } from './support/holds.js';
import { operations } from './support/operations.js';
import { shareIn } from './support/peers.js';
import { sized } from './support/sizes.js';

const holds = () => ({ ...driverHolds(), host: hostHolds(), files: openFiles().length });

/** Fails an operation's nth call, in a new context. Returns whether it made that many. */
async function failNth(nth, prepare, given) {
  // Without spinning, the number of calls hardly depends on how long the work takes.
  const context = testContext({ spinTime: 0 });
  const { run, check } = await prepare({ context, ...given });

  let successes = 0;
  failCall({ nth });
  try {
    await run();
    successes++;
  } catch (error) {
    expect(error, error.stack).to.include({ name: 'MemlaneError', code: 'DRIVER' });
    expect(error.cause.code).to.equal('CUDA_ERROR_UNKNOWN');
  }
  const fired = faultFired();
  clearFault();

  await check(await run(), successes + 1);
  context.release();
  await context.released;
  return fired;
}

/** Calls `attempt` with 1, 2, 3, … until it returns that no call failed. Nothing may be left held. */
async function forEveryCall(name, attempt) {
  const before = holds();
  let nth = 0;
  try {
    for (let fired = true; fired;) {
      fired = await attempt(++nth);
      await eventually(() => {
        const { files, ...now } = holds();
        expect({ ...now, files: Math.max(files, before.files) }).to.deep.equal(before);
      });
    }
  } catch (error) {
    error.message = `with call ${nth} of ${name} failing: ${error.message}`;
    throw error;
  }
  expect(nth, `the calls of ${name}`).to.be.above(1);
}

const everyOperation = Object.keys(operations);

// Legacy memory has its own calls to allocate, share, open and free. The rest are those of VMM.
const operationsOn = {
  vmm: everyOperation,
  legacy: sized({
    quick: ['allocate', 'share', 'open', 'open in the owner', 'wrap', 'release of a context'],
    full: everyOperation,
  }),
};

describe('a driver call that fails gives a typed error, leaks nothing, and the next works', () => {
  // Failed releases are logged as warnings, which the failed-releases tests check.
  before(() => setLogLevel('error'));
  after(() => setLogLevel(process.env.MEMLANE_LOG_LEVEL || 'warn'));

  for (const [method, names] of Object.entries(operationsOn)) {
    const kind = sharedKinds[method];
    for (const name of names) {
      it(`${name}: ${method}`, async function () {
        needsStandIn(this);
        const needsOwner = name === 'open' || name === 'release of a context';
        const key = needsOwner && (await shareIn(new Peer(), 'theirs', kind));
        await forEveryCall(name, (nth) => failNth(nth, operations[name], { kind, key }));
      });
    }
  }

  it('createContext, which goes on without the GPU and says why', async function () {
    needsStandIn(this);
    testContext();
    await forEveryCall('createContext', async (nth) => {
      failCall({ nth });
      const context = createContext();
      const fired = faultFired();
      clearFault();
      const allocate = () => context.allocate(8, { type: 'cuda' });
      if (fired)
        expect(allocate).to.throw('CUDA_ERROR_UNKNOWN').that.includes({ code: 'NO_DEVICE' });
      else expect(allocate().type).to.equal('cuda');
      context.release();
      await context.released;
      return fired;
    });
  });
});
