import { testContext } from '../support/cleanup.js';
import { expectRejection } from '../support/expectations.js';
import { NodeEnd } from './support/node-end.js';
import { PythonEnd } from './support/python-end.js';
import { describeWithRelease, release } from './support/versions.js';

describeWithRelease('the key of a channel or of a tensor set', () => {
  const importers = [new NodeEnd(release), new PythonEnd(release)];
  after(() => Promise.all(importers.map((end) => end.kill())));

  for (const importer of importers) {
    it(`is refused by ${importer.name}`, async () => {
      const context = testContext();
      const channel = context.createChannel(4096, { type: 'host' });
      for (const shared of [channel, context.createTensorSet({})])
        await expectRejection(importer.open(shared.share()), 'INVALID_KEY');
    });
  }
});
