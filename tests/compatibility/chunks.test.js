// Keys to another library's VMM memory, from the checkout to the release.
import { randomBytes } from 'node:crypto';
import { expect } from 'chai';
import { granule } from '../cuda/support/foreign.js';
import { openFiles } from '../guarantees/support/holds.js';
import { NodeChunkEnd, PythonChunkEnd } from '../python/support/chunk-ends.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { NodeEnd } from './support/node-end.js';
import { PythonEnd } from './support/python-end.js';
import { checkout, describeWithRelease, release } from './support/versions.js';

describeWithRelease('VMM chunks', () => {
  const owners = [new NodeChunkEnd(checkout), new PythonChunkEnd(checkout)];
  const importers = [new NodeEnd(release), new PythonEnd(release)];
  after(() => Promise.all([...owners, ...importers].map((end) => end.kill())));

  for (const owner of owners) {
    for (const importer of importers) {
      it(`${importer.name} opens one of ${owner.name}'s, and refuses two`, async () => {
        const start = (await owner.mapChunks([granule, granule])) + 4099;
        const bytes = randomBytes(5000);
        await owner.poke([start], [bytes]);
        await importer.open(await owner.shareRange(start, bytes.length));
        expectBytes(await importer.read(), bytes);
        await importer.release();

        const before = openFiles(importer.pid).length;
        const key = await owner.shareRange(start, granule);
        await expectRejection(importer.open(key), 'UNSUPPORTED', 'same version of memlane');
        await eventually(() => expect(openFiles(importer.pid).length).to.be.at.most(before));
      });
    }
  }
});
