// Keys, IPC handles and device lists between the release and the checkout, in both directions.
import { randomBytes, randomInt } from 'node:crypto';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { loopback, needsUcx } from '../network/support/ucx.js';
import { sharedKinds } from '../support/bytes.js';
import { afterTest } from '../support/cleanup.js';
import { eventually, expectBytes, expectRejection, isPending } from '../support/expectations.js';
import { readFds } from '../support/proc.js';
import { forEachLoader, usualHandles } from '../ze/support/loaders.js';
import { manifestOf } from './support/build-release.js';
import { NodeEnd } from './support/node-end.js';
import { PythonEnd } from './support/python-end.js';
import {
  checkout,
  describeWithRelease,
  packageFolder,
  pythonFolder,
  release,
} from './support/versions.js';

const byteLength = 70_001;
const counterOffset = 4104;

/** Returns processes of each class and version, which last for the enclosing `describe`. */
function lastingEnds(classes, env) {
  const ends = classes.flatMap((End) => [new End(release, env), new End(checkout, env)]);
  after(() => Promise.all(ends.map((end) => end.kill())));
  return ends;
}

/** Declares tests for each owner and importer of different versions. */
function forEachDirection(ends, declare) {
  for (const owner of ends) {
    for (const importer of ends.filter(({ version }) => version !== owner.version)) {
      describe(`from ${owner.name} to ${importer.name}`, () => {
        beforeEach(() => afterTest(() => Promise.all([importer.release(), owner.release()])));
        declare(owner, importer);
      });
    }
  }
}

/** Random bytes, but for a counter that is 0. */
const withCounter = () => randomBytes(byteLength).fill(0, counterOffset, counterOffset + 8);

/** `transport` is the domain with which Node must open the key. */
function testKeys(owner, importer, label, kind, transport) {
  it(`${label}: carries bytes both ways, and tells of the owner's release`, async () => {
    const [first, second, third] = [1, 2, 3].map(() => randomBytes(byteLength));
    const key = await owner.share(kind, first);
    expect(await importer.open(key)).to.deep.equal({
      ...{ type: kind.type, byteLength, access: 'read-write' },
      ...(importer instanceof NodeEnd && { transport }),
    });
    expectBytes(await importer.read(), first);
    await importer.write(second);
    expectBytes(await owner.read(), second);
    await owner.write(third);
    expectBytes(await importer.read(), third);

    expect(await importer.ownerIsGone()).to.equal(false);
    await owner.release();
    await eventually(async () => expect(await importer.ownerIsGone()).to.equal(true));
    if (transport !== 'ucx') expectBytes(await importer.read(), third);
    await expectRejection(importer.open(key), 'STALE_KEY');
  });

  it(`${label}: keeps a key read-only, and revokes it once its importer has left`, async () => {
    const bytes = randomBytes(byteLength);
    const key = await owner.share(kind, bytes, 'read');
    expect(await importer.open(key)).to.include({ access: 'read' });
    await expectRejection(importer.write(randomBytes(byteLength)), 'ACCESS_DENIED');
    await expectRejection(importer.add(counterOffset, 1), 'ACCESS_DENIED');
    expectBytes(await owner.read(), bytes);

    const revoked = owner.revoke();
    expect(await isPending(revoked, 10)).to.equal(true);
    expectBytes(await importer.read(), bytes);
    await importer.release();
    await revoked;
    await expectRejection(importer.open(key), 'STALE_KEY');
  });

  it(`${label}: ends each side's wait on a counter when the other adds`, async () => {
    await importer.open(await owner.share(kind, withCounter()));
    let total = 0;
    for (const [waiter, adder] of bothOrders(owner, importer)) {
      const amount = randomInt(2 ** 40) + 1;
      const waiting = waiter.wait(counterOffset, (total += amount));
      expect(await isPending(waiting, 10)).to.equal(true);
      await adder.add(counterOffset, amount);
      expect(await waiting).to.equal(total);
    }
  });

  // A waiter polls too, so the test above would pass if the versions disagreed on the doorbell.
  if (kind.type === 'host') return;
  it(`${label}: rings the owner's doorbell on each side's add`, async () => {
    await importer.open(await owner.share(kind, withCounter()));
    for (const adder of [importer, owner]) {
      const before = readDoorbells(owner.pid);
      await adder.add(counterOffset, 5);
      await eventually(() => {
        const rings = [...readDoorbells(owner.pid)].map(([inode, n]) => n - before.get(inode));
        expect(rings.filter(Boolean), `rings by ${adder.name}`).to.deep.equal([1]);
      });
    }
  });
}

