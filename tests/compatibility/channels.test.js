import { testContext } from '../support/cleanup.js';
import { expectRejection } from '../support/expectations.js';
import { NodeEnd } from './support/node-end.js';
import { PythonEnd } from './support/python-end.js';
import { describeWithRelease, release } from './support/versions.js';

describeWithRelease("a channel's key", () => {
  const importers = [new NodeEnd(release), new PythonEnd(release)];
  after(() => Promise.all(importers.map((end) => end.kill())));

  for (const importer of importers) {
    it(`is refused by ${importer.name}`, async () => {
      const key = testContext().createChannel(4096, { type: 'host' }).share();
      await expectRejection(importer.open(key), 'INVALID_KEY');
    });
  }
});
