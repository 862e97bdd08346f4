// PyTorch, CuPy and JAX, which need a real GPU.
import { createHash } from 'node:crypto';
import { expect } from 'chai';
import { granule, poke, virtual } from '../cuda/support/foreign.js';
import { pattern, readBytes } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsRealGpu, onStandIn } from '../support/driver.js';
import { eventually, expectBytes, expectRejection, isPending } from '../support/expectations.js';
import { PythonPeer } from './support/python-peer.js';
import { hasModules, needsModules } from './support/python.js';

const bytesOf = (array) => Buffer.from(array.buffer);
const digestOf = (bytes) => createHash('sha256').update(bytes).digest('hex');
const expandable = { PYTORCH_CUDA_ALLOC_CONF: 'expandable_segments:True' };

describe('Python GPU libraries', () => {
  const peers = {};

  // Importing takes seconds, so the interpreters start together and serve all the tests.
  before(async () => {
    if (onStandIn) return;
    const start = (name, module, env) => {
      if (!hasModules(module)) return undefined;
      peers[name] = new PythonPeer({ env, lasting: true });
      return peers[name].run(`import hashlib, numpy, ${module}`);
    };
    await Promise.all([
      start('torch', 'torch'),
      start('expandable', 'torch', expandable),
      start('withoutIpc', 'torch', { ...expandable, TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC: '0' }),
      start('jax', 'jax', { XLA_PYTHON_CLIENT_PREALLOCATE: 'false' }),
      start('cupy', 'cupy'),
    ]);
  });

  after(() => Promise.all(Object.values(peers).map((peer) => peer.kill())));

  const testWith = (module) => (title, test) =>
    it(title, async function () {
      needsRealGpu(this);
      needsModules(this, module);
      await test(peers[module], testContext());
    });

  describe('PyTorch', () => {
    const test = testWith('torch');

    for (const method of ['vmm', 'legacy']) {
      test(`computes in bfloat16 in Node's ${method} memory`, async (python, context) => {
        const memory = context.allocate(4096, { method });
        const [one, two, three, six] = [0x3f80, 0x4000, 0x4040, 0x40c0];
        await context.copy(Uint16Array.of(one, three, one, three), memory.region(256, 8));
        const key = memory.share();
        const seen = await python.run(
          `
          with memlane.open(key) as memory:
              view = memory.view(torch.bfloat16, (2, 2), offset=256)
              tensor = torch.from_dlpack(view)
              seen = [str(tensor.device), tensor.data_ptr() - view.address, tensor.tolist()]
              tensor *= 2
              memory.counter(0).add(1)
          del tensor
          seen`,
          { key },
        );
        const rows = [1, 3];
        expect(seen).to.deep.equal(['cuda:0', 0, [rows, rows]]);
        expect(await memory.counter(0).read()).to.equal(1n);
        const doubled = bytesOf(Uint16Array.of(two, six, two, six));
        expectBytes(await readBytes(context, memory.region(256, 8)), doubled);
        await memory.revoke(key);
      });
    }

    test("adds to a counter only after a stream's work", async (python, context) => {
      const memory = context.allocate(4096);
      const done = python.run(
        `
        with memlane.open(key) as memory:
            stream = torch.cuda.Stream()
            with torch.cuda.stream(stream):
                tensor = torch.from_dlpack(memory.view("uint8", 4, offset=256))
                tensor.fill_(1)
                torch.cuda._sleep(200_000_000)
                tensor.fill_(7)
            memory.counter(0).add(1, stream=stream)
        del tensor`,
        { key: memory.share() },
      );
      const read = memory
        .counter(0)
        .wait(1n)
        .then(() => readBytes(context, memory.region(256, 4)));
      const [bytes] = await Promise.all([read, done]);
      expect([...bytes]).to.deep.equal([7, 7, 7, 7]);
    });

    for (const [title, madeOn] of Object.entries({
      "waits for a tensor's queued work before it unmaps": 'stream',
      'waits for a stream that was not current when the tensor was made':
        'torch.cuda.default_stream()',
    })) {
      test(title, async (python, context) => {
        const memory = context.allocate(4096);
        const key = memory.share();
        await python.run(
          `
          stream = torch.cuda.Stream()
          with torch.cuda.stream(${madeOn}):
              tensor = torch.from_dlpack(memlane.open(key))
          with torch.cuda.stream(stream):
              tensor.fill_(1)
              torch.cuda._sleep(600_000_000)
              tensor.fill_(9)
          del tensor`,
          { key },
        );
        await memory.revoke(key);
        expectBytes(await readBytes(context, memory), Buffer.alloc(4096, 9));
        await python.run('torch.cuda.synchronize()');
      });
    }

    for (const method of ['vmm', 'legacy']) {
      test(`keeps a graph capture valid while ${method} memory is used and dropped`, async (python, context) => {
        const memory = context.allocate(4096, { method });
        const key = memory.share();
        await python.run(
          `
          from concurrent.futures import ThreadPoolExecutor

          def use_memory():
              for memory in (memlane.open(key), memlane.allocate(4096)):
                  memory.counter(0).add()
                  memory.counter(0).wait(1)
                  memory.write(memory.read())
                  memory.release()

          x = torch.zeros(8, device="cuda").add_(1)
          dropped = torch.from_dlpack(memlane.open(key))
          released = memlane.open(key)
          torch.from_dlpack(released).sum().item()
          graph = torch.cuda.CUDAGraph()
          capture = torch.cuda.graph(graph)
          capture.__enter__()
          x += 1`,
          { key },
        );
        try {
          await python.run(`
            del dropped
            released.release()
            with ThreadPoolExecutor(1) as pool:
                pool.submit(use_memory).result()`);
          await memory.revoke(key);
        } finally {
          await python.run('capture.__exit__(None, None, None)');
        }
        expect(await python.run('graph.replay(); graph.replay(); x[0].item()')).to.equal(3);
        await python.run('del x, graph, capture');
      });
    }

    test('shares a tensor from the middle of a cached block', async (python, context) => {
      const [key, offsetInBlock] = await python.run(`
        allocated_at_first = torch.cuda.memory_allocated()
        left = torch.full((1000,), -1, dtype=torch.int32, device="cuda")
        whole = torch.arange(1000, dtype=torch.int32, device="cuda")
        right = torch.full((1000,), -1, dtype=torch.int32, device="cuda")
        tensor = whole[100:400].view(3, 100)
        starts = [segment["address"] for segment in torch.cuda.memory_snapshot()]
        offset = tensor.data_ptr() - max(s for s in starts if s <= tensor.data_ptr())
        shared = memlane.share(tensor)
        [shared.key, offset]`);
      expect(offsetInBlock).to.be.above(400);
      const memory = await context.open(key);
      const counting = Int32Array.from({ length: 300 }, (_, i) => 100 + i);
      expectBytes(await readBytes(context, memory), bytesOf(counting));

      await context.copy(new Int32Array(300).fill(-5), memory);
      const around = await python.run(
        '[whole[[99, 100, 399, 400]].tolist(), left.unique().tolist(), right.unique().tolist()]',
      );
      expect(around).to.deep.equal([[99, -5, -5, 400], [-1], [-1]]);

      // PyTorch would hand these bytes out again at once, if they were free.
      const stillAllocated = 'torch.cuda.memory_allocated() - allocated_at_first';
      await python.run(`
        del left, whole, right, tensor
        shared.release()
        others = [torch.zeros(1000, dtype=torch.int32, device="cuda") for _ in range(16)]
        torch.cuda.synchronize()
        del others`);
      expect(await python.run(stillAllocated)).to.equal(4096);
      expectBytes(await readBytes(context, memory), bytesOf(new Int32Array(300).fill(-5)));
      expect(memory.ownerGone.aborted).to.equal(true);
      memory.release();
      await eventually(async () => expect(await python.run(stillAllocated)).to.equal(0));
    });

    test("keeps a shared tensor's bytes after its data is replaced", async (python, context) => {
      const data = pattern(1 << 20);
      const key = await python.run(
        `
        tensor = torch.frombuffer(bytearray(data), dtype=torch.uint8).cuda()
        shared = memlane.share(tensor)
        tensor.data = tensor.data.cpu()
        others = [torch.zeros(len(data), dtype=torch.uint8, device="cuda") for _ in range(8)]
        torch.cuda.synchronize()
        del others
        shared.key`,
        { data },
      );
      expectBytes(await readBytes(context, await context.open(key)), data);
      const resize = 'torch.from_dlpack(memlane.allocate(64)).untyped_storage().resize_(0)';
      expect(await python.run(resize).catch(String)).to.include('not resizable');
    });

    test('shares a tensor only once the current stream has written it', async (python, context) => {
      const key = await python.run(`
        with torch.cuda.stream(torch.cuda.Stream()):
            tensor = torch.full((4,), 1, dtype=torch.uint8, device="cuda")
            torch.cuda._sleep(200_000_000)
            tensor.fill_(5)
            shared = memlane.share(tensor)
            is_written = torch.cuda.current_stream().query()
        assert is_written
        shared.key`);
      expect([...(await readBytes(context, await context.open(key)))]).to.deep.equal([5, 5, 5, 5]);
    });

    test('keeps host memory mapped for a tensor from torch.frombuffer', async (python, context) => {
      const [memory, data] = [context.allocate(4096, { type: 'host' }), pattern(4096)];
      await context.copy(data, memory);
      const key = memory.share();
      await python.run(
        `
        import sys
        buffer = memlane.open(key) if sys.version_info >= (3, 12) else memlane.open(key).memoryview()
        tensor = torch.frombuffer(buffer, dtype=torch.uint8)
        del buffer`,
        { key },
      );
      const revoked = memory.revoke(key);
      expect(await isPending(revoked, 150)).to.equal(true);
      expectBytes(await python.run('tensor.numpy().tobytes()'), data);
      await python.run('del tensor');
      await revoked;
    });

    test('takes an empty view', async (python) => {
      const take = 'torch.from_dlpack(memlane.allocate(64).view("float32", (0, 8), offset=64))';
      const seen = await python.run(`tensor = ${take}; [str(tensor.device), *tensor.shape]`);
      expect(seen).to.deep.equal(['cuda:0', 0, 8]);
    });

    test('refuses what cannot be shared, and says how to fix it', async (python) => {
      const share = (peer, tensor) => peer.run(`memlane.share(${tensor})`);
      const matrix = 'torch.ones(4, 6, device="cuda")';
      await expectRejection(share(python, `${matrix}.requires_grad_()`), 'UNSUPPORTED', 'detach');
      await expectRejection(share(python, `${matrix}.cpu()`), 'UNSUPPORTED', 'memlane.allocate');
      const cure = 'TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC=1';
      await expectRejection(share(peers.withoutIpc, matrix), 'UNSUPPORTED', cure);
    });

    test('shares from expandable segments by copying into allocated memory', async (_, context) => {
      const key = await peers.expandable.run(`
        tensor = torch.from_dlpack(memlane.allocate(1024).view("int32", 3, offset=512))
        tensor.copy_(torch.arange(3, device="cuda") + 7)
        memlane.share(tensor).key`);
      const bytes = await readBytes(context, await context.open(key));
      expectBytes(bytes, bytesOf(Int32Array.of(7, 8, 9)));
    });
  });

  describe("PyTorch's expandable segments", () => {
    const test = testWith('torch');
    const digest = (tensor) => `hashlib.sha256((${tensor} + 0).cpu().numpy()).hexdigest()`;
    const shareRandom = (nbytes) =>
      peers.expandable.run(
        `
        before = torch.empty(3 << 20, dtype=torch.uint8, device="cuda")
        tensor = torch.randint(256, (nbytes,), dtype=torch.uint8, device="cuda")
        shared = memlane.share(tensor)
        [shared.key, ${digest('tensor')}]`,
        { nbytes },
      );
    const digestOfKey = `
      with memlane.open(key) as memory:
          seen = ${digest('torch.from_dlpack(memory)')}
      seen`;

    // The small one lies in one chunk, and the large one takes two batches.
    for (const nbytes of [5000, 200_000_001]) {
      test(`share ${nbytes} bytes with Node, PyTorch and their owner`, async (python, context) => {
        const [key, expected] = await shareRandom(nbytes);
        for (const peer of [python, peers.expandable])
          expect(await peer.run(digestOfKey, { key })).to.equal(expected);
        const memory = await context.open(key);
        expect(digestOf(await readBytes(context, memory))).to.equal(expected);
        const bytes = pattern(nbytes);
        await context.copy(bytes, memory);
        expect(await peers.expandable.run(digest('tensor'))).to.equal(digestOf(bytes));
        await peers.expandable.run('shared.release()');
      });
    }

    test('keep the chunks of a key after PyTorch has unmapped them', async (_, context) => {
      const [key, expected] = await shareRandom(100 << 20);
      await peers.expandable.run('tensor.untyped_storage().resize_(0); torch.cuda.empty_cache()');
      expect(digestOf(await readBytes(context, await context.open(key)))).to.equal(expected);
      await peers.expandable.run('shared.release()');
    });

    test('share more chunks than either process may open fds', async (python) => {
      for (const peer of [python, peers.expandable]) {
        await peer.run(`
          import resource
          resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))`);
      }
      const [key, marks] = await peers.expandable.run(`
        tensor = torch.empty((1100, 20 << 20), dtype=torch.uint8, device="cuda")
        tensor[:, 0] = torch.randint(256, (1100,), dtype=torch.uint8, device="cuda")
        shared = memlane.share(tensor)
        [shared.key, tensor[:, 0].tolist()]`);
      const read = `
        with memlane.open(key) as memory:
            seen = torch.from_dlpack(memory.tensor())[:, 0].tolist()
        seen`;
      expect(await python.run(read, { key })).to.deep.equal(marks);
      await peers.expandable.run('shared.revoke(30); del tensor, shared; torch.cuda.empty_cache()');
    });

    test('open the chunks that Node has wrapped', async (_, context) => {
      const bytes = pattern(9 * granule);
      const address = virtual(Array(10).fill({ shareable: true })) + 4096n;
      poke(address, bytes);
      const key = context.wrap(address, bytes.length).share();
      expect(await peers.expandable.run(digestOfKey, { key })).to.equal(digestOf(bytes));
    });
  });

  describe("Transfers of PyTorch's tensors", () => {
    const test = testWith('torch');
    const caches = `
      def cache():
          return [torch.randn(2, 64, 16, 8, 128, dtype=torch.bfloat16, device="cuda") for _ in range(4)]

      def stacked(layers):
          return memlane.stack_blocks([memlane.blocks(layer, axis=1) for layer in layers])

      ids, slots = torch.randperm(64)[:48], torch.randperm(64)[:48]`;

    test("put a head split into another process's expandable segments", async (python) => {
      const [receiver, sender] = [peers.expandable, python];
      await Promise.all([receiver, sender].map((peer) => peer.run(caches)));
      const keys = await receiver.run(`
        target = [layer[:, :, :, :2].contiguous() for layer in cache()]
        shared = [memlane.share(layer) for layer in target]
        [each.key for each in shared]`);
      const digest = (layers, indices) =>
        `hashlib.sha256(torch.stack(${layers})[:, :, ${indices}].contiguous().view(torch.uint8).cpu().numpy()).hexdigest()`;
      const [slots, expected] = await sender.run(
        `
        source = [layer[:, :, :, 2:4] for layer in cache()]
        opened = [memlane.open(key) for key in keys]
        local = memlane.create_local_mem_list(stacked(source))
        with memlane.create_remote_mem_list(stacked(each.tensor() for each in opened)) as remote:
            memlane.put(local, remote, local_indices=ids, remote_indices=slots).wait()
        del opened
        [slots.tolist(), ${digest('source', 'ids')}]`,
        { keys },
      );
      expect(await receiver.run(digest('target', 'slots'), { slots })).to.equal(expected);
      await receiver.run('for each in shared: each.revoke(30)');
    });

    for (const pool of [
      'torch.from_dlpack(memlane.allocate(64 << 18, type="host").view("bfloat16", (64, 1 << 17)))',
      'torch.empty(64, 1 << 17, dtype=torch.bfloat16, pin_memory=True)',
      'torch.empty(64, 1 << 17, dtype=torch.bfloat16)',
    ]) {
      test(`offload behind the current stream's work to ${pool}`, async (python) => {
        await python.run(caches);
        const outcome = await python.run(`
          source, fresh, back = cache(), cache(), cache()
          here, again = (memlane.create_local_mem_list(stacked(each)) for each in (source, back))
          remote = memlane.create_remote_mem_list(memlane.blocks(${pool}))
          torch.cuda.synchronize()
          with torch.cuda.stream(torch.cuda.Stream()):
              torch.cuda._sleep(400_000_000)
              for layer, values in zip(source, fresh):
                  layer.copy_(values)
              offload = memlane.put(here, remote, local_indices=ids, remote_indices=slots)
              was_done = offload.done
              memlane.get(again, remote, local_indices=ids, remote_indices=slots).wait()
          [was_done, all(torch.equal(a[:, ids], b[:, ids]) for a, b in zip(back, fresh))]`);
        expect(outcome).to.deep.equal([false, true]);
      });
    }

    test('hold a tensor that PyTorch would reuse, and refuse indices on the GPU', async (python) => {
      const isEqual = await python.run(`
        source, stream = torch.randn(512, 512, device="cuda"), torch.cuda.Stream()
        expected, target = source.T.contiguous(), torch.empty_like(source)
        local = memlane.create_local_mem_list([target])
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000)
        transfer = memlane.copy(source.T, target, stream=stream)
        del source
        others = [torch.ones_like(target) for _ in range(64)]
        transfer.wait()
        torch.equal(target, expected)`);
      expect(isEqual).to.equal(true);
      const put = `memlane.put(local, memlane.create_remote_mem_list([expected]), local_indices=torch.tensor([0]).cuda())`;
      await expectRejection(python.run(put), 'INVALID_PARAM', 'in GPU memory');
    });
  });

  describe('JAX', () => {
    const test = testWith('jax');

    test('shares an array with Node, and takes the chunks that Node has wrapped', async (python, context) => {
      const data = pattern(2 * granule);
      const share = `
        array = jax.device_put(numpy.frombuffer(data, "uint8"))
        memlane.share(array, access="read").key`;
      const memory = await context.open(await python.run(share, { data }));
      expectBytes(await readBytes(context, memory), data);

      const address = virtual(Array(2).fill({ shareable: true }));
      const wrapped = context.wrap(address, data.length);
      await context.copy(memory, wrapped);
      const take = 'numpy.asarray(jax.numpy.from_dlpack(memlane.open(key))).tobytes()';
      expectBytes(await python.run(take, { key: wrapped.share() }), data);
    });
  });

  describe('CuPy', () => {
    const test = testWith('cupy');
    const [first, second] = [pattern(1000, 1), pattern(1000, 2)];

    for (const take of ['asarray', 'from_dlpack']) {
      test(`takes Node's memory with ${take}, and holds it`, async (python, context) => {
        const memory = context.allocate(4096);
        const region = memory.region(512, 1000);
        await context.copy(first, region);
        const key = memory.share();
        const [offset, bytes] = await python.run(
          `
          with memlane.open(key) as memory:
              array = cupy.${take}(memory.view(cupy.uint16, (5, 100), offset=512))
              offset = array.data.ptr - memory.address
          before = array.get().tobytes()
          array.set(numpy.frombuffer(second, "uint16").reshape(5, 100))
          del array
          [offset, before]`,
          { key, second },
        );
        expect(offset).to.equal(512);
        expectBytes(bytes, first);
        await memory.revoke(key);
        expectBytes(await readBytes(context, region), second);
      });
    }

    test('copies a transposed array on its stream', async (python) => {
      const isEqual = await python.run(`
        with cupy.cuda.Stream(non_blocking=True) as stream:
            source, target = cupy.random.rand(300, 200), cupy.empty((200, 300))
            memlane.copy(source.T, target, stream=stream)
            is_equal = bool((target == source.T).all())
        is_equal`);
      expect(isEqual).to.equal(true);
    });

    test('shares part of an array from its pool', async (python, context) => {
      const share = 'memlane.share(cupy.asarray(numpy.frombuffer(first, "uint8"))[24:124]).key';
      const memory = await context.open(await python.run(share, { first }));
      expectBytes(await readBytes(context, memory), first.subarray(24, 124));
    });

    const overPointer = `
      def array_at(pointer, nbytes):
          memory = cupy.cuda.UnownedMemory(pointer, nbytes, None, 0)
          return cupy.ndarray((nbytes,), "uint8", cupy.cuda.MemoryPointer(memory, 0))`;

    test("opens Node's raw handle with ipcOpenMemHandle", async (python, context) => {
      const memory = context.allocate(1000, { method: 'legacy' });
      await context.copy(first, memory);
      await python.run(overPointer);
      const bytes = await python.run(
        `
        base = cupy.cuda.runtime.ipcOpenMemHandle(handle)
        array = array_at(base + offset, 1000)
        before = array.get().tobytes()
        array.set(numpy.frombuffer(second, "uint8"))
        cupy.cuda.runtime.deviceSynchronize()
        cupy.cuda.runtime.ipcCloseMemHandle(base)
        before`,
        { ...memory.cudaIpcHandle(), second },
      );
      expectBytes(bytes, first);
      expectBytes(await readBytes(context, memory), second);
    });

    test('gives Node a raw handle from ipcGetMemHandle', async (python, context) => {
      const [size, offset] = [4 << 20, 4096];
      await python.run(overPointer);
      const handle = await python.run(
        `
        base = cupy.cuda.runtime.malloc(size)
        array = array_at(base + offset, 1000)
        array.set(numpy.frombuffer(first, "uint8"))
        cupy.cuda.runtime.deviceSynchronize()
        cupy.cuda.runtime.ipcGetMemHandle(base)`,
        { size, offset, first },
      );
      const tooLong = { offset, byteLength: size - offset + 1 };
      await expectRejection(context.openCudaIpcHandle(handle, tooLong), 'OUT_OF_RANGE');
      const memory = await context.openCudaIpcHandle(handle, { offset, byteLength: 1000 });
      expectBytes(await readBytes(context, memory), first);
      await context.copy(second, memory);
      expectBytes(await python.run('array.get().tobytes()'), second);
    });
  });
});
