// PyTorch's odd tensors and memlane's pool, on a real GPU. unit/ has their stand-in forms.
import { expect } from 'chai';
import { pattern, readBytes } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsRealGpu } from '../support/driver.js';
import { eventually, expectBytes } from '../support/expectations.js';
import { PythonPeer } from './support/python-peer.js';
import { needsModules } from './support/python.js';

const data = pattern(1 << 20);

const prelude = `
import contextlib, threading, torch
from memlane._mapping import mapping_at
upload = lambda: torch.frombuffer(bytearray(data), dtype=torch.uint8).cuda()
is_ours = lambda tensor: mapping_at(tensor.data_ptr()) is not None
started = upload()  # PyTorch reports nothing as pinned until it has started CUDA.`;

const oddTensors = `
def odd_tensors(flat):
    typed = lambda dtype, *shape: flat.view(dtype)[: torch.Size(shape).numel()].view(shape)
    yield typed(torch.float32, 4)[3]
    yield (flat[:9] > 99)[1:] if flat.is_cuda else flat[1:9]
    yield typed(torch.float32, 0, 8)
    yield typed(torch.float16, 2, 4, 3, 8).permute(0, 2, 1, 3)
    yield typed(torch.float32, 2, 4, 4, 3).permute(0, 3, 1, 2)
    yield typed(torch.bfloat16, 6, 8, 4)[1:5, 2:4]
    yield typed(torch.int64, 1, 5).expand(7, 5)
    for name in "e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu".split():
        yield typed(getattr(torch, f"float8_{name}"), 4, 8).T
    yield typed(torch.float4_e2m1fn_x2, 4, 8)[:, 2:6]
    yield typed(torch.complex32, 3, 2)

def bits(tensor):
    integer = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    return tensor.view(integer[tensor.element_size()]).tolist()

def check(flat):
    for tensor in odd_tensors(flat):
        with memlane.share(tensor) as shared, memlane.open(shared.key) as memory:
            for copy in (False, True):
                seen = torch.from_dlpack(memory.tensor().__dlpack__(copy=copy))
                facts = [(t.dtype, t.shape, t.device, bits(t)) for t in (seen, tensor)]
                assert facts[0] == facts[1], facts

host = memlane.allocate(len(data), type="host")
host.write(data)
check(torch.from_dlpack(host))`;

const payloadTensors = `
import gc, memlane.torch

def code_of(call):
    try:
        call()
    except memlane.MemlaneError as error:
        return error.code

def check(kind):
    channel = memlane.create_channel(4096, type=kind)
    inbox = memlane.open_channel(channel.share().key)
    with channel.reserve(256) as _, channel.reserve(240) as slot:
        slot.view().write(data[:240])
        channel.send(slot)
    message = inbox.receive()
    for dtype, shape in [("uint8", None), (torch.int32, None), ("int16", [4, 5, 2]), ("int64", ()), ("int8", (0, 3))]:
        ours, theirs = memlane.torch.as_tensor(message, dtype, shape), torch.from_dlpack(message.view(dtype, shape))
        facts = [(t.dtype, t.shape, t.stride(), t.device, t.data_ptr(), t.tolist()) for t in (ours, theirs)]
        assert facts[0] == facts[1], facts
    del ours, theirs
    weights = torch.ones(60, device=memlane.torch.as_tensor(message).device, requires_grad=True)
    (memlane.torch.as_tensor(message, "float32") * weights).sum().backward()
    sent = torch.frombuffer(bytearray(data[:240]), dtype=torch.float32)
    torch.testing.assert_close(weights.grad.cpu(), sent, equal_nan=True)

    mistakes = [(message, "int32", 61), (message, "complex128", [-1]), (message, "float6_e2m3fn", 4), (message, []), (b"",)]
    codes = [code_of(lambda: memlane.torch.as_tensor(*each)) for each in mistakes]
    assert codes == ["OUT_OF_RANGE", "INVALID_PARAM", "UNSUPPORTED", "INVALID_PARAM", "INVALID_PARAM"], codes

    part = memlane.torch.as_tensor(message)[40:].view(10, 20).T
    message.release()
    assert code_of(lambda: memlane.torch.as_tensor(message)) == "RELEASED"
    gc.collect()
    assert code_of(lambda: channel.reserve(4096, timeout=0.2)) == "TIMED_OUT"
    assert bytes(part.T.flatten().tolist()) == data[40:240]
    del part
    with channel.reserve(4096, timeout=15) as slot:
        slot.view().write(data[:4096])
        channel.send(slot)
    kept = memlane.torch.as_tensor(inbox.receive())
    inbox.release()
    channel.release()
    assert bytes(kept.tolist()) == data[:4096]
    return kept`;

