// How a KV cache's blocks move: the launches, the DMAs and the GPU staging memory.
import { stackBlocks } from '@memlane/protocol';
import { expect } from 'chai';
import {
  callCount,
  clearFault,
  failCall,
  launchCount,
  liveCounts,
  pause,
  resume,
} from '../stand-ins/cuda/control.js';
import { sized } from '../guarantees/support/sizes.js';
import { pattern, readBytes, sharedKinds, shuffled } from '../support/bytes.js';
import { afterTest, testContext } from '../support/cleanup.js';
import { needsRealGpu, needsStandIn, onStandIn } from '../support/driver.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { Peer } from '../support/peer.js';

const [KiB, MiB] = [1 << 10, 1 << 20];
const { host, vmm } = sharedKinds;
const layerCount = 4;

/** Layers of `[2, blocks, pieceBytes]`, and a host pool with a slot for each block. */
async function setUp(context, blocks, pieceBytes) {
  const layerBytes = 2 * blocks * pieceBytes;
  const data = Array.from({ length: layerCount }, (_, i) => pattern(layerBytes, i));
  const layers = data.map(() => context.allocate(layerBytes, vmm));
  await Promise.all(layers.map((layer, i) => context.copy(data[i], layer)));
  const stacked = stackBlocks(
    layers.map((layer) => layer.tensor('uint8', [2, blocks, pieceBytes]).blocks(1)),
  );
  const pool = context.allocate(blocks * stacked.blockBytes, host);
  const localIndices = shuffled(blocks);
  const pieceAt = (bytes, index) => bytes.subarray(index * pieceBytes, (index + 1) * pieceBytes);
  const packed = Buffer.concat(
    [...localIndices].flatMap((block) =>
      data.flatMap((bytes) => [pieceAt(bytes, block), pieceAt(bytes, blocks + block)]),
    ),
  );
  const lists = [
    context.createLocalMemList(stacked),
    context.createRemoteMemList(pool.blocks(stacked.blockBytes)),
  ];
  return {
    pool,
    put: (options) => context.put(...lists, { localIndices, ...options }),
    get: (options) => context.get(...lists, { localIndices, ...options }),
    clear: () =>
      Promise.all(layers.map((layer) => context.copy(pattern(layerBytes, 'old'), layer))),
    expectPool: () => expectBytes(Buffer.from(pool.arrayBuffer), packed),
    async expectLayers() {
      for (const [i, layer] of layers.entries())
        expectBytes(await readBytes(context, layer), data[i]);
    },
  };
}

/** On the stand-in, expects `action` to launch that many kernels. */
async function expectLaunches(count, action) {
  const before = onStandIn && launchCount();
  await action();
  if (onStandIn) expect(launchCount() - before, 'launches').to.equal(count);
}

async function expectRoundTrip(cache, launches, options) {
  await expectLaunches(launches, () => cache.put(options));
  cache.expectPool();
  await cache.clear();
  await expectLaunches(launches, () => cache.get(options));
  await cache.expectLayers();
}

