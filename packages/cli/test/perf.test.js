import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { whyNoUcx } from '../../../tests/network/support/ucx.js';
import { afterTest } from '../../../tests/support/cleanup.js';
import { onStandIn, withoutGpu } from '../../../tests/support/driver.js';
import { contiguousPlacement, copyToPeer, PerfProcess, runScenarios } from '../dist/testing.js';

const command = fileURLToPath(new URL('../../../bin/memlane.js', import.meta.url));

const perf = (args, env) =>
  promisify(execFile)(process.execPath, [command, 'perf', '--quick', ...args], {
    env: { ...process.env, ...env },
  }).catch((failure) => failure);

describe('memlane perf', () => {
  it('reports every scenario as JSON, with progress on stderr', async function () {
    this.timeout(300_000);
    const { stdout, stderr, code } = await perf(['--json']);
    expect(code, stderr).to.equal(undefined);
    const { version, gpu, quick, results } = JSON.parse(stdout);
    expect({ version, quick }).to.deep.equal({ version: 1, quick: true });
    expect(gpu).to.be.a('string');
    expect(results.map(({ name }) => name)).to.include.members([
      'gpu/put/4096x32KiB',
      'host/copy/256MiB',
    ]);

    for (const [i, { name, skipped, seconds, cores }] of results.entries()) {
      expect(stderr).to.include(`[${i + 1}/${results.length}] ${name}\n`);
      // The stand-in driver cannot run user kernels.
      const lacksUcx = name.includes('network') && whyNoUcx();
      if (lacksUcx || (onStandIn && /kernel-put|peer-computes/.test(name)))
        expect(skipped, name).to.be.a('string');
      else expect(seconds ?? cores, name).to.be.a('number');
    }
  });

  it('prints a table of the chosen scenarios, omitting GPU scenarios when there is no GPU', async () => {
    const { stdout } = await perf(['--only', 'COPY/256, put/'], withoutGpu);
    expect(stdout).to.match(/^No GPU;/);
    expect(stdout.match(/\b(gpu|host)\/\S+/g)).to.deep.equal([
      'host/copy/256MiB',
      'host/put/10000x12KiB',
    ]);
    expect(stdout).to.match(/host\/copy\/256MiB +[\d.,]+ (µs|ms|s) +[\d.,]+ [MG]B\/s/);
  });

  it('fails when --only matches no scenario, or none that can run', async () => {
    const unknown = await perf(['--only', 'pingpong']);
    expect(unknown.code).to.equal(2);
    expect(unknown.stderr).to.include('gpu/ping-pong');
    const impossible = await perf(['--only', 'gpu/put'], withoutGpu);
    expect(impossible.code).to.equal(1);
    expect(impossible.stderr).to.include('need a GPU');
  });

  it('reports a scenario that fails, and runs the next one with a new peer', async () => {
    const killPeer = (harness) => {
      harness.peer.kill();
      return copyToPeer(harness, 4096);
    };
    const scenarios = [
      { name: 'host/broken', run: killPeer },
      { name: 'host/next', run: (harness) => copyToPeer(harness, 4096) },
    ];
    const [broken, next] = (await runScenarios(scenarios, true, () => {})).results;
    expect(broken.failed).to.include('The peer process failed');
    expect(next).to.include({ name: 'host/next', bytes: 4096 });
  });

  it('detects a corrupted byte when it verifies a transfer', () => {
    const perfProcess = new PerfProcess();
    afterTest(() => perfProcess.close());
    const bytes = Buffer.from(perfProcess.data(4096));
    perfProcess.verifyBytes(bytes, contiguousPlacement(4096));
    bytes[4095] ^= 1;
    expect(() => perfProcess.verifyBytes(bytes, contiguousPlacement(4096))).to.throw(
      'did not arrive intact',
    );
  });
});
