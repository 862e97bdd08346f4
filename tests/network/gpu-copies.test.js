// The copies that a GPU does for a link, while the link's thread carries other messages.
import { expect } from 'chai';
import { callCount, clearFault, failCall, pause, resume } from '../stand-ins/cuda/control.js';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { afterTest, testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import { eventually, expectBytes, expectRejection, isPending } from '../support/expectations.js';
import { loopback, needsUcx, remoteContext } from './support/ucx.js';

const { host, vmm } = sharedKinds;

/** Stops the GPU, starts the transfers, and returns once the first of their copies is queued. */
async function onStoppedGpu(start) {
  const memcpys = callCount('cuMemcpyAsync');
  pause();
  afterTest(resume);
  const transfers = start();
  await eventually(() => expect(callCount('cuMemcpyAsync')).to.be.above(memcpys));
  return transfers;
}

describe("a link's GPU copies", () => {
  needsUcx();

  async function setUp(byteLength) {
    const [owner, context] = [testContext({ listen: loopback }), remoteContext()];
    const theirs = owner.allocate(byteLength, vmm);
    const key = theirs.share();
    return { owner, context, theirs, key, remote: await context.open(key) };
  }

  it("hold up no other key's transfer", async function () {
    needsStandIn(this);
    const { owner, context, theirs, remote } = await setUp(1 << 20);
    const other = await context.open(owner.allocate(4096, host).share());
    const [large] = await onStoppedGpu(() => [context.copy(pattern(1 << 20), remote)]);
    await context.copy(pattern(4096, 'small'), other);
    expectBytes(await readBytes(context, other), pattern(4096, 'small'));
    expect(await isPending(large)).to.equal(true);
    resume();
    await large;
    expectBytes(await readBytes(owner, theirs), pattern(1 << 20));
  });

  it('keep their memory until they end, though it is released meanwhile', async function () {
    needsStandIn(this);
    const { context, theirs, key, remote } = await setUp(128 << 10);
    const [copy] = await onStoppedGpu(() => [context.copy(pattern(128 << 10), remote)]);
    const unheld = theirs.revoke(key);
    theirs.release();
    await eventually(() => expect(remote.ownerGone.aborted).to.equal(true));
    expect(await isPending(unheld)).to.equal(true);
    resume();
    await Promise.all([unheld, Promise.allSettled([copy])]);
  });

  it('deliver every byte when more links are busy than there are pinned buffers for', async function () {
    const size = 12 << 20;
    const owner = testContext({ listen: loopback });
    const links = [];
    for (const seed of ['a', 'b', 'c', 'd']) {
      const [context, theirs] = [remoteContext(), owner.allocate(size, vmm)];
      const remote = await context.open(theirs.share());
      links.push({ context, remote, sent: pattern(size, seed) });
    }
    await Promise.all(links.map(({ context, remote, sent }) => context.copy(sent, remote)));
    const read = await Promise.all(links.map(({ context, remote }) => readBytes(context, remote)));
    links.forEach(({ sent }, i) => expectBytes(read[i], sent));
  });

  for (const name of ['cuEventCreate', 'cuMemcpyAsync', 'cuEventRecord', 'cuEventQuery']) {
    it(`fail their transfer alone when ${name} fails`, async function () {
      needsStandIn(this);
      const { context, remote } = await setUp(1 << 20);
      failCall({ name });
      afterTest(clearFault);
      await expectRejection(context.copy(pattern(1 << 20), remote), 'DRIVER', name);
      await context.copy(pattern(1 << 20, 'again'), remote);
      expectBytes(await readBytes(context, remote), pattern(1 << 20, 'again'));
    });
  }
});
