// Keys to a range over several VMM allocations, between both languages.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { expect } from 'chai';
import { parseKey } from '../../packages/protocol/dist/testing.js';
import {
  encodeNextBatch,
  encodeOpen,
  socketAddress,
} from '../../packages/transport/dist/testing.js';
import { checkout } from '../compatibility/support/versions.js';
import { granule, read, readWrite } from '../cuda/support/foreign.js';
import { hostHolds } from '../guarantees/support/holds.js';
import { afterTest } from '../support/cleanup.js';
import { needsStandIn, onStandIn } from '../support/driver.js';
import { eventually, expectRejection } from '../support/expectations.js';
import { NodeChunkEnd, PythonChunkEnd } from './support/chunk-ends.js';

const fabric = 8;
const sampleBytes = 64;
const sum = (sizes) => sizes.reduce((total, size) => total + size, 0);

// The shared bytes start in the second chunk and end in the last but one, so they take two batches.
const sizes = [1, 2, 1, 3, 1, 1, 2, 1, 1, 1, 1, 1].map((granules) => granules * granule);
const offset = granule + 4099;
const byteLength = sum(sizes) - granule - offset - 1001;

/** Offsets in the shared bytes: both ends, and across each boundary between granules. */
const samples = [0, byteLength - sampleBytes];
for (let at = 2 * granule - offset; at < byteLength; at += granule) samples.push(at - 29);

/** The lowest fd limit that leaves a process this many free fds. */
function limitLeaving(pid, free) {
  const open = new Set(readdirSync(`/proc/${pid}/fd`).map(Number));
  let limit = 0;
  while (free > 0) free -= Number(!open.has(limit++));
  return limit;
}

async function withFreeFds({ pid }, free, action) {
  const prlimit = (option) => execFileSync('prlimit', [`--pid=${pid}`, ...option.split(' ')]);
  const before = String(prlimit('--nofile --output=SOFT --noheadings')).trim();
  prlimit(`--nofile=${limitLeaving(pid, free)}:`);
  try {
    await action();
  } finally {
    prlimit(`--nofile=${before}:`);
  }
}