const bothOrders = (a, b) => [
  [a, b],
  [b, a],
];

/** The first 8 bytes of each one-page memfd that a child has open, by inode. */
function readDoorbells(pid) {
  const entries = readFds(pid, (path) => {
    const { size, ino } = fs.statSync(path);
    if (size !== 4096 || !fs.readlinkSync(path).startsWith('/memfd:memlane')) return [];
    return [[ino, Number(fs.readFileSync(path).readBigUInt64LE())]];
  });
  return new Map(entries);
}

function testIpcHandles(owner, importer, label, kind, domainName) {
  it(`${label}: opens an IPC handle of an interior pointer, until it is put`, async () => {
    const [first, second, offset] = [randomBytes(byteLength), randomBytes(1000), 4097];
    const select = (scope, name) => {
      scope.domain = scope.context.domains.find((domain) => domain.name === name);
    };
    await Promise.all([owner, importer].map((end) => end.run(select, domainName)));
    await owner.share(kind, first);
    const get = ({ domain, memory }, at) => domain.getMemHandle(memory.address + BigInt(at));
    const handle = await owner.run(get, offset);

    const open = async (scope, handle, byteLength) => {
      scope.address = await scope.domain.openMemHandle(handle);
      scope.memory = scope.context.wrap(scope.address, byteLength);
    };
    await importer.run(open, handle, second.length);
    expectBytes(await importer.read(), first.subarray(offset, offset + second.length));
    await importer.write(second);
    first.set(second, offset);
    expectBytes(await owner.read(), first);

    await importer.release();
    await importer.run(({ domain, address }) => domain.closeMemHandle(address));
    await owner.run(({ domain }, handle) => domain.putMemHandle(handle), handle);
    await expectRejection(importer.run(open, handle, second.length), 'STALE_KEY');
  });
}

/** Runs in a Node end. Returns the device list's fields, with addresses relative to each region. */
async function readDeviceList({ context, sharedKinds, readBytes }, offset, byteLength) {
  const memories = Object.values(sharedKinds).map((kind) => context.allocate(1 << 16, kind));
  for (const own of memories.slice(0, 2))
    memories.push(await context.open(own.share({ access: 'read' })));
  const regions = [null, ...memories.map((memory) => memory.region(offset, byteLength))];
  const list = context.createRemoteMemList(regions);
  const wrapped = context.wrap(list.address, 16 + 16 * regions.length);
  const bytes = await readBytes(context, wrapped);
  const elements = regions.map((region, i) => ({
    address: bytes.readBigUInt64LE(16 + 16 * i) - (region?.address ?? 0n),
    taggedLength: bytes.readBigUInt64LE(24 + 16 * i),
  }));
  for (const resource of [wrapped, list, ...memories]) resource.release();
  return { version: bytes.readUInt32LE(0), length: bytes.readUInt32LE(4), elements };
}

