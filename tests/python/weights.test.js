// One copy of a model's weights under four workers, from loading until the last byte is freed.
import { readFileSync, readlinkSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createContext } from '@memlane/protocol';
import { expect } from 'chai';
import { loadSafetensors } from '../../examples/weights-server/safetensors.js';
import { readBytes } from '../support/bytes.js';
import { owned, testContext } from '../support/cleanup.js';
import { gpuFreeBytes, needsRealGpu } from '../support/driver.js';
import { eventually, expectBytes } from '../support/expectations.js';
import { readFds } from '../support/proc.js';
import { PythonPeer } from './support/python-peer.js';
import { inRepository, needsModules, runPython } from './support/python.js';
import { scratchFolder } from './support/scratch.js';

const folder = inRepository('examples/weights-server');
const onAll = (peers, ...call) => Promise.all(peers.map((peer) => peer.run(...call)));

async function startPeers(source, variables) {
  const peers = Array.from({ length: 5 }, () => new PythonPeer());
  await onAll(peers, 'import sys; sys.path.append(folder)', { folder });
  await onAll(peers, 'from weights import tensor_views');
  await onAll(peers, source, variables);
  const [reference, ...workers] = peers;
  return { reference, workers };
}

function shareCounting(weights) {
  const pids = new Set();
  const key = weights.share({
    access: 'read',
    onOpen: ({ pid }) => pids.add(pid),
    onClose: ({ pid }) => pids.delete(pid),
  });
  const expectImporters = (peers) =>
    eventually(() => expect([...pids]).to.have.members(peers.map((peer) => peer.process.pid)));
  return { key, expectImporters };
}

/** The inodes of the shared memory that a process maps, or has an fd for. */
function sharedFiles(pid) {
  const maps = readFileSync(`/proc/${pid}/maps`, 'latin1');
  const inodes = [...maps.matchAll(/(\d+) +\/memfd:memlane/g)].map(([, inode]) => Number(inode));
  const held = readFds(pid, (path) =>
    readlinkSync(path).includes('memfd:memlane') ? statSync(path).ino : [],
  );
  return [...new Set([...inodes, ...held])];
}

