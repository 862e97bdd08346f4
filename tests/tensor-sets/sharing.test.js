// A tensor set between two processes, in either language.
import { execFileSync } from 'node:child_process';
import { expect } from 'chai';
import { hostHolds, openFiles } from '../guarantees/support/holds.js';
import { MiB, range, sized } from '../guarantees/support/sizes.js';
import { pattern } from '../support/bytes.js';
import { onStandIn } from '../support/driver.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { pairs } from './support/ends.js';

const kinds = ['host', 'vmm', 'legacy', 'chunks'];
const allocations = kinds.map((kind) => ({
  kind,
  bytes: pattern(kind === 'chunks' ? 19 * MiB : 8192, kind),
}));
const metadata = { version: 3, ['__proto__']: 'kept', nested: { list: [null, 'é😀'] } };

/** In each allocation: a matrix, its twin, its transpose, a scalar, an empty tensor and the rest. */
const tensors = allocations.flatMap(({ kind, bytes }, i) => [
  [`${kind}.matrix`, i, 'float32', [3, 5], 520],
  [`${kind}.tied`, i, 'float32', [3, 5], 520],
  [`${kind}.transposed`, i, 'float32', [5, 3], 520, [1, 5]],
  [kind === 'host' ? '__proto__' : `${kind} "scalar" ü\n`, i, 'int64', [], 1024],
  [kind === 'host' ? '' : `${i}`, i, 'float16', [4, 0], 64],
  [`${kind}.rest`, i, 'uint8', [bytes.length - 2049], 2049],
]);

function expectedBytes([, i, dtype, shape, offset, strides]) {
  const size = { float32: 4, int64: 8, float16: 2, uint8: 1 }[dtype];
  const at = (index, count) =>
    allocations[i].bytes.subarray(offset + index * size, offset + (index + count) * size);
  if (!strides)
    return at(
      0,
      shape.reduce((a, b) => a * b, 1),
    );
  return Buffer.concat(range(15).map((n) => at(Math.floor(n / 3) + 5 * (n % 3), 1)));
}

async function expectAllTensors(importer) {
  const read = await importer.read();
  expect(read.map(([name]) => name)).to.deep.equal(tensors.map(([name]) => name));
  for (const [i, [name, type, dtype, shape, , bytes]] of read.entries()) {
    const [, allocation, ...layout] = tensors[i];
    expect([dtype, shape], name).to.deep.equal(layout.slice(0, 2));
    expect(type, name).to.equal(allocation === 0 ? 'host' : 'cuda');
    expectBytes(bytes, expectedBytes(tensors[i]), name);
  }
}

const socketsOf = (end) =>
  openFiles(end.process.pid).filter((name) => name.startsWith('socket:')).length;

for (const [title, Owner, Importer] of pairs) {
  describe(`a tensor set ${title}`, () => {
    it('maps each allocation once over one connection, and outlasts its release', async () => {
      const [owner, importer] = [new Owner(), new Importer()];
      const key = await owner.share(allocations, tensors, { metadata });
      await expectRejection(
        importer.open(key.replace('mlt1_', 'ml1_')),
        'INVALID_KEY',
        'is a memory key',
      );
      expect(await importer.open(key)).to.deep.equal({ metadata, size: tensors.length });
      expect(await importer.mappingCount()).to.equal(kinds.length);
      await eventually(async () => expect(await owner.importers()).to.equal(1));
      await expectAllTensors(importer);

      expect(await importer.ownerIsGone()).to.equal(false);
      await owner.unshare();
      await eventually(async () => expect(await importer.ownerIsGone()).to.equal(true));
      await expectAllTensors(importer);
      for (const kind of kinds) {
        await importer.write(`${kind}.matrix`, pattern(60, kind + 2));
        expectBytes((await importer.read([`${kind}.tied`]))[0].at(-1), pattern(60, kind + 2));
      }

      const sockets = socketsOf(importer);
      await importer.close();
      await expectRejection(importer.read(), 'RELEASED');
      await expectRejection(importer.open(key), 'STALE_KEY');
      await eventually(async () => {
        expect(await owner.importers()).to.equal(0);
        expect([owner, importer].map((end) => hostHolds(end.process.pid))).to.deep.equal([0, 0]);
        expect(socketsOf(importer)).to.equal(sockets - 1);
      });
    });

    it("is read-only if asked, and memlane's own memory outlives a killed owner", async () => {
      const [owner, importer, victim] = [new Owner(), new Importer(), new Importer()];
      const own = tensors.filter(([, allocation]) => allocation < 2);
      const key = await owner.share(allocations.slice(0, 2), own, { access: 'read' });
      await Promise.all([importer.open(key), victim.open(key)]);
      for (const name of ['host.matrix', 'vmm.matrix'])
        await expectRejection(importer.write(name, pattern(60)), 'ACCESS_DENIED');
      await victim.kill();
      await eventually(async () => expect(await owner.importers()).to.equal(1));

      await owner.kill();
      await eventually(async () => expect(await importer.ownerIsGone()).to.equal(true));
      for (const [i, read] of (await importer.read()).entries())
        expectBytes(read.at(-1), expectedBytes(own[i]));
    });

    it('keeps no fd for each of many allocations', async () => {
      const [count, tensorCount] = sized({
        quick: [150, 3000],
        full: [400, 100_000],
        realGpu: [1100, 100_000],
      });
      const [owner, importer] = [new Owner(), new Importer()];
      // The stand-in driver itself keeps an fd for each allocation, and memlane may add none.
      const maxFds = onStandIn ? count + 64 : 1024;
      for (const { process } of [owner, importer])
        execFileSync('prlimit', [`--pid=${process.pid}`, `--nofile=${maxFds}`]);
      const many = range(count).map((i) => ({
        kind: i % 2 ? 'legacy' : 'chunks',
        bytes: pattern(2048, i),
      }));
      const named = range(tensorCount).map((i) => [
        `t${i}`,
        i % count,
        'int64',
        [1],
        8 * Math.floor(i / count),
      ]);
      const key = await owner.share(many, named);
      expect(await importer.open(key)).to.include({ size: tensorCount });
      expect(await importer.mappingCount()).to.equal(count);

      const last = named.slice(-count);
      for (const [i, read] of (await importer.read(last.map(([name]) => name))).entries()) {
        const [, allocation, , , offset] = last[i];
        expectBytes(read.at(-1), many[allocation].bytes.subarray(offset, offset + 8));
      }
    });
  });
}