describeWithRelease('keys', () => {
  const ends = lastingEnds([NodeEnd, PythonEnd]);
  const [nodeEnds, pythonEnds] = [ends.slice(0, 2), ends.slice(2)];
  const transportOf = ({ type }) => (type === 'host' ? 'shm' : 'cuda_ipc');

  it("has processes that load their own version's code and no other", async () => {
    for (const end of nodeEnds) {
      // The stack of a bad argument passes through protocol and topology.
      const { stack } = await end.run(({ context }) => context.allocate(-1)).catch((e) => e);
      for (const name of ['@memlane/protocol', '@memlane/topology'])
        expect(stack).to.include(`${packageFolder(end.version, name)}/dist/`);
      const isOwnTransport = ({ context, transport }) =>
        context.domains.every((domain) => domain instanceof transport.MemoryDomain);
      expect(await end.run(isOwnTransport)).to.equal(true);

      const maps = fs.readFileSync(`/proc/${end.pid}/maps`, 'utf8');
      const native = packageFolder(end.version, '@memlane/native');
      expect([...new Set(maps.match(/\/.*\/memlane\.node$/gm))]).to.deep.equal([
        fs.realpathSync(join(native, 'build/Release/memlane.node')),
      ]);
    }
    for (const workspace of manifestOf(release.root).workspaces) {
      const folder = fs.realpathSync(join(release.root, workspace));
      expect(packageFolder(release, manifestOf(folder).name)).to.equal(folder);
    }
    for (const end of pythonEnds)
      expect(await end.run('memlane.__path__[0]')).to.equal(`${pythonFolder(end.version)}/memlane`);
  });

  forEachDirection(ends, (owner, importer) => {
    for (const [label, kind] of Object.entries(sharedKinds)) {
      testKeys(owner, importer, label, kind, transportOf(kind));
      if (nodeEnds.includes(owner) && nodeEnds.includes(importer))
        testIpcHandles(owner, importer, label, kind, transportOf(kind));
    }
  });

  for (const importer of ends.filter(({ version }) => version === release)) {
    it(`lets ${importer.name} open a tensor's key only if it cannot misread it`, async () => {
      const [owner, bytes] = [pythonEnds[1], randomBytes(64)];
      afterTest(() => Promise.all([importer.release(), owner.release()]));
      const keyOf = (view) => owner.run(`memlane.share(memory.view("int16", ${view})).key`);
      for (const type of ['host', 'cuda']) {
        await owner.share({ type }, bytes);
        await importer.open(await keyOf('(2, 3)'));
        expectBytes(await importer.read(), bytes.subarray(0, 12));
        await importer.release();
        const refused = ['(2, 3), strides=(1, 2)', '(2, 3), strides=(8, 1)', '0'];
        for (const view of type === 'host' ? [...refused, '3, offset=2'] : refused)
          await expectRejection(importer.open(await keyOf(view)), 'UNSUPPORTED', 'version 2');
      }
    });
  }

  it("lays out a mem list's device list in the same way", async () => {
    const [offset, length] = [randomInt(1, 30_000), randomInt(1, 30_000)];
    const [old, now] = await Promise.all(
      nodeEnds.map((end) => end.run(readDeviceList, offset, length)),
    );
    expect(old).to.include({ version: 1, length: 6 });
    const lengths = old.elements.map(({ taggedLength }) => Number(taggedLength % 2n ** 56n));
    expect(lengths).to.deep.equal([0, ...Array(5).fill(length)]);
    expect(now).to.deep.equal(old);
  });

  describe('over UCX', () => {
    needsUcx();
    forEachDirection(nodeEnds, (owner, importer) => {
      beforeEach(async () => {
        afterTest(() => Promise.all([owner.configure(), importer.configure()]));
        await owner.configure({ listen: loopback });
        await importer.configure({ transports: ['ucx'] });
      });
      for (const label of ['host', 'vmm'])
        testKeys(owner, importer, label, sharedKinds[label], 'ucx');
    });
  });

  describe('with a socket folder', () => {
    const env = {};
    before(() => (env.MEMLANE_SOCKET_DIR = fs.mkdtempSync(join(tmpdir(), 'memlane-'))));
    const folderEnds = lastingEnds([NodeEnd, PythonEnd], env);
    after(() => env.MEMLANE_SOCKET_DIR && fs.rmSync(env.MEMLANE_SOCKET_DIR, { recursive: true }));

    forEachDirection(folderEnds, (owner, importer) => {
      it('opens through it, and keeps the bytes when the owner dies', async () => {
        // Each test kills its owner, so this is the owner's first key, which makes its socket.
        const sockets = () => fs.readdirSync(env.MEMLANE_SOCKET_DIR);
        const [before, bytes] = [sockets(), withCounter()];
        const key = await owner.share(sharedKinds.host, bytes);
        expect(sockets().filter((name) => !before.includes(name))).to.have.lengthOf(1);
        await importer.open(key);

        const failed = expectRejection(importer.wait(counterOffset, 1), 'PEER_GONE');
        await Promise.all([failed, owner.kill()]);
        expect(await importer.ownerIsGone()).to.equal(true);
        expectBytes(await importer.read(), bytes);
        await expectRejection(importer.open(key), 'STALE_KEY');
      });
    });
  });

  forEachLoader('of Level Zero', (loader) => {
    const zeEnds = lastingEnds([NodeEnd], loader.env(usualHandles(loader)));
    forEachDirection(zeEnds, (owner, importer) => {
      for (const type of ['ze-device', 'ze-host']) {
        testKeys(owner, importer, type, { type }, 'ze_ipc');
        testIpcHandles(owner, importer, type, { type }, 'ze_ipc');
      }

      // Such an add is a read and a write, under a lock that both versions must take.
      it('loses no add when both sides add at once', async () => {
        await importer.open(await owner.share({ type: 'ze-device' }, withCounter()));
        const addInTurn = async ({ memory }, offset) => {
          for (let i = 0; i < 300; i++) await memory.counter(offset).add(1n);
        };
        await Promise.all([owner, importer].map((end) => end.run(addInTurn, counterOffset)));
        expect((await owner.read()).readBigUInt64LE(counterOffset)).to.equal(600n);
      });
    });
  });
});
