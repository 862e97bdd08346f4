import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { allRows, receiverOf } from '../../examples/route-rows/rows.mjs';
import { testContext } from '../support/cleanup.js';
import { needsRealGpu, withoutGpu } from '../support/driver.js';
import { needingNvrtc, targetFlags } from './support/kernels.js';

const pathOf = (name) =>
  fileURLToPath(new URL(`../../examples/route-rows/${name}`, import.meta.url));

async function runExample(env) {
  const options = { env: { ...process.env, ...env }, timeout: 40_000, killSignal: 'SIGKILL' };
  return (await promisify(execFile)(process.execPath, [pathOf('router.mjs')], options)).stdout;
}

function compileKernel(test) {
  const source = readFileSync(pathOf('route.cu'), 'utf8');
  return needingNvrtc(test, testContext().compile(source, { flags: targetFlags }));
}

describe('the route-rows example', () => {
  it('gives each of three processes its own rows', async function () {
    needsRealGpu(this);
    await compileKernel(this);
    const receivers = allRows().map(receiverOf);
    const counts = [0, 1, 2].map((me) => receivers.filter((to) => to === me).length);
    expect(Math.min(...counts)).to.be.above(1000);

    expect((await runExample()).trim().split('\n')).to.have.members([
      'router: sent 4096 rows with one launch',
      ...counts.map((count, me) => `receiver ${me}: has its ${count} rows`),
    ]);
  });

  it('has a kernel that compiles', async function () {
    const module = await compileKernel(this);
    expect(module.kernel('route', ['list', 'list', 'pointer', 'u32']).name).to.equal('route');
  });

  it('says so and exits cleanly with no GPU', async () => {
    expect(await runExample(withoutGpu)).to.include('there is no GPU');
  });
});
