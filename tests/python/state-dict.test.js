// Python's tensor sets with NumPy's and PyTorch's own tensors.
import { expect } from 'chai';
import { testContext } from '../support/cleanup.js';
import { needsRealGpu, withoutGpu } from '../support/driver.js';
import { eventually, expectRejection } from '../support/expectations.js';
import { encode, stored, storedTypes, write } from '../tensor-sets/support/safetensors.js';
import { PythonPeer } from './support/python-peer.js';
import { needsModules } from './support/python.js';
import { scratchFolder } from './support/scratch.js';

describe("Python's share_tensors", () => {
  it('copies ordinary host arrays once, so that those which overlap still do', async function () {
    needsModules(this, 'numpy');
    const python = new PythonPeer({ env: withoutGpu });
    const source = `
      import asyncio, numpy
      random = numpy.random.default_rng()
      w, frozen = random.random((50, 40)), numpy.frombuffer(random.bytes(9), "u1")
      arrays = {"w": w, "columns": w[3:, 5::2].T, "frozen": frozen, "other": random.random(3, "f4"), "none": w[:0]}
      shared = memlane.share_tensors(arrays)
      with asyncio.run(memlane.open_tensors_async(shared.key)) as opened:
          got = {name: numpy.asarray(view) for name, view in opened.items()}
      same = all(numpy.array_equal(got[name], array) for name, array in arrays.items())
      got["w"][3, 5] = -1
      [same, got["columns"][0, 0], bool(w[3, 5] == -1), shared.nbytes < w.nbytes + 2048, len(shared.importers)]`;
    expect(await python.run(source)).to.deep.equal([true, -1, false, true, 1]);
    await python.run('del got; shared.revoke(timeout=15)');
  });

  it('does not take an invalid GPU address for host memory', () => {
    const source =
      'from raw_cuda import *; use_gpu(); memlane.share_tensors({"w": Array(4096, (8,))})';
    return expectRejection(new PythonPeer().run(source), 'UNSUPPORTED', 'not in GPU memory');
  });

  it('names the tensor or the argument that it cannot share', async () => {
    const python = new PythonPeer({ env: withoutGpu });
    await python.run(
      'memory = memlane.allocate(8); key = memory.share().key; set_key = memlane.share_tensors({}).key',
    );
    for (const [call, cause, code = 'INVALID_PARAM'] of [
      ['share_tensors([memory])', 'tensors must be a dict'],
      ['share_tensors({1: memory})', 'Each name'],
      ['share_tensors({"ok": memory, "extra_state": {}})', "tensors['extra_state']: tensor must"],
      ['share_tensors({"w": memlane.open(key)})', "tensors['w']: Only the", 'UNSUPPORTED'],
      ['share_tensors({}, metadata={"loss": float("nan")})', 'metadata must'],
      ['share_tensors({}, metadata="text")', 'metadata must'],
      ['open(set_key)', 'pass it to open_tensors()', 'INVALID_KEY'],
      ['open_channel(set_key)', 'pass it to open_tensors()', 'INVALID_KEY'],
      ['open_tensors(key)', 'pass it to open()', 'INVALID_KEY'],
    ]) {
      await expectRejection(python.run(`memlane.${call}`), code, cause);
    }
  });
});

describe('memlane.torch.state_dict', () => {
  const build = `
    import gc, torch
    from torch import nn

    def build():
        model = nn.Sequential(nn.Embedding(3000, 2048), *(nn.Linear(2048, 2048) for _ in range(6)), nn.BatchNorm1d(2048), nn.Linear(2048, 3000))
        model[-1].weight = model[0].weight
        return model.eval().requires_grad_(False)

    def run(model):
        return model(torch.arange(8, device=model[0].weight.device)).cpu().numpy().tobytes()`;

  for (const [allocator, device, settings] of [
    ['the default allocator', 'cuda', ''],
    ['expandable segments', 'cuda', 'expandable_segments:True'],
    ['the CPU', 'cpu', ''],
  ]) {
    it(`takes a model's state dict as it is, from ${allocator}`, async function () {
      needsRealGpu(this);
      needsModules(this, 'torch', 'numpy');
      const [owner, worker] = [settings, ''].map(
        (PYTORCH_CUDA_ALLOC_CONF) => new PythonPeer({ env: { PYTORCH_CUDA_ALLOC_CONF } }),
      );
      await Promise.all([owner, worker].map((peer) => peer.run(build, { device })));
      const [key, expected] = await owner.run(`
        with torch.device(device):
            model = build()
        shared = memlane.share_tensors(model.state_dict())
        [shared.key, run(model)]`);
      const load = `
        with torch.device("meta"):
            model = build()
        model.load_state_dict(memlane.torch.state_dict(key), assign=True)
        taken = torch.cuda.memory_allocated()
        own_storage = model[1].bias.untyped_storage().nbytes() == model[1].bias.nbytes
        [taken, own_storage, model[0].weight.data_ptr() == model[-1].weight.data_ptr(), run(model)]`;
      expect(await worker.run(load, { key })).to.deep.equal([0, true, true, expected]);

      await owner.run('model[0].weight.mul_(2); torch.cuda.synchronize()');
      const now = device === 'cpu' ? expected : await owner.run('run(model)');
      expect(await worker.run('run(model)')).to.deep.equal(now);
      await worker.run('del model; gc.collect()');
      await eventually(async () => expect(await owner.run('len(shared.importers)')).to.equal(0));
    });
  }

  it("gives a checkpoint's tensors as the safetensors library does", async function () {
    needsRealGpu(this);
    needsModules(this, 'torch', 'safetensors');
    const types = Object.keys(storedTypes).filter((dtype) => !dtype.startsWith('F6'));
    const tensors = [
      ...types.map((dtype) => stored(dtype, dtype, [3, 8])),
      stored('scalar', 'F32', []),
      stored('empty', 'F32', [2, 0]),
    ];
    const [context, folder, python] = [testContext(), scratchFolder(), new PythonPeer()];
    const share = async (path) => (await context.loadTensors(path)).share({ access: 'read' });
    const path = write(folder, 'all', encode(tensors));
    const source = `
      import torch
      from safetensors.torch import load_file
      def describe(state):
          return {
              name: [str(t.dtype), t.shape, bytes(t.reshape(-1).view(torch.uint8).tolist())]
              for name, t in state.items()
          }
      [describe(memlane.torch.state_dict(key)), describe(load_file(path))]`;
    const [ours, theirs] = await python.run(source, { path, key: await share(path) });
    expect(ours).to.deep.equal(theirs);
    expect(Object.keys(ours)).to.have.length(tensors.length);

    const key = await share(write(folder, 'six', encode([stored('six', 'F6_E2M3', [4])])));
    await expectRejection(
      python.run('memlane.torch.state_dict(key)', { key }),
      'UNSUPPORTED',
      "'six'",
    );
  });
});