describe('stacked blocks on a GPU', () => {
  it('move between several caches of any shape in one launch', async () => {
    const context = testContext();
    const source = context.allocate(MiB, vmm);
    await context.copy(pattern(MiB, 1), source);
    const targets = [vmm, sharedKinds.legacy].map((kind) => context.allocate(MiB / 2, kind));
    const [first, second] = [
      targets[0].tensor('uint8', [4, 64, 2048]).permute(1, 0, 2),
      targets[1].tensor('float32', [64, 64, 32]).permute(0, 2, 1),
    ];
    const local = context.createLocalMemList(source.blocks(8 * KiB));
    const remote = context.createRemoteMemList([first.blocks(0), second.blocks(0)]);
    await expectLaunches(1, () => context.put(local, remote));
    const moved = Buffer.concat([
      await readBytes(context, first),
      await readBytes(context, second),
    ]);
    expectBytes(moved, pattern(MiB, 1));
  });

  for (const [count, launches] of [
    [256, 1],
    [257, 1],
    ...sized({ quick: [], full: [[2 ** 18 + 1, 2]] }),
  ]) {
    it(`move ${count} blocks in ${launches} launches, and notify a GPU counter after them`, async () => {
      const context = testContext();
      const [source, target] = [0, 1].map(() => context.allocate(8 * count + 8, vmm));
      await context.copy(pattern(source.byteLength, 1), source);
      const [from, to] = [source, target].map((memory) =>
        memory.tensor('int32', [2, count]).blocks(1),
      );
      const lists = [context.createLocalMemList(from), context.createRemoteMemList(to)];
      const [order, notify] = [shuffled(count), target.counter(8 * count)];
      await expectLaunches(launches + 1, () =>
        context.put(...lists, { localIndices: order, remoteIndices: order, notify }),
      );
      expectBytes(await readBytes(context, target.region(0, 8 * count)), pattern(8 * count, 1));
      expect(await notify.read()).to.equal(1n);
    });
  }

  it('cross PCIe with no kernel if their pieces are large and few', async () => {
    await expectRoundTrip(await setUp(testContext(), 8, 32 * KiB), 0);
  });

  it('cross PCIe with one gather or scatter if their pieces are small', async () => {
    await expectRoundTrip(await setUp(testContext(), 48, 4 * KiB), 1);
  });

  it('cross PCIe with no kernel if that is forbidden, whatever their pieces', async () => {
    await expectRoundTrip(await setUp(testContext(), 600, 64), 0, { kernels: false });
  });

  it('take rounds if they are larger than the staging memory, in both directions at once', async () => {
    const context = testContext({ gpuStagingBytes: 4 * MiB });
    const [out, back] = [await setUp(context, 110, 6000), await setUp(context, 100, 6 * KiB)];
    await back.put();
    await back.clear();
    await expectLaunches(3 + 3, () => Promise.all([out.put(), back.get()]));
    out.expectPool();
    await back.expectLayers();
  });

  it('move past 4 GiB of one tensor', async function () {
    needsRealGpu(this);
    const context = testContext();
    const rows = 5 * KiB;
    const [source, target] = [
      context.allocate(rows * MiB + MiB, vmm),
      context.allocate(rows * MiB, vmm),
    ];
    await context.copy(pattern(2 * MiB, 1), source.region(source.byteLength - 2 * MiB));
    await context.copy(source.tensor('uint8', [rows, MiB], { strides: [MiB + 16, 1] }), target);
    const lastRow = (rows - 1) * (MiB + 16) - (source.byteLength - 2 * MiB);
    const moved = await readBytes(context, target.region(target.byteLength - MiB));
    expectBytes(moved, pattern(2 * MiB, 1).subarray(lastRow, lastRow + MiB));
  });
});

describe('plain lists between a GPU and the host', () => {
  for (const [blockBytes, options] of [[64 * KiB], [100, { kernels: false }]]) {
    it(`move ${blockBytes}-byte blocks with no kernel, given ${JSON.stringify(options)}`, async () => {
      const context = testContext();
      const [source, target] = [vmm, host].map((kind) => context.allocate(32 * blockBytes, kind));
      await context.copy(pattern(source.byteLength, 1), source);
      const local = context.createLocalMemList(source.blocks(blockBytes));
      const remote = context.createRemoteMemList([...target.blocks(blockBytes)]);
      const order = shuffled(32);
      await expectLaunches(0, () =>
        context.put(local, remote, { localIndices: order, remoteIndices: order, ...options }),
      );
      expectBytes(Buffer.from(target.arrayBuffer), pattern(source.byteLength, 1));
    });
  }
});

describe('kernels: false', () => {
  it('keeps the copies of one tick out of a kernel', async () => {
    const context = testContext();
    const kernels = false;
    const chain = [vmm, vmm, host].map((kind) => context.allocate(20 * 64, kind));
    const bytes = pattern(20 * 64, 1);
    const blocks = [
      Array.from({ length: 20 }, (_, i) => bytes.subarray(64 * i, 64 * (i + 1))),
      ...chain.map((memory) => [...memory.blocks(64)]),
    ];
    await expectLaunches(0, async () => {
      for (const step of [0, 1, 2])
        await Promise.all(
          blocks[step].map((block, i) => context.copy(block, blocks[step + 1][i], { kernels })),
        );
    });
    expectBytes(Buffer.from(chain[2].arrayBuffer), bytes);
  });

  it('refuses to notify a GPU counter, and must be a boolean', async () => {
    const context = testContext();
    const memory = context.allocate(64, vmm);
    const copy = (options) => context.copy(pattern(8, 1), memory.region(8, 8), options);
    await expectRejection(
      copy({ kernels: false, notify: memory.counter(0) }),
      'INVALID_PARAM',
      'takes a kernel',
    );
    await expectRejection(copy({ kernels: 0 }), 'INVALID_PARAM', 'kernels');
    expectBytes(await readBytes(context, memory), Buffer.alloc(64));
  });
});

