// The routes of Python's transfers, and transfers with Node's memory. unit/test_transfer_*.py has
// the bytes, the arguments and the order.
import { expect } from 'chai';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { PythonPeer } from './support/python-peer.js';
import { needsModules } from './support/python.js';

const setUp = `
  from ctypes import c_uint64
  from raw_cuda import driver
  from stand_in import live_counts
  from transfer_model import check_transfer, paged_cache, pool

  def sides(place, pieces, piece_bytes):
      """A GPU cache of 3 layers and 8 blocks, and a pool of as many blocks."""
      cache = paged_cache("cuda", 3, 8, pieces, piece_bytes)
      return [cache], [pool(place, 8, 3 * pieces * piece_bytes)]

  def counts():
      return [driver.standInLaunchCount(), driver.standInCallCount(b"cuMemcpyBatchAsync")]

  def costs(*arguments, **options):
      """The launches and the batches of a put of 7 blocks, and then those of a get."""
      both, seen = sides(*arguments), []
      for call in (memlane.put, memlane.get):
          before = counts()
          check_transfer(call, *both, 7, **options)
          seen.append([after - earlier for after, earlier in zip(counts(), before)])
      return seen`;

async function start(env, options) {
  const python = new PythonPeer({ env, ...options });
  await python.run(setUp);
  return python;
}

// With 16 pieces, a put is 1.3 MiB in 336 pieces of 4 KiB, which is worth a gather.
const staged = '"host", 16, 4096';

describe("The routes of Python's transfers", () => {
  let python;
  beforeEach(async function () {
    needsStandIn(this);
    python ??= await start({}, { lasting: true });
  });
  after(() => python?.kill());

  for (const [title, job, launches, batches] of [
    ['GPU to GPU is one launch', '"cuda", 2, 64', 1, 0],
    ['large pieces cross PCIe with no kernel', '"host", 2, 32768', 0, 1],
    ['small pieces cross PCIe with one gather or scatter', staged, 1, 0],
    ['kernels=False crosses PCIe in batches', `${staged}, kernels=False`, 0, 2],
    ['kernels=False stays on the GPU in batches', '"cuda", 2, 64, kernels=False', 0, 1],
    ['kernels=False reaches pageable memory', '"pageable", 2, 64, kernels=False', 0, 1],
  ]) {
    it(title, async () => {
      expect(await python.run(`costs(${job})`)).to.deep.equal(Array(2).fill([launches, batches]));
    });
  }

  it('a few blocks between two caches need no upload, and get the usual checks', async () => {
    const uploads = await python.run(`
      def lists(local, remote):
          return (
              memlane.create_local_mem_list(memlane.blocks(local)),
              memlane.create_remote_mem_list(memlane.blocks(remote)),
          )

      owned, pairing = memlane.allocate(64, type="cuda"), {"local_indices": [1], "remote_indices": [0]}
      rows = owned.view("uint8", (8, 8))
      both = lists(rows, rows)
      before = driver.standInCallCount(b"cuMemcpyAsync")
      memlane.put(*both, **pairing).wait()
      driver.standInCallCount(b"cuMemcpyAsync") - before`);
    expect(uploads).to.equal(0);
    for (const [target, code, text] of [
      ['owned.view("uint8", (4, 16))', 'INVALID_PARAM', 'pair equal lengths'],
      ['owned.view("uint8", (4, 8), strides=(4, 1))', 'INVALID_PARAM', 'overlaps itself'],
      [
        'memlane.open(owned.share(access="read").key).view("uint8", (8, 8))',
        'ACCESS_DENIED',
        'read',
      ],
    ]) {
      await expectRejection(
        python.run(`memlane.put(*lists(rows, ${target}), **pairing)`),
        code,
        text,
      );
      await expectRejection(
        python.run(`memlane.get(*lists(${target}, rows), **pairing)`),
        code,
        text,
      );
    }
  });

  it('staging memory is given back when idle', async () => {
    const python = await start();
    const taken = await python.run(`
      both = sides(${staged})
      before, taken = live_counts()["mappings"], []
      # Counted at once, since checking the bytes can take until the memory is idle.
      count = lambda: taken.append(live_counts()["mappings"] - before)
      check_transfer(memlane.put, *both, 7, on_queued=count)
      taken`);
    expect(taken).to.deep.equal([1]);
    await eventually(async () =>
      expect(await python.run('live_counts()["mappings"] - before')).to.equal(0),
    );
  });

  it('on a full GPU, a kernel crosses PCIe by itself', async () => {
    const env = { STAND_IN_MACHINE: `full${process.pid}`, STAND_IN_GPU_BYTES: String(2 << 20) };
    const python = await start(env);
    expect(await python.run(`costs(${staged})`)).to.deep.equal(Array(2).fill([1, 0]));
    const fill = '_ = [memlane.allocate(8, type="cuda") for _ in range(2)]';
    await expectRejection(python.run(fill), 'NO_MEMORY');
  });

  it('a driver with no batches is asked for none', async () => {
    const python = await start({ STAND_IN_DRIVER_VERSION: '12000' });
    const costs = await python.run(`costs(${staged}) + costs("host", 2, 64, kernels=False)`);
    expect(costs.map(([, batches]) => batches)).to.deep.equal([0, 0, 0, 0]);
  });

  it('on WSL2, no kernel touches host memory', async () => {
    const python = await start({ STAND_IN_HOST_POINTERS: '0' });
    expect(await python.run('costs("host", 2, 64)')).to.deep.equal(Array(2).fill([0, 1]));
    expect(await python.run(`costs(${staged})`)).to.deep.equal(Array(2).fill([1, 0]));
  });

  // The fourth copy is one of the DMAs, after the gather.
  for (const [name, nth] of Object.entries({
    cuLaunchKernel: 1,
    cuMemcpyAsync: 4,
    cuEventRecord: 1,
  })) {
    it(`if ${name} fails, nobody is notified, and the next transfer works`, async () => {
      const put = 'check_transfer(memlane.put, *both, 7, notify=counter)';
      await python.run(`
        both, counter = sides(${staged}), memlane.allocate(8, type="host").counter(0)
        ${put}
        assert driver.standInFailCall(c_uint64(${nth}), b"${name}", 999, 0)`);
      await expectRejection(python.run(put), 'DRIVER', name);
      expect(await python.run(`both = sides(${staged})\n${put}\ncounter.read()`)).to.equal(2);
    });
  }
});