describe('PyTorch on a real GPU', () => {
  const test = (title, body) =>
    it(title, async function () {
      needsRealGpu(this);
      needsModules(this, 'torch');
      const python = new PythonPeer({
        env: { PYTORCH_CUDA_ALLOC_CONF: 'expandable_segments:True,max_split_size_mb:512' },
      });
      await python.run(prelude, { data });
      await body(python, testContext());
      python.process.stdin.end();
      expect(await python.exited, python.stderr).to.deep.equal([0, null]);
      expect(python.stderr).not.to.match(/Exception ignored|Fatal/);
    });

  test('shares odd tensors from the host, pinned or not, and from the pool', async (python) => {
    await python.run(oddTensors);
    const pinned =
      'tensor = torch.from_dlpack(host); [tensor.is_pinned(), host.pin(), tensor.is_pinned()]';
    expect(await python.run(pinned)).to.deep.equal([false, true, true]);
    await python.run('check(tensor)');
    await python.run('with memlane.torch.pool(): check(upload())');
    await python.run('check(upload())');
  });

  test("makes tensors of a channel's messages, which hold them as DLPack's do", async (python) => {
    await python.run(payloadTensors);
    const source = 'kept = [check("host"), check("cuda")]; [each.is_cuda for each in kept]';
    expect(await python.run(source)).to.deep.equal([false, true]);
  });

  test('allocates from the pool only inside it, nested and on many threads', async (python) => {
    const seen = await python.run(`
      def work():
          for i in range(20):
              with memlane.torch.pool():
                  made.append(torch.full((3 << 20,), i, dtype=torch.uint8, device="cuda"))
              torch.cuda.memory_allocated()

      made = []
      with memlane.torch.pool():
          outer = upload()
          with memlane.torch.pool(isolated=True):
              apart = [torch.ones(8, device="cuda") for _ in range(2)]
          threads = [threading.Thread(target=work) for _ in range(3)]
          for thread in threads: thread.start()
          for thread in threads: thread.join()
      settings = torch.cuda.memory._snapshot()["allocator_settings"]
      {
          "ours": all(map(is_ours, [outer, *apart, *made])),
          "outside": is_ours(upload()),
          "segments": len({mapping_at(each.data_ptr()) for each in apart}),
          "sum": sum(each[-1].item() for each in made),
          "settings": [settings[name] for name in ("expandable_segments", "max_split_size")],
      }`);
    expect(seen).to.deep.equal({
      ...{ ours: true, outside: false, segments: 2 },
      ...{ sum: 570, settings: [true, 512 << 20] },
    });
    const replayed = await python.run(`
      graph = torch.cuda.CUDAGraph()
      with memlane.torch.pool(), torch.cuda.graph(graph):
          doubled = apart[0] * 2
      graph.replay()
      [is_ours(doubled), doubled.sum().item()]`);
    expect(replayed).to.deep.equal([false, 16]);
  });

  test("keeps a pool's block for its importer, and after its owner's exit", async (python, context) => {
    const share = 'with memlane.torch.pool(): shared = memlane.share(upload())\nshared.key';
    const memory = await context.open(await python.run(share));
    await python.run(`
      shared.release()
      with memlane.torch.pool():
          others = [torch.zeros(len(data), dtype=torch.uint8, device="cuda") for _ in range(8)]
      memlane.torch.empty_cache()
      torch.cuda.synchronize()`);
    expectBytes(await readBytes(context, memory), data);
    await python.finish();
    expectBytes(await readBytes(context, memory), data);
  });

  test('survives running out of memory, and gives segments back', async (python, context) => {
    const [failed, key] = await python.run(`
      failed = True
      with contextlib.suppress(torch.OutOfMemoryError), memlane.torch.pool():
          torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
          failed = False
      with memlane.torch.pool():
          tensor = upload()
      address, shared = tensor.data_ptr(), memlane.share(tensor)
      del tensor
      [failed, shared.key]`);
    const memory = await context.open(key);
    const isMapped = 'shared.release(); memlane.torch.empty_cache(); bool(mapping_at(address))';
    expect([failed, await python.run(isMapped)]).to.deep.equal([true, true]);
    memory.release();
    await eventually(async () => expect(await python.run(isMapped)).to.equal(false));
  });
});
