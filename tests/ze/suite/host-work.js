import { expect } from 'chai';
import { addon } from '../../../packages/transport/dist/testing.js';
import { addressOf } from '../../stand-ins/cuda/ffi.js';
import { resume } from '../../stand-ins/ze/control.js';
import { pattern, readBytes } from '../../support/bytes.js';
import { afterTest, testContext } from '../../support/cleanup.js';
import { expectBytes, isPending } from '../../support/expectations.js';
import { device, filled, pauseWork } from '../support/index.js';

describe('allocateAsync of Level Zero memory', () => {
  for (const type of ['ze-device', 'ze-host', 'ze-managed']) {
    it(`zeroes "${type}" memory off the main thread`, async () => {
      const context = testContext();
      pauseWork();
      const pending = context.allocateAsync(70_001, { type });
      expect(await isPending(pending)).to.equal(true);
      resume();
      const memory = await pending;
      expect(memory.type).to.equal(type);
      expectBytes(await readBytes(context, memory), Buffer.alloc(70_001));
    });
  }
});

describe("a copy from the arrayBuffer of a 'read' key", () => {
  it('does not give the driver the copy-on-write pages, which it might pin', async () => {
    const [context, byteLength] = [testContext(), (8 << 20) + 100];
    const mine = await filled(context, byteLength + 3, { type: 'host' });
    const opened = await context.open(mine.share({ access: 'read' }));
    const view = new Uint8Array(opened.arrayBuffer, 3);
    const start = addressOf(view);
    const target = context.allocate(byteLength + 8, device).region(8);

    const sources = [];
    const { zeCopyAsync } = addon;
    addon.zeCopyAsync = (queue, triples) => (sources.push(triples[0]), zeCopyAsync(queue, triples));
    afterTest(() => (addon.zeCopyAsync = zeCopyAsync));
    const copy = context.copy(view, target);
    opened.release();
    await copy;
    const isInView = (address) => address >= start && address < start + BigInt(byteLength);
    expect(sources.map(isInView)).to.deep.equal([false, false]);
    expectBytes(await readBytes(context, target), pattern(byteLength + 3).subarray(3));
  });
});
