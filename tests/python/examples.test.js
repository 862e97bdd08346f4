import { createHash } from 'node:crypto';
import { expect } from 'chai';
import { pattern } from '../support/bytes.js';
import { needsRealGpu, withoutGpu } from '../support/driver.js';
import { eventually } from '../support/expectations.js';
import { startGateway } from './support/gateway.js';
import { inRepository, needsModules, runProgram, runPython } from './support/python.js';

const example = (path) => inRepository(`examples/${path}`);

async function runExample(path, type, ...args) {
  const env = type === 'host' ? withoutGpu : {};
  const { stdout } = await runProgram(process.execPath, [example(path), ...args], env);
  expect(stdout).to.include(`${type} memory`);
  return stdout;
}

/** Of a decoder's heads in the prefilled blocks from `first` up to `end`, whose values count up. */
function kvChecksum(rank, first, end) {
  const [rowsPerBlock, rankValues] = [4 * 2 * 16, 4 * 64]; // A row is one token's K or V in a layer.
  const hash = createHash('sha256');
  for (let row = first * rowsPerBlock; row < end * rowsPerBlock; row++)
    hash.update(new Float32Array(rankValues).map((_, i) => (2 * row + rank) * rankValues + i));
  return hash.digest('hex').slice(0, 8);
}

const checks = {
  async 'the KV-cache hand-off'(type) {
    const output = await runExample('kv-handoff/prefill.mjs', type);
    for (const rank of [0, 1]) {
      expect(output).to.include(`Decoder ${rank} has 4 heads in ${type} memory`);
      const read = [...output.matchAll(`Decoder ${rank} read .* checksum (.*)`)];
      const expected = [kvChecksum(rank, 0, 3), kvChecksum(rank, 3, 8), kvChecksum(rank, 8, 10)];
      expect(
        read.map(([, checksum]) => checksum),
        output,
      ).to.deep.equal(expected);
    }
  },

  async 'the frame ring'(type) {
    const output = await runExample('frame-ring/producer.mjs', type);
    const lines = [...output.matchAll(/Consumer (\d+): frame (\d+) spans (\d+) to (\d+)/g)];
    const seen = lines.map((line) => line.slice(1).map(Number));
    for (const [, frame, ...span] of seen) expect(span).to.deep.equal([10 * frame, 10 * frame]);
    expect(new Set(seen.map(([pid]) => pid)), output).to.have.length(2);
    const frames = seen.map(([, frame]) => frame);
    expect(frames, output).to.deep.equal([...Array(24).keys()].filter((n) => frames.includes(n)));
    expect(frames.length, output).to.be.at.least(23);
  },

  async 'the gateway'(type) {
    const [quick, slow] = await Promise.all([startGateway(type, 3), startGateway(type, 1e9)]);
    const input = Float32Array.from(pattern(4 * 5 * 6), (byte) => byte / 100 - 1);
    for (const [path, count] of [
      ['4/5/6', 120],
      ['7', 7],
      ['', 1],
      ['0/3', 0],
    ]) {
      const output = new Float32Array(
        await (await quick.post(path, input.subarray(0, count))).arrayBuffer(),
      );
      expect(output).to.have.length(count);
      output.forEach((y, i) =>
        expect(y).to.be.closeTo(Math.tanh(Math.tanh(Math.tanh(input[i]))), 1e-5),
      );
    }
    expect(await (await quick.post('121', input)).text()).to.include('too short');
    expect((await quick.post('99999/99999', input)).status).to.equal(400);

    // This model never ends, so a worker is busy until its client leaves or it is killed.
    const client = new AbortController();
    const abandoned = slow.post('120', input, client.signal).catch(({ name }) => name);
    await eventually(async () => expect(await slow.busyWorkers()).to.have.length(1), 45_000);
    client.abort();
    expect(await abandoned).to.equal('AbortError');
    await eventually(async () => expect(await slow.busyWorkers()).to.have.length(0));

    const doomed = slow.post('120', input);
    const [pid] = await eventually(async () => {
      const busy = await slow.busyWorkers();
      expect(busy).to.have.length(1);
      return busy;
    });
    process.kill(pid, 'SIGKILL');
    expect((await doomed).status).to.equal(503);
    await eventually(() => expect(slow.workers()).to.have.length(2).and.not.include(pid));
  },
};

/** Runs the hand-off with a put that loses a block of the first prompt, and swaps two of the second. */
const damagedHandoff = `
import sys, memlane
sys.path.insert(0, sys.argv.pop(1))
import handoff

put = memlane.put
damages = iter([
    lambda ours, theirs: (ours[1:], theirs[1:]),
    lambda ours, theirs: (ours, [theirs[-1], *theirs[1:-1], theirs[0]]),
    lambda ours, theirs: (ours, theirs),
])

def damaged_put(*lists, local_indices, remote_indices, **options):
    ours, theirs = next(damages)(local_indices, remote_indices)
    return put(*lists, local_indices=ours, remote_indices=theirs, **options)

memlane.put = damaged_put
handoff.main()`;

/** For each prompt, whether the decoder made the 16 tokens that one process makes alone. */
function sameTokens({ stdout }) {
  const pairs = stdout.matchAll(/handed off: +(\[(?:\d+, ){15}\d+\])\n +alone: +(.*)/g);
  return [...pairs].map(([, handedOff, alone]) => handedOff === alone);
}

async function checkPrefillAndDecode(model, cachePerLayer, env) {
  const [intact, damaged] = await Promise.all([
    runPython([example('prefill-decode/handoff.py'), model], env),
    runPython(['-c', damagedHandoff, example('prefill-decode'), model], env).catch(
      (error) => error,
    ),
  ]);
  expect(intact.stdout).to.include(cachePerLayer);
  expect(sameTokens(intact), intact.stdout).to.deep.equal([true, true, true]);
  expect(sameTokens(damaged), damaged.message).to.deep.equal([false, false, true]);
  expect(damaged.code, damaged.message).to.equal(1);
}

describe('The Python examples', () => {
  for (const [name, check] of Object.entries(checks)) {
    it(`runs ${name} on host memory with NumPy`, async function () {
      needsModules(this, 'numpy');
      await check('host');
    });
  }

  it('runs all three on the GPU with PyTorch', async function () {
    needsRealGpu(this);
    needsModules(this, 'numpy', 'torch');
    const outcomes = await Promise.allSettled(Object.values(checks).map((check) => check('cuda')));
    const failures = outcomes.flatMap(({ reason }) => reason?.stack ?? []);
    expect(failures, failures.join('\n\n')).to.have.length(0);
  });

  it('decodes the same tokens after a hand-off on host memory, unless a block is wrong', async function () {
    needsModules(this, 'numpy');
    await checkPrefillAndDecode('numpy', '2048 KiB of host memory', withoutGpu);
  });

  it("decodes a Llama's tokens after a hand-off into expandable segments, unless a block is wrong", async function () {
    needsRealGpu(this);
    needsModules(this, 'numpy', 'torch', 'transformers');
    const env = { PYTORCH_CUDA_ALLOC_CONF: 'expandable_segments:True' };
    await checkPrefillAndDecode('llama', '65536 KiB of cuda memory', env);
  });
});