describe('GPU staging memory', () => {
  beforeEach(function () {
    needsStandIn(this);
  });

  it('stays within its cap, and is given back when idle', async () => {
    const context = testContext({ gpuStagingBytes: 4 * MiB });
    const cache = await setUp(context, 48, 4 * KiB);
    await cache.put({ kernels: false });
    const before = liveCounts().mappings;
    pause();
    afterTest(resume);
    const puts = Promise.all([1, 2, 3, 4].map(() => cache.put()));
    // Two buffers, and the slab for the kernels' plans, which stays.
    await eventually(() => expect(liveCounts().mappings).to.equal(before + 3));
    resume();
    await puts;
    expect(liveCounts().mappings).to.equal(before + 3);
    await eventually(() => expect(liveCounts().mappings).to.equal(before + 1));
    cache.expectPool();
  });

  it('is not needed: on a full GPU the bytes still move', async () => {
    const peer = new Peer({
      env: { STAND_IN_MACHINE: `full${process.pid}`, STAND_IN_GPU_BYTES: String(4 * MiB) },
    });
    const { moved, freeBytes } = await peer.run(async (scope) => {
      const { pattern } = await scope.load('support/bytes.js');
      const { context } = scope;
      const [cache, pool] = [
        context.allocate(4 << 20),
        context.allocate(2 << 20, { type: 'host' }),
      ];
      await context.copy(pattern(4 << 20, 1), cache);
      await context.copy(cache.tensor('uint8', [1024, 4096]).slice(1, 0, 2048), pool);
      return {
        moved: Buffer.from(pool.arrayBuffer, (2 << 20) - 2048),
        freeBytes: context.freeBytes(cache.device),
      };
    });
    expect(freeBytes).to.equal(0);
    expectBytes(moved, pattern(4 * MiB, 1).subarray(-4096, -2048));
  });

  for (const name of ['cuMemCreate', 'cuLaunchKernel', 'cuMemcpyBatchAsync']) {
    it(`is given back if ${name} fails, and nobody is notified`, async () => {
      const context = testContext({ gpuStagingBytes: 2 * MiB });
      const cache = await setUp(context, 32, 4 * KiB);
      const notify = context.allocate(8, host).counter(0);
      afterTest(clearFault);
      failCall({ name });
      await expectRejection(cache.put({ notify }), 'DRIVER');
      await cache.put({ notify });
      cache.expectPool();
      expect(await notify.read()).to.equal(1n);
    });
  }

  it('packs many pieces into few driver calls', async () => {
    const cache = await setUp(testContext(), 64, 4 * KiB);
    const before = callCount('cuMemcpyBatchAsync');
    await cache.put();
    expect(callCount('cuMemcpyBatchAsync') - before).to.equal(1);
  });
});

describe('tensors on other machines', () => {
  for (const env of [{ STAND_IN_DRIVER_VERSION: '12000' }, { STAND_IN_HOST_POINTERS: '0' }]) {
    it(`move with ${JSON.stringify(env)}`, async function () {
      needsStandIn(this);
      const batches = await new Peer({ env }).run(async ({ context, load }) => {
        const { compareWithLoop, memoryBytes } = await load('support/tensors.js');
        const [gpu, pool] = ['cuda', 'host'].map((type) => context.allocate(memoryBytes, { type }));
        await compareWithLoop(context, gpu, pool, { runs: 6 });
        await compareWithLoop(context, pool, gpu, { runs: 3, kernels: false });
        await context.copy(gpu.tensor('uint8', [2], { strides: [2] }), pool.region(0, 2));
        return (await load('stand-ins/cuda/control.js')).callCount('cuMemcpyBatchAsync');
      });
      expect(batches > 0).to.equal(!env.STAND_IN_DRIVER_VERSION);
    });
  }
});
