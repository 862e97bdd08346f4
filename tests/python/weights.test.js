// The weights server: four workers on one copy of a model, through a swap and a restart.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect } from 'chai';
import { MiB, range } from '../guarantees/support/sizes.js';
import { afterTest } from '../support/cleanup.js';
import { gpuFreeBytes, needsRealGpu, withoutGpu } from '../support/driver.js';
import { eventually } from '../support/expectations.js';
import { PythonPeer } from './support/python-peer.js';
import { inRepository, needsModules, pythonEnv, pythonPath } from './support/python.js';
import { scratchFolder } from './support/scratch.js';

const example = (file) => inRepository(`examples/weights-server/${file}`);
const prompts = range(4).map((i) => [i + 1, 7 * i, 999 - i]);

/** How each model is loaded without memlane. */
const normalLoads = {
  numpy: `
    from safetensors.numpy import load_file
    def load(folder):
        shards = pathlib.Path(folder).glob("*.safetensors")
        return net.Model({name: array for path in shards for name, array in load_file(path).items()})`,
  llama: `
    import torch
    def load(folder):
        llama = net.LlamaForCausalLM.from_pretrained(folder).to(device).requires_grad_(False)
        assert len(list(pathlib.Path(folder).glob("*.safetensors"))) > 1
        return lambda tokens: llama(torch.tensor([tokens], device=device)).logits[0, -1].tolist()`,
};

class Program {
  constructor(command, args, env) {
    this.process = spawn(command, args, {
      env: pythonEnv(env),
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    this.exited = once(this.process, 'exit');
    this.lines = createInterface(this.process.stdout)[Symbol.asyncIterator]();
    afterTest(() => this.kill());
  }

  async nextLine() {
    const { value } = await this.lines.next();
    return value ?? expect.fail(`${this.process.spawnargs.join(' ')} has ended`);
  }

  kill() {
    this.process.kill('SIGKILL');
    return this.exited;
  }
}

/** The inodes of the shared host memory of over 1 MiB that a process maps. */
function hostCopies({ process }) {
  const maps = readFileSync(`/proc/${process.pid}/maps`, 'latin1');
  const found = [...maps.matchAll(/^(\w+)-(\w+) .* (\d+) +\/memfd:memlane/gm)];
  const large = found.filter(([, start, end]) => parseInt(end, 16) - parseInt(start, 16) > MiB);
  return [...new Set(large.map(([, , , inode]) => inode))];
}

async function serveSwapAndRestart(kind, type) {
  const [folder, name] = [scratchFolder(), randomUUID()];
  const env = type === 'host' ? withoutGpu : {};
  const workers = prompts.map(
    () => new Program(pythonPath(), [example('worker.py'), kind, name], env),
  );
  const reference = new PythonPeer({ env });
  const device = type === 'host' ? 'cpu' : 'cuda';
  const setUp = `
    import importlib, pathlib, runpy, sys
    sys.path.append(example)
    net = importlib.import_module(f"{kind}_net")
    for version in "12":
        sys.argv[1:] = [kind, f"{folder}/{version}", version]
        runpy.run_path(f"{example}/make_model.py")`;
  await reference.run(setUp, { example: example(''), kind, folder, device, prompts });
  await reference.run(normalLoads[kind]);
  const expected = await reference.run(
    '{v: list(map(load(f"{folder}/{v}"), prompts)) for v in "12"}',
  );
  expect(new Set(Object.values(expected).flat().map(String))).to.have.length(8);
  await reference.kill();

  const link = join(folder, 'current');
  const select = (version) => (rmSync(link, { force: true }), symlinkSync(`${version}`, link));
  const startServer = () => new Program(process.execPath, [example('server.mjs'), link, name], env);
  select(1);
  let server = startServer();
  expect(await server.nextLine()).to.equal(`Serving version 1 from ${type} memory`);

  // Each worker has a request in flight from here to the end, and every answer is checked.
  const answered = workers.map(() => ({ version: 0, count: 0 }));
  let isOver = false;
  const serving = Promise.all(
    workers.map(async (worker, i) => {
      while (!isOver) {
        worker.process.stdin.write(`${prompts[i].join(' ')}\n`);
        const { version, scores } = JSON.parse(await worker.nextLine());
        expect(String(scores), `worker ${i}, version ${version}`).to.equal(
          String(expected[version][i]),
        );
        answered[i] = { version, count: answered[i].count + 1 };
      }
    }),
  );
  async function expectServing(version) {
    const before = answered.map(({ count }) => count);
    const check = () =>
      answered.forEach((now, i) =>
        expect([now.version, now.count > before[i] + 3]).to.deep.equal([version, true]),
      );
    await Promise.race([serving, eventually(check, 90_000)]);
  }

  try {
    await expectServing(1);
    const freeWithOneCopy = type === 'cuda' && gpuFreeBytes();
    const expectOneCopy = () =>
      eventually(() => {
        // The weights have 324 MiB. Contexts take and return a few MiB of their own.
        if (type === 'cuda')
          return expect(Math.abs(freeWithOneCopy - gpuFreeBytes())).to.be.below(100 * MiB);
        expect(hostCopies(server)).to.have.length(1);
        for (const worker of workers) expect(hostCopies(worker)).to.deep.equal(hostCopies(server));
      });
    await expectOneCopy();

    select(2);
    server.process.kill('SIGHUP');
    await expectServing(2);
    await expectOneCopy();

    await server.kill();
    await expectServing(2);
    select(1);
    server = startServer();
    await expectServing(1);
    await expectOneCopy();
  } finally {
    isOver = true;
    await serving;
  }
}

describe('The weights server, swapped and restarted under four workers', () => {
  it('matches a normal load with NumPy, from one copy in host memory', function () {
    needsModules(this, 'numpy', 'safetensors');
    return serveSwapAndRestart('numpy', 'host');
  });

  it("matches a Llama's normal load exactly, from one copy in GPU memory", function () {
    needsRealGpu(this);
    needsModules(this, 'torch', 'transformers');
    this.timeout(180_000);
    return serveSwapAndRestart('llama', 'cuda');
  });
});