describe('a range over several VMM allocations', () => {
  const env = { STAND_IN_FABRIC: '1', MEMLANE_LOG_LEVEL: 'error' };
  const ends = [new NodeChunkEnd(checkout, env), new PythonChunkEnd(checkout, env)];
  const [node, python] = ends;
  const otherThan = (end) => (end === node ? python : node);
  /** For each end: where the shared bytes start in its ranges, and what it holds with no key. */
  const [starts, fabricStarts, privateStarts, baselines] = [1, 2, 3, 4].map(() => new Map());

  const share = (owner, access) => owner.shareRange(starts.get(owner), byteLength, access);

  async function holds(end) {
    const { vmmHandles, mappings, reservations, descriptors } = await end.liveCounts();
    return { vmmHandles, mappings, reservations, descriptors, doorbells: hostHolds(end.pid) };
  }

  async function releaseAndExpectNoLeak() {
    await Promise.all(ends.flatMap((end) => [end.release(), end.unshare()]));
    for (const [end, baseline] of baselines)
      await eventually(async () => expect(await holds(end), end.name).to.deep.equal(baseline));
  }

  /** Writes random samples at one address, and expects them at the other. */
  async function expectSameMemory([writer, from], [reader, to], offsets = samples) {
    const bytes = offsets.map(() => randomBytes(sampleBytes));
    const at = (start) => offsets.map((each) => start + each);
    await writer.poke(at(from), bytes);
    expect(await reader.peek(at(to), sampleBytes)).to.deep.equal(bytes);
  }

  async function expectOpens(owner, importer, key, start = starts.get(owner), offsets = samples) {
    const opened = await importer.open(key);
    await expectSameMemory([owner, start], [importer, await importer.openedAddress()], offsets);
    return opened;
  }

  async function prepare(end) {
    starts.set(end, (await end.mapChunks(sizes)) + offset);
    privateStarts.set(end, await end.mapChunks([granule, granule], 0));
    if (!onStandIn) return;
    fabricStarts.set(end, (await end.mapChunks(sizes, fabric)) + offset);
    baselines.set(end, await holds(end));
  }

  before(() => Promise.all(ends.map(prepare)));
  afterEach(releaseAndExpectNoLeak);
  after(() => Promise.all(ends.map((end) => end.kill())));

  for (const owner of ends) {
    for (const importer of ends) {
      const place = importer === owner ? 'its own process' : importer.name;

      it(`of ${owner.name} opens in ${place}, which keeps it after the owner's release`, async () => {
        const opened = await expectOpens(owner, importer, await share(owner));
        expect(opened).to.include({ byteLength, access: 'read-write' });
        const address = await importer.openedAddress();
        expect(await importer.accessAt(address + byteLength - 1, 0)).to.equal(readWrite);
        await owner.unshare();
        await eventually(async () => expect(await importer.ownerIsGone()).to.equal(true));
        await expectSameMemory([importer, address], [owner, starts.get(owner)]);
      });
    }

    const importer = otherThan(owner);

    describe(`from ${owner.name} to ${importer.name}`, () => {
      it('is mapped read-only from a read key', async () => {
        await expectOpens(owner, importer, await share(owner, 'read'));
        const address = await importer.openedAddress();
        for (const at of [0, byteLength - 1])
          expect(await importer.accessAt(address + at, 0)).to.equal(read);
      });

      it('is an ordinary key where the bytes lie in one allocation', async () => {
        const key = await owner.shareRange(starts.get(owner), 5000);
        await expectOpens(owner, importer, key, starts.get(owner), [0, 5000 - sampleBytes]);
      });

      it('travels as fabric handles where it has no fds', async function () {
        needsStandIn(this);
        const start = fabricStarts.get(owner);
        await expectOpens(owner, importer, await owner.shareRange(start, byteLength), start);
        await releaseAndExpectNoLeak();
        await expectOpens(owner, importer, await owner.shareRange(start, 5000), start, [0]);
      });

      it('is refused with the cure if it has no handle type, and past its end', async () => {
        const start = privateStarts.get(owner);
        const cure = 'TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC=1';
        await expectRejection(owner.shareRange(start, granule + 1), 'UNSUPPORTED', cure);
        await expectRejection(owner.shareRange(starts.get(owner), sum(sizes)), 'OUT_OF_RANGE');
      });

      it('needs only a batch of free fds in the owner, and is LIMIT with fewer', async function () {
        needsStandIn(this);
        await expectOpens(owner, importer, await share(owner));
        await releaseAndExpectNoLeak();
        // A batch has 8, and the connection takes one more.
        for (const end of [owner, importer]) {
          const key = await share(owner);
          await withFreeFds(end, 8, () =>
            expectRejection(importer.open(key), 'LIMIT', 'ulimit -n'),
          );
          await releaseAndExpectNoLeak();
        }
        const key = await share(owner);
        await withFreeFds(owner, 9, () => importer.open(key));
      });

      it('is served to others while one importer stalls, floods or dies', async () => {
        const key = await share(owner);
        const { service, socketDir, secret } = parseKey(key);
        const stall = `
          import socket
          stalled = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(3)]
          for connection, requests in zip(stalled, (1, 100, 1)):
              connection.connect(address)
              connection.send(request)
              connection.recv(16384)
              for _ in range(requests):
                  connection.send(next_batch)
          stalled.pop().close()`;
        await python.run(stall, {
          address: socketAddress(service, socketDir),
          request: encodeOpen(secret),
          next_batch: encodeNextBatch(),
        });
        await expectOpens(owner, importer, key);
        await python.run('for connection in stalled: connection.close()');
      });

      for (const [role, failing] of Object.entries({ owner, importer })) {
        it(`leaves nothing when a driver call fails in the ${role}`, async function () {
          needsStandIn(this);
          let nth = 0;
          for (let fired = true; fired;) {
            await failing.control('standInFailCall', ++nth, null, 999, 0);
            await owner
              .shareRange(starts.get(owner), 2 * granule)
              .then((key) => importer.open(key))
              .catch((error) => {
                expect(error, error.stack).to.include({ code: 'DRIVER' });
                expect(error.message).to.include('CUDA_ERROR_UNKNOWN');
              });
            fired = await failing.control('standInFaultFired');
            await failing.control('standInClearFault');
            await releaseAndExpectNoLeak();
          }
          expect(nth).to.be.above(10);
        });
      }
    });
  }

  for (const importer of ends) {
    it(`does not open in ${importer.name} if its owner stalls, releases or dies between batches`, async () => {
      const owner = new PythonChunkEnd(checkout);
      afterTest(() => owner.kill());
      const start = (await owner.mapChunks(sizes)) + offset;
      const shareWith = async (action) => {
        const key = await owner.shareRange(start, byteLength);
        await owner.run(`
          import os, threading
          batches, resumed = wrapped._offer.grant.batches, threading.Event()
          batches[1] = lambda cleanup, export=batches[1], resumed=resumed: (${action}, export(cleanup))[1]`);
        return key;
      };
      const stalled = await shareWith('resumed.wait()');
      await expectRejection(importer.openWithin(stalled, 100), 'TIMED_OUT');
      await owner.run('resumed.set()');
      for (const action of ['wrapped.release()', 'os._exit(0)'])
        await expectRejection(importer.open(await shareWith(action)), 'STALE_KEY');
    });
  }

  it('opens under asyncio', async () => {
    const open = 'import asyncio; memory = asyncio.run(memlane.open_async(key))';
    await python.run(open, { key: await share(node) });
    await expectSameMemory([node, starts.get(node)], [python, await python.openedAddress()]);
  });

  it('leaves nothing after KeyboardInterrupt', async function () {
    needsStandIn(this);
    const interrupt = `
      import gc
      from interrupts import interrupt_everywhere
      points = interrupt_everywhere(lambda: memlane.open(key).release())
      gc.collect()
      points`;
    const key = await node.shareRange(starts.get(node), 2 * granule);
    expect(await python.run(interrupt, { key })).to.be.above(100);
  });

  it('opens for a peer GPU', async function () {
    needsStandIn(this);
    const openInNode = async (scope, key) => {
      scope.memory = await scope.context.open(key, { device: scope.context.devices[1] });
    };
    await node.run(openInNode, await share(python));
    await python.run('memory = memlane.open(key, device=1)', { key: await share(node) });
    for (const end of ends) {
      const address = await end.openedAddress();
      for (const at of [0, byteLength - 1])
        expect(await end.accessAt(address + at, 1)).to.equal(readWrite);
    }
  });
});
