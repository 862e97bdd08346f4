// Mocha's root hooks. On the stand-in, every test must leave the driver holding nothing.
import { expect } from 'chai';
import { clearFault, liveCounts, resume } from '../stand-ins/cuda/control.js';
import { cleanUp } from './cleanup.js';
import { cuda, loadDriver, onStandIn } from './driver.js';
import { eventually } from './expectations.js';

// The tests start hundreds of processes, and these variables slow each one. With the first, Node 20
// parses every certificate as it starts, though no test uses TLS. With the second, Python compiles
// the package on every import.
delete process.env.NODE_EXTRA_CA_CERTS;
delete process.env.PYTHONDONTWRITEBYTECODE;

loadDriver();

export const mochaHooks = {
  beforeAll() {
    if (onStandIn) return;
    // Starting a real context takes a good part of a second, so one is kept for the whole run.
    cuda('cuInit', 0);
    cuda('cuDevicePrimaryCtxRetain', new BigUint64Array(1), 0);
  },

  async afterEach() {
    if (onStandIn) {
      clearFault();
      resume();
    }
    await cleanUp();
    if (!onStandIn) return;
    await eventually(() => {
      const held = Object.entries(liveCounts()).filter(([, count]) => count !== 0);
      expect(Object.fromEntries(held), 'what the driver still holds').to.deep.equal({});
    });
  },
};
