import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { hostHolds } from './guarantees/support/holds.js';
import { pattern, sharedKinds } from './support/bytes.js';
import { gpuFreeBytes } from './support/driver.js';
import { eventually, expectBytes } from './support/expectations.js';
import { Peer } from './support/peer.js';

const GiB = 2 ** 30;
const blockBytes = 1 << 20;

/** An owner of 1 GiB, and an importer that holds it by a remote list alone. */
async function holdByListAlone(kind, beforeAllocating) {
  const [owner, importer] = [new Peer(), new Peer()];
  // What a process needs for itself is taken first, so that it is not mistaken for the pool.
  const warmUp = async (scope, options, byteLength) => {
    scope.mine = scope.context.allocate(byteLength, options);
    await scope.context.copy(scope.pattern(byteLength), scope.mine);
  };
  await Promise.all([owner, importer].map((peer) => peer.run(warmUp, kind, blockBytes)));
  beforeAllocating(owner, importer);

  const key = await owner.run(
    async (scope, options, byteLength) => {
      scope.pool = scope.context.allocate(byteLength, options);
      const last = scope.pool.region(byteLength - scope.mine.byteLength);
      await scope.context.copy(scope.pattern(last.byteLength, 'owner'), last);
      return scope.pool.share();
    },
    kind,
    GiB,
  );

  await importer.run(async (scope, key) => {
    const pool = await scope.context.open(key);
    scope.list = scope.context.createRemoteMemList(pool.blocks(scope.mine.byteLength));
    pool.release();
    await pool.released;
  }, key);

  await owner.run(({ pool }) => {
    pool.release();
    return pool.released;
  });
  return { owner, importer };
}

async function expectListStillWorks(importer) {
  const last = await importer.run(async ({ context, mine, list, readBytes }) => {
    const remoteIndices = Uint32Array.of(list.length - 1);
    await context.get(context.createLocalMemList([mine]), list, { remoteIndices });
    return readBytes(context, mine);
  });
  expectBytes(last, pattern(blockBytes, 'owner'));
}

function releaseList({ list }) {
  list.release();
  return list.released;
}

const expectRunning = async (peer) =>
  expect(await peer.run(() => process.pid)).to.equal(peer.process.pid);

describe('memory that only a remote list holds', () => {
  for (const method of ['vmm', 'legacy']) {
    it(`stays taken until the list is released, and is then free: ${method}`, async () => {
      // The stand-in and the driver both take a few MiB for their own ends as work goes on.
      const slack = 32 << 20;
      let freeBefore;
      const taken = () => freeBefore - gpuFreeBytes();
      const { owner, importer } = await holdByListAlone(sharedKinds[method], () => {
        freeBefore = gpuFreeBytes();
      });

      await sleep(200);
      expect(taken(), 'bytes taken while the list lives').to.be.closeTo(GiB, slack);
      await expectListStillWorks(importer);

      await importer.run(releaseList);
      await eventually(() => expect(taken(), 'bytes taken afterwards').to.be.closeTo(0, slack));
      await Promise.all([owner, importer].map(expectRunning));
    });
  }

  it('stays mapped until the list is released, and then nowhere: host', async () => {
    let before;
    const { owner, importer } = await holdByListAlone(sharedKinds.host, (...peers) => {
      before = peers.map((peer) => hostHolds(peer.process.pid));
    });
    const more = () => [owner, importer].map((peer, i) => hostHolds(peer.process.pid) - before[i]);

    expect(more()).to.deep.equal([0, 1]);
    await expectListStillWorks(importer);

    await importer.run(releaseList);
    expect(more()).to.deep.equal([0, 0]);
    await Promise.all([owner, importer].map(expectRunning));
  });
});
