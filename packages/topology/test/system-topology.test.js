import { systemTopology, Topology } from '@memlane/topology';
import { expect } from 'chai';

import { entry, runChild } from './support/child.js';

describe('systemTopology', () => {
  it('always returns the same Topology', () => {
    expect(systemTopology()).to.be.instanceOf(Topology).and.equal(systemTopology());
  });

  it('loads the addon for its first device, and nothing before that does', () => {
    const { stdout } = runChild(`
      const isLoaded = () => require('node:fs').readFileSync('/proc/self/maps', 'latin1').includes('memlane.node');
      const own = new memlane.Topology();
      own.discover();
      own.distance(own.findByBusId('0a:00.0'), own.findByBusId('0b:00.0'));
      const shared = memlane.systemTopology();
      const before = isLoaded();
      shared.findByBusId('0a:00.0');
      console.log(JSON.stringify({ before, after: isLoaded() }));`);
    expect(JSON.parse(stdout)).to.deep.equal({ before: false, after: true });
  });

  it('gives a device the same id in every thread, regardless of lookup order', () => {
    const inWorker = `import(${JSON.stringify(entry)}).then(({ systemTopology }) => {
      const idOf = (busId) => systemTopology().findByBusId(busId).id;
      require('node:worker_threads').parentPort.postMessage(
        ['0C:00.0', '0D:00.0', '00000000:0B:00.0', '0A:00.0'].map(idOf));
    })`;
    const { stdout } = runChild(`
      const { Worker } = require('node:worker_threads');
      const idOf = (busId) => memlane.systemTopology().findByBusId(busId).id;
      const before = ['0a:00.0', '0b:00.0'].map(idOf);
      const thread = new Worker(${JSON.stringify(inWorker)}, { eval: true });
      const [worker] = await require('node:events').once(thread, 'message');
      const after = ['0d:00.0', '0e:00.0'].map(idOf);
      console.log(JSON.stringify({ before, worker, after }));`);
    expect(JSON.parse(stdout)).to.deep.equal({
      before: [0, 1],
      worker: [2, 3, 1, 0],
      after: [3, 4],
    });
  });
});
