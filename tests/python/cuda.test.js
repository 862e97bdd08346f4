// Python's use of the CUDA driver, with no tensor library.
import { expect } from 'chai';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsStandIn, withoutGpu } from '../support/driver.js';
import { eventually, expectBytes, expectRejection, isPending } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { PythonPeer } from './support/python-peer.js';

const data = pattern(8192);

async function startPython(options) {
  const python = new PythonPeer(options);
  await python.run('import ctypes, os, weakref\nfrom raw_cuda import *', { data });
  return python;
}

/** The stand-in driver's live resource counts in that process. */
const heldBy = (python) =>
  python.run(`
    from stand_in import live_counts
    {name: count for name, count in live_counts().items() if count}`);

describe('Python and the CUDA driver', () => {
  it('shares part of a cuMemAlloc block, and keeps its array until importers close', async () => {
    const [context, python] = [testContext(), await startPython()];
    const key = await python.run(`
      use_gpu()
      address = allocate(data)
      array = Array(address + 1000, (30, 100), strides=(100, 1), stream=1)
      alive = weakref.ref(array)
      shared = memlane.share(array)
      del array
      shared.key`);
    const memory = await context.open(key);
    expectBytes(await readBytes(context, memory), data.subarray(1000, 4000));
    const inOwnProcess = 'with memlane.open(shared.key) as own: at = own.address - address\nat';
    expect(await python.run(inOwnProcess)).to.equal(1000);

    await python.run('shared.release()');
    await eventually(() => expect(memory.ownerGone.aborted).to.equal(true));
    await context.copy(Buffer.alloc(3000, 7), memory);
    expect(await python.run('alive() is not None')).to.equal(true);
    expectBytes(await python.run('read(address, 8192)'), Buffer.from(data).fill(7, 1000, 4000));
    memory.release();
    await eventually(async () => expect(await python.run('alive() is None')).to.equal(true));
  });

  it('shares a DLPack tensor in its own allocation, from its offset', async () => {
    const [context, python] = [testContext(), await startPython()];
    const key = await python.run(`
      with memlane.allocate(8192) as memory:
          memory.write(data)
          shared = memlane.share(memory.view("bfloat16", (4, 8), offset=4096))
      shared.key`);
    expectBytes(await readBytes(context, await context.open(key)), data.subarray(4096, 4160));
  });

  it("finds a tensor's allocation among many, without scanning them", async () => {
    const python = await startPython();
    const [withFew, withMany, isRight] = await python.run(`
      from cases import calls_made_by
      memories = [memlane.allocate(64)]
      memlane.share(memories[0].view())
      def cost():
          return max(calls_made_by(lambda: memlane.share(m.view())) for m in memories)

      with_few = cost()
      memories += [memlane.allocate(64) for _ in range(60)]
      del memories[::3]
      for i, memory in enumerate(memories):
          memory.write(data[i : i + 64])
      seen = [memlane.open(memlane.share(m.view(offset=63)).key).read() for m in memories]
      [with_few, cost(), b"".join(seen) == data[63 : 63 + len(memories)]]`);
    expect(withMany).to.be.at.most(withFew + 10);
    expect(isRight).to.equal(true);
  });

  it("holds a tensor's storage, which PyTorch can swap for another", async () => {
    const python = await startPython();
    const alive = await python.run(`
      class Storage: pass

      class Tensor:
          def __init__(self, view):
              self.__dlpack__, self.__dlpack_device__ = view.__dlpack__, view.__dlpack_device__
              self.storage = Storage()

          def untyped_storage(self):
              return self.storage

      tensor = Tensor(memlane.allocate(64))
      shared, storage = memlane.share(tensor), weakref.ref(tensor.storage)
      tensor.storage = Storage()
      while_shared = storage() is not None
      shared.revoke()
      [while_shared, storage() is not None]`);
    expect(alive).to.deep.equal([true, false]);
  });

  it('refuses what cannot be shared, and says how to fix it', async () => {
    const python = await startPython();
    const key = testContext().allocate(4096).share();
    await python.run('use_gpu(); address = allocate(data)', { key });
    await python.run(`
      from memlane._tensors import dlpack

      class Altered:
          def __init__(self, **fields):
              memory = memlane.allocate(8)
              self.__dlpack_device__ = memory.__dlpack_device__
              self.capsule = memory.__dlpack__(max_version=(1, 0))
              pointer = dlpack.capsule_pointer(self.capsule, dlpack.VERSIONED_NAME)
              for name, value in fields.items():
                  setattr(dlpack.Versioned.from_address(pointer), name, value)

          def __dlpack__(self, **options):
              return self.capsule

      memlane.share(Altered(minor=99))`);
    for (const [tensor, code, message] of [
      ['Array(address + 3, (4,), strides=(-1,))', 'UNSUPPORTED', 'negative stride'],
      ['Array(address, (4,), typestr="<u2", strides=(3,))', 'UNSUPPORTED', 'whole elements'],
      ['Array(address, (2,), strides=(1 << 30,))', 'OUT_OF_RANGE', 'past the end'],
      ['Array(address, (1 << 30,))', 'OUT_OF_RANGE', 'past the end'],
      ['Array(address, (4,), read_only=True)', 'ACCESS_DENIED', 'access="read"'],
      ['Array(get("cuMemAllocManaged", c_size_t(64), 1), (4,))', 'UNSUPPORTED', 'in managed'],
      ['Array(get("cuMemAllocAsync", c_size_t(64), None), (4,))', 'UNSUPPORTED', 'ordered pool'],
      ['Array(virtual([2 << 20], 0), (4,))', 'UNSUPPORTED', 'no shareable handle type'],
      ['Array(id(data), (4,))', 'UNSUPPORTED', 'not in GPU memory'],
      ['Altered(major=2)', 'UNSUPPORTED', 'DLPack 2'],
      ['Altered(flags=2)', 'UNSUPPORTED', 'only a copy'],
      ['memlane.open(key)', 'UNSUPPORTED', 'owner makes keys'],
      ['memlane.open(key).view()', 'UNSUPPORTED', 'owner makes keys'],
    ]) {
      await expectRejection(python.run(`memlane.share(${tensor})`), code, message);
    }
  });

  it('exports __cuda_array_interface__, after which the view keeps the memory mapped', async () => {
    const python = await startPython();
    const memory = testContext().allocate(4096);
    const key = memory.share({ access: 'read' });
    const [description, address, device, hasHostInterface] = await python.run(
      `
      memory = memlane.open(key)
      view = memory.view("float16", (2, 3), offset=16)
      on_host = hasattr(memlane.allocate(8, type="host"), "__cuda_array_interface__")
      [view.__cuda_array_interface__, memory.address, view.__dlpack_device__(), on_host]`,
      { key },
    );
    expect(description).to.deep.equal({
      version: 3,
      shape: [2, 3],
      typestr: '<f2',
      strides: null,
      data: [address + 16, true],
      stream: null,
    });
    expect([device, hasHostInterface]).to.deep.equal([[2, 0], false]);
    const bfloat16 = 'memory.view("bfloat16").__cuda_array_interface__';
    await expectRejection(python.run(bfloat16), 'UNSUPPORTED', 'from_dlpack');
    await python.run('for stream in (None, -1, 1, 2): view.__dlpack__(stream=stream)');
    await expectRejection(python.run('view.__dlpack__(stream=0)'), 'INVALID_PARAM');

    await python.run('memory.release()');
    const revoked = memory.revoke(key);
    expect(await isPending(revoked, 150)).to.equal(true);
    await python.run('del view');
    await revoked;
  });

  it("leaves the thread's current context as it was", async () => {
    const python = await startPython();
    const context = testContext();
    const keys = ['vmm', 'legacy'].map((method) => context.allocate(64, { method }).share());
    const [withNone, withOwn, own] = await python.run(
      `
      def contexts():
          seen = set()
          for make in [lambda: memlane.allocate(64), *(lambda k=k: memlane.open(k) for k in keys)]:
              memory = make()
              counter = memory.counter(0)
              for step in (int, counter.add, lambda: counter.wait(1), memory.read, memory.release):
                  step()
                  seen.add(get("cuCtxGetCurrent"))
          return list(seen)
      with_none = contexts()
      own = get("cuCtxCreate_v2", 0, 0)
      [with_none, contexts(), own]`,
      { keys },
    );
    expect([withNone, withOwn]).to.deep.equal([[0], [own]]);
  });

  it('uses host memory with no GPU, and never in place of a GPU that was asked for', async () => {
    const python = new PythonPeer({ env: withoutGpu });
    const key = testContext().allocate(64).share();
    expect(await python.run('memlane.allocate(8).type', { key })).to.equal('host');
    await expectRejection(python.run('memlane.allocate(8, type="cuda")'), 'NO_DEVICE');
    await expectRejection(python.run('memlane.allocate(8, device=0)'), 'NO_DEVICE');
    await expectRejection(python.run('memlane.open(key)'), 'UNREACHABLE', 'CUDA_VISIBLE_DEVICES');
  });

  it('finds a GPU by UUID, and opens on another GPU only with peer access', async function () {
    needsStandIn(this);
    const context = testContext();
    const memory = context.allocate(8192, { device: context.devices[1] });
    await context.copy(data, memory);
    const python = await startPython({ env: { CUDA_VISIBLE_DEVICES: '2,0,1' } });
    expect(await python.run('memlane.open(key).device', { key: memory.share() })).to.equal(2);
    expectBytes(await python.run('memlane.open(key, device=1).read()'), data);
    await expectRejection(python.run('memlane.open(key, device=0)'), 'UNREACHABLE', 'peer access');
    await expectRejection(python.run('memlane.open(key, device=3)'), 'NO_DEVICE');
    expect(await python.run('use_gpu(1); memlane.allocate(8).device')).to.equal(1);
    await expectRejection(python.run('memlane.allocate(1 << 40)'), 'NO_MEMORY');
  });

  it('opens fabric memory', async function () {
    needsStandIn(this);
    const env = { STAND_IN_FABRIC: '1' };
    const key = await new Peer({ env }).run(async ({ context, pattern }) => {
      const memory = context.allocate(8192, { method: 'fabric' });
      await context.copy(pattern(8192), memory);
      return memory.share();
    });
    expectBytes(await new PythonPeer({ env }).run('memlane.open(key).read()', { key }), data);
  });

  it('waits for queued work before it unmaps, and before it adds', async function () {
    needsStandIn(this);
    const [context, python] = [testContext(), await startPython()];
    const memory = context.allocate(4096);
    await python.run(
      `
      import threading
      use_gpu()
      stream = c_void_p(get("cuStreamCreate", 1))
      memory = memlane.open(key)

      def waits_for_a_fill(action):
          gate = memlane.allocate(8)
          cuda("cuStreamWaitValue64_v2", stream, c_uint64(gate.address), c_uint64(1), 0)
          cuda("cuMemsetD8Async", c_uint64(memory.address + 8), fill, c_size_t(4), stream)
          thread = threading.Thread(target=action)
          thread.start()
          thread.join(0.1)
          waited = thread.is_alive()
          gate.counter(0).add(1)
          thread.join()
          return waited`,
      { key: memory.share() },
    );
    for (const [fill, action] of [
      [5, 'lambda: memory.counter(0).add(1, stream=stream.value)'],
      [6, 'memory.release'],
    ]) {
      expect(await python.run(`waits_for_a_fill(${action})`, { fill }), action).to.equal(true);
      expectBytes(await readBytes(context, memory.region(8, 4)), Buffer.alloc(4, fill));
    }
  });

  it("waits for the default stream of the memory's GPU, whichever is current", async function () {
    needsStandIn(this);
    const python = await startPython();
    const fills = await python.run(`
      import threading, types
      memory, host = memlane.allocate(4096, device=1), memlane.allocate(8, type="host")
      use_gpu(1)
      gate = c_uint64.from_address(get("cuMemHostAlloc", c_size_t(8), 3))
      gate.value = 0

      def fill_seen_after(action):
          turn = gate.value + 1
          use_gpu(1)
          cuda("cuStreamWaitValue64_v2", None, c_uint64(ctypes.addressof(gate)), c_uint64(turn), 0)
          cuda("cuMemsetD8Async", c_uint64(memory.address + 64), turn, c_size_t(1), None)
          use_gpu(0)
          timer = threading.Timer(0.05, setattr, (gate, "value", turn))
          timer.start()
          action()
          seen = memory.counter(64).read()
          timer.join()
          return seen

      as_in_pytorch = types.SimpleNamespace(cuda_stream=0, device_index=1)
      [fill_seen_after(action) for action in (
          memory.counter(0).add,
          lambda: memory.counter(0).add(stream=0),
          lambda: host.counter(0).add(stream=as_in_pytorch),
      )]`);
    expect(fills).to.deep.equal([1, 2, 3]);
  });

  it('shares a tensor that is not on the current GPU', async function () {
    needsStandIn(this);
    const [context, python] = [testContext(), await startPython()];
    const [key, current] = await python.run(`
      memory = memlane.allocate(8192, device=1)
      memory.write(data)

      class Tensor:
          __dlpack_device__ = memory.__dlpack_device__

          def __dlpack__(self, **options):
              if get("cuCtxGetDevice") != 1:
                  raise BufferError("not on the current GPU")
              return memory.__dlpack__(**options)

      use_gpu(0)
      [memlane.share(Tensor()).key, get("cuCtxGetDevice")]`);
    expect(current).to.equal(0);
    expectBytes(await readBytes(context, await context.open(key)), data);
  });

  it('leaks no driver resource, even when a driver call fails', async function () {
    needsStandIn(this);
    const [context, python] = [testContext(), await startPython()];
    const keys = ['vmm', 'legacy'].map((kind) => context.allocate(64, sharedKinds[kind]).share());
    await python.run(
      `
      makers = [lambda: memlane.allocate(64), *(lambda k=k: memlane.open(k) for k in keys)]
      memlane.allocate(8).counter(0).add(1)
      fd_count = len(os.listdir("/proc/self/fd"))`,
      { keys },
    );
    const before = await heldBy(python);
    const codes = await python.run(
      `
      codes = []
      for name in names:
          for make in makers:
              assert driver.standInFailCall(c_uint64(1), name.encode(), 999, 0)
              try:
                  make().release()
              except memlane.MemlaneError as error:
                  codes.append(error.code)
              driver.standInClearFault()
      codes`,
      {
        names: [
          ...['cuMemCreate', 'cuMemAddressReserve', 'cuMemMap', 'cuMemSetAccess'],
          ...['cuMemsetD8Async', 'cuMemExportToShareableHandle'],
          ...['cuMemImportFromShareableHandle', 'cuIpcOpenMemHandle'],
        ],
      },
    );
    expect(codes).to.deep.equal(Array(11).fill('DRIVER'));
    expect(await heldBy(python)).to.deep.equal(before);
    expect(await python.run('len(os.listdir("/proc/self/fd")) - fd_count')).to.equal(0);
    await eventually(() => expect(context.stats().importers).to.equal(0));
  });

  it('leaks nothing and restores the context after KeyboardInterrupt', async function () {
    needsStandIn(this);
    const [context, python] = [testContext(), await startPython()];
    const keys = ['vmm', 'legacy'].map((kind) => context.allocate(64, sharedKinds[kind]).share());
    await python.run('memlane.allocate(8).release()', { keys });
    const countFds = () => python.run('len(os.listdir("/proc/self/fd"))');
    const before = [await heldBy(python), await countFds()];
    const [points, current] = await python.run(`
      import gc
      from interrupts import interrupt_everywhere

      def use(memory):
          memory.counter(0).add()
          memory.release()

      actions = [lambda: use(memlane.allocate(64)), *(lambda k=k: memlane.open(k) for k in keys)]
      points = min(map(interrupt_everywhere, actions))
      gc.collect()
      [points, get("cuCtxGetCurrent")]`);
    expect(points).to.be.above(50);
    expect(current).to.equal(0);
    await eventually(async () => {
      expect([await heldBy(python), await countFds()]).to.deep.equal(before);
      expect(context.stats().importers).to.equal(0);
    });
  });

  it('refuses CUDA in a forked child, and the parent keeps working', async () => {
    const python = await startPython();
    const [status, value] = await python.run(`
      memory = memlane.allocate(8)
      child = os.fork()
      if child == 0:
          try:
              memory.release()
              memlane.allocate(8)
          except memlane.MemlaneError as error:
              os._exit(7 if error.code == "UNSUPPORTED" and "spawn" in str(error) else 1)
          finally:
              os._exit(2)
      status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
      memory.counter(0).add(3)
      [status, memlane.open(memory.share().key).counter(0).read()]`);
    expect([status, value]).to.deep.equal([7, 3]);
  });

  it('names the fork when another library had started CUDA, and only then', async () => {
    const python = await startPython();
    const outcomes = await python.run(
      `
      def in_child(action):
          reading, writing = os.pipe()
          if os.fork() == 0:
              try:
                  os.write(writing, action().type.encode())
              except memlane.MemlaneError as error:
                  os.write(writing, str(error).encode())
              finally:
                  os._exit(0)
          os.close(writing)
          os.wait()
          return os.read(reading, 4096).decode()

      before = in_child(lambda: memlane.allocate(8))
      use_gpu()
      [before, *map(in_child, [
          lambda: memlane.allocate(8, type="host"),
          lambda: memlane.allocate(8),
          lambda: memlane.open(key),
      ])]`,
      { key: testContext().allocate(64).share() },
    );
    expect(outcomes.slice(0, 2)).to.deep.equal(['cuda', 'host']);
    for (const outcome of outcomes.slice(2)) expect(outcome).to.match(/^UNSUPPORTED: .* forked /);
  });

  it('names the fork when it is imported only after it', async function () {
    needsStandIn(this);
    const python = await startPython();
    // The real driver's cuInit returns CUDA_ERROR_NOT_INITIALIZED in such a child.
    await python.run('assert driver.standInFailCall(c_uint64(1), b"cuInit", 3, 0)');
    await expectRejection(python.run('memlane.allocate(8)'), 'UNSUPPORTED', 'forked');
  });
});
