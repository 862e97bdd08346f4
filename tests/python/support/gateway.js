import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { activity } from '../../guarantees/support/activity.js';
import { mappings } from '../../guarantees/support/holds.js';
import { afterTest } from '../../support/cleanup.js';
import { withoutGpu } from '../../support/driver.js';
import { eventually } from '../../support/expectations.js';
import { childrenOf } from '../../support/proc.js';
import { inRepository, pythonEnv } from './python.js';

/** Runs examples/gateway until the end of the test. Resolves once its workers have gone idle. */
export async function startGateway(type, layers) {
  const env = pythonEnv({
    ...(type === 'host' && withoutGpu),
    FORCE_COLOR: 0,
    PORT: 0,
    LAYERS: layers,
  });
  const options = { env, stdio: ['ignore', 'pipe', 'inherit'], detached: true };
  const gateway = spawn(process.execPath, [inRepository('examples/gateway/gateway.mjs')], options);
  const { pid } = gateway;
  afterTest(() => void process.kill(-pid, 'SIGKILL'));
  const [, port] = /port: (\d+)/.exec((await once(gateway.stdout, 'data'))[0]);

  const workers = () => childrenOf(pid);
  async function busyWorkers() {
    const before = workers().map((worker) => [worker, activity(worker)[0].ticks]);
    await sleep(150);
    return before
      .filter(([worker, ticks]) => activity(worker)[0].ticks > ticks)
      .map(([worker]) => worker);
  }
  // A worker that has joined has mapped both pools, or a GPU's doorbell, and its rings.
  const hasJoined = (worker) =>
    mappings(worker).filter((line) => line.includes('memfd:memlane')).length >= 3;
  await eventually(() => expect(workers().filter(hasJoined)).to.have.length(2), 45_000);
  await eventually(async () => expect(await busyWorkers()).to.deep.equal([]));
  const post = (path, body, signal) =>
    fetch(`http://127.0.0.1:${port}/${path}`, { method: 'POST', body, signal });
  return { post, workers, busyWorkers };
}