describe('Four Python workers on one copy of the weights', () => {
  it('match a normal load with NumPy, and free all host memory', async function () {
    needsModules(this, 'numpy');
    const path = join(scratchFolder(), 'model.safetensors');
    const [{ reference, workers }] = await Promise.all([
      startPeers(`
        import numpy
        def run(w, prompt):
            return w["output"] @ numpy.tanh(w["hidden"] @ w["embedding"][prompt])`),
      runPython([join(folder, 'make_model.py'), path]),
    ]);
    const expected = await reference.run(
      `import json
file = open(path, "rb").read()
start = 8 + int.from_bytes(file[:8], "little")
w = {
    name: numpy.frombuffer(file[start:][slice(*e["data_offsets"])], "f4").reshape(e["shape"])
    for name, e in json.loads(file[8:start]).items()
}
[run(w, prompt).tobytes() for prompt in range(4)]`,
      { path },
    );

    const before = sharedFiles(process.pid);
    const context = testContext({ transports: ['shm'] });
    const weights = await loadSafetensors(context, path);
    const file = sharedFiles(process.pid).filter((inode) => !before.includes(inode));
    expect(file).to.have.length(1);
    const { key, expectImporters } = shareCounting(weights);
    await onAll(
      workers,
      'w = {name: numpy.from_dlpack(v) for name, v in tensor_views(memlane.open(key)).items()}',
      { key },
    );
    await expectImporters(workers);

    for (const [prompt, worker] of workers.entries()) {
      expect(sharedFiles(worker.process.pid)).to.deep.equal(file);
      const outputKey = await worker.run(
        `
        output = memlane.allocate(16, type="host")
        numpy.asarray(output.view("float32"))[:] = run(w, prompt)
        output.share().key`,
        { prompt },
      );
      const output = await context.open(outputKey);
      expectBytes(Buffer.from(output.arrayBuffer), expected[prompt]);
      output.release();
    }

    const [victim, ...rest] = workers;
    await victim.kill();
    await expectImporters(rest);
    await onAll(rest, 'del w; output.release()');
    await expectImporters([]);
    weights.release();
    await eventually(() => {
      for (const { process } of rest) expect(sharedFiles(process.pid)).to.deep.equal([]);
      expect(before).to.include.members(sharedFiles(process.pid));
    });
  });

  it('match a normal load with PyTorch, and free all GPU memory', async function () {
    needsRealGpu(this);
    needsModules(this, 'torch', 'safetensors');
    // A quarter of the weights. Contexts take and return a few MiB of their own.
    const slack = 64 << 20;
    const freeAtFirst = gpuFreeBytes();
    const path = join(scratchFolder(), 'model.safetensors');
    const { reference, workers } = await startPeers(
      `
      import gc, torch
      from safetensors.torch import load_file, save_file
      from torch import nn

      torch.set_grad_enabled(False)
      torch.zeros(1, device="cuda")

      def build(device):
          kind = {"device": device, "dtype": torch.bfloat16}
          return nn.Sequential(
              nn.LayerNorm(4096, **kind),
              nn.Linear(4096, 16384, **kind),
              nn.GELU(),
              nn.Linear(16384, 4096, **kind),
          )

      def run(model, prompt):
          x = torch.randn(8, 4096, generator=torch.Generator().manual_seed(prompt))
          return model(x.to("cuda", torch.bfloat16))`,
      { path },
    );
    const expected = await reference.run(`
      save_file(build("cuda").state_dict(), path)
      model = build("cuda")
      model.load_state_dict(load_file(path))
      [run(model, prompt).cpu().view(torch.uint8).numpy().tobytes() for prompt in range(4)]`);
    expect(new Set(expected.map((bytes) => bytes.toString('hex')))).to.have.length(4);

    const context = owned(createContext());
    const weights = await loadSafetensors(context, path);
    expect(weights.type).to.equal('cuda');
    expect(weights.byteLength).to.be.above(4 * slack);
    const { key, expectImporters } = shareCounting(weights);

    const freeWithOneCopy = gpuFreeBytes();
    const allocatedByTorch = await onAll(
      workers,
      `
      allocated = torch.cuda.memory_allocated()
      model = build("meta")
      with memlane.open(key) as memory:
          state = {name: torch.from_dlpack(view) for name, view in tensor_views(memory).items()}
      model.load_state_dict(state, assign=True)
      del state
      torch.cuda.memory_allocated() - allocated`,
      { key },
    );
    expect(allocatedByTorch).to.deep.equal([0, 0, 0, 0]);
    expect(freeWithOneCopy - gpuFreeBytes(), 'what four workers took').to.be.below(slack);
    await expectImporters(workers);

    const runAndCompare = async (worker, prompt) => {
      const share = 'result = run(model, prompt); shared = memlane.share(result); shared.key';
      const output = await context.open(await worker.run(share, { prompt }));
      expect(output).to.include({ type: 'cuda', transport: 'cuda_ipc' });
      expectBytes(await readBytes(context, output), expected[prompt], `prompt ${prompt}'s bytes`);
      // These are the tensor's own bytes: a change to it shows here.
      await worker.run('result.zero_(); torch.cuda.synchronize()');
      expectBytes(await readBytes(context, output), Buffer.alloc(output.byteLength));
      output.release();
      await worker.run('shared.revoke(timeout=15)');
    };
    await Promise.all(workers.map(runAndCompare));

    const [victim, ...rest] = workers;
    await Promise.all([victim.kill(), reference.kill()]);
    await expectImporters(rest);
    weights.release();
    await weights.released;
    await Promise.all(rest.map(runAndCompare));

    // The workers are the last holders, and stay alive for now.
    const freeWhileHeld = gpuFreeBytes();
    await onAll(rest, 'del model; gc.collect()');
    await eventually(() => {
      const returned = gpuFreeBytes() - freeWhileHeld;
      expect(returned, 'what came back with the last tensor').to.be.above(
        weights.byteLength - slack,
      );
    });

    for (const [i, ending] of (await Promise.all(rest.map((peer) => peer.finish()))).entries())
      expect(ending, rest[i].stderr).to.deep.equal([0, null]);
    context.release();
    await context.released;
    await eventually(() => expect(freeAtFirst - gpuFreeBytes(), 'still taken').to.be.below(slack));
  });
});