describe("Python's transfers with Node's memory", () => {
  let python;
  before(() => (python = new PythonPeer({ lasting: true })));
  after(() => python.kill());

  for (const [name, kind] of Object.entries(sharedKinds)) {
    it(`put blocks into ${name} memory, notify Node, and get them back`, async () => {
      const context = testContext();
      const [data, memory] = [pattern(2 * 4 * 64), context.allocate(8 + 3 * 128, kind)];
      const key = memory.share();
      await python.run(
        `
        cache, opened = memlane.allocate(len(data), type="cuda"), memlane.open(key)
        cache.write(data)
        local = memlane.create_local_mem_list(memlane.blocks(cache.view("uint8", (2, 4, 64)), 1))
        remote = memlane.create_remote_mem_list(memlane.blocks(opened.view("uint8", (3, 128), offset=8)))
        _ = memlane.put(local, remote, local_indices=[3, 0], remote_indices=[1, 2], notify=opened.counter(0))`,
        { data, key },
      );
      await memory.counter(0).wait(1n);
      const [k0, k1, k2, k3, v0, v1, v2, v3] = Array.from({ length: 8 }, (_, i) =>
        data.subarray(64 * i, 64 * (i + 1)),
      );
      const slots = await readBytes(context, memory.region(8 + 128));
      expectBytes(slots, Buffer.concat([k3, v3, k0, v0]));

      const swapped = await python.run(`
        with local, remote, opened:
            memlane.get(local, remote, local_indices=[0, 3], remote_indices=[1, 2]).wait()
        cache.read()`);
      expectBytes(swapped, Buffer.concat([k3, k1, k2, k0, v3, v1, v2, v0]));
      await memory.revoke(key);
    });
  }

  it('take NumPy arrays as sides and as indices', async function () {
    needsModules(this, 'numpy');
    const outcomes = await python.run(`
      import numpy
      source, outcomes = numpy.random.rand(6, 5, 4), []
      for dtype in ["int8", "uint16", "int32", ">i4", "int64", "uint64"]:
          target = numpy.zeros((10, 4, 6))
          ids, slots = (numpy.random.permutation(n).astype(dtype) for n in (5, 10))
          local = memlane.create_local_mem_list(memlane.blocks(source.T, axis=1))
          remote = memlane.create_remote_mem_list(memlane.blocks(target))
          memlane.put(local, remote, local_indices=ids, remote_indices=slots[::2]).wait()
          outcomes.append(numpy.array_equal(target[slots[::2]], source.transpose(1, 2, 0)[ids]))
      outcomes`);
    expect(outcomes).to.deep.equal(Array(6).fill(true));
    const put = (indices) => python.run(`memlane.put(local, remote, local_indices=${indices})`);
    for (const bad of ['[1.0]', '[True]', '[-1]', '[[1]]'])
      await expectRejection(put(`numpy.array(${bad})`), 'INVALID_PARAM', 'local_indices');
    for (const large of ['5', '2**32'])
      await expectRejection(put(`numpy.array([0, ${large}])`), 'OUT_OF_RANGE', 'local_indices[1]');
  });
});
