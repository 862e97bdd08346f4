import { expect } from 'chai';
import { addon } from '../../transport/dist/testing.js';
import { afterTest } from '../../../tests/support/cleanup.js';
import { expectThrow, testContext } from './support/index.js';

describe("waitSync's timeout", () => {
  /** Makes each slice of a blocking wait on a host counter last for `milliseconds`. */
  function slicesOf(milliseconds) {
    const { counterWait } = addon;
    const slices = [];
    afterTest(() => (addon.counterWait = counterWait));
    addon.counterWait = (address, atLeast, timeout, ...rest) => {
      slices.push(timeout);
      return counterWait(address, atLeast, milliseconds, ...rest);
    };
    return slices;
  }
  const newCounter = () => testContext().allocate(8, { type: 'host' }).counter(0);

  it('counts the time by which a slice overran', () => {
    const slices = slicesOf(200);
    expectThrow(() => newCounter().waitSync(1n, { timeout: 200 }), 'TIMED_OUT');
    expect(slices).to.have.length(1);
  });

  it('is not early when slices end early', () => {
    const counter = newCounter();
    slicesOf(1);
    const started = performance.now();
    expectThrow(() => counter.waitSync(1n, { timeout: 100 }), 'TIMED_OUT');
    expect(performance.now() - started).to.be.at.least(100);
  });
});
