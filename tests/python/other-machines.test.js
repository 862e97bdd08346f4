// Python on machines that differ from an H100 server, as the stand-in's variables set them up.
import { expect } from 'chai';
import { pattern, readBytes } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { PythonPeer } from './support/python-peer.js';

const data = pattern(4096);

async function pythonOn(test, env) {
  needsStandIn(test);
  const python = new PythonPeer({ env });
  await python.run('from raw_cuda import *\nfrom stand_in import live_counts', { data });
  return python;
}

const liveCounts = (python) => python.run('live_counts()');

describe('Python on other machines', () => {
  async function addFromPeer(python, method) {
    const context = testContext();
    const memory = context.allocate(16, { device: context.devices[1], method });
    await python.run('opened = memlane.open(key, device=0)\nopened.counter(8).add(5)', {
      key: memory.share(),
    });
    return memory.counter(8).read();
  }

  it('adds on the home GPU if a peer has no atomics, or refuses', async function () {
    const python = await pythonOn(this, { STAND_IN_PEER_ATOMICS: '0' });
    expect(await addFromPeer(python, 'vmm')).to.equal(5n);
    await expectRejection(addFromPeer(python, 'legacy'), 'UNSUPPORTED', 'would not be atomic');
  });

  it('adds from a peer that has atomics, with no context on the home GPU', async function () {
    const python = await pythonOn(this);
    for (const method of ['vmm', 'legacy']) expect(await addFromPeer(python, method)).to.equal(5n);
    expect(await liveCounts(python)).to.include({ primaryContexts0: 1, primaryContexts1: 0 });
  });

  for (const variable of ['STAND_IN_VMM', 'STAND_IN_FD_EXPORT']) {
    it(`shares legacy memory with ${variable}=0, and keeps it for its importers`, async function () {
      const python = await pythonOn(this, { [variable]: '0', STAND_IN_HOST_POINTERS: '0' });
      const key = await python.run(`
        memory = memlane.allocate(len(data) + 8)
        memory.view(offset=8).write(data)
        memory.counter(0).add(3)
        memory.share().key`);
      const { allocations } = await liveCounts(python);
      const context = testContext();
      const opened = await context.open(key);

      await python.run('memory.release()');
      expect(await liveCounts(python)).to.include({ allocations });
      expect(await opened.counter(0).read()).to.equal(3n);
      expectBytes(await readBytes(context, opened.region(8)), data);

      opened.release();
      await eventually(async () => {
        expect(await liveCounts(python)).to.include({ allocations: allocations - 1 });
      });
    });
  }

  it('pins as on WSL2, where read-only memory may stay pageable', async function () {
    const env = { STAND_IN_HOST_POINTERS: '0', STAND_IN_READ_ONLY_REGISTER: '0' };
    const python = await pythonOn(this, env);
    const pinned = await python.run(`
      memory = memlane.allocate(4096, type="host")
      [memory.pin(), memlane.open(memory.share(access="read").key).pin()]`);
    expect(pinned).to.eql([true, false]);
  });

  it('tells the MIG instances of one card apart', async function () {
    const python = await pythonOn(this, { STAND_IN_MIG: '2' });
    const devices = await python.run(`
      owned = [memlane.allocate(8, device=ordinal) for ordinal in range(4)]
      [memlane.open(memory.share().key).device for memory in owned]`);
    expect(devices).to.eql([0, 1, 2, 3]);
  });
});
