import { expect } from 'chai';
import { thresholds } from '../../transport/dist/testing.js';
import { KiB, MiB, needsStandIn, shuffled, standIn, testContext } from './support/index.js';
import { Model, spaced } from './support/model.js';

/**
 * With at least this many equal-sized pairs, the kernel reads the device lists directly. With
 * fewer, it reads a table of segments that the host writes.
 */
const resident = 256;

for (const [localKind, remoteKind] of [
  ['host', 'host'],
  ['vmm', 'vmm'],
  ['legacy', 'managed'],
  ['host', 'legacy'],
  ['vmm', 'host'],
]) {
  describe(`put and get between ${localKind} and ${remoteKind} memory`, () => {
    async function setUp(localBytes, remoteBytes = localBytes) {
      const context = testContext({ copyThreads: 3 });
      const model = new Model(context);
      const here = await model.allocate(localKind, localBytes);
      return { context, model, here, there: await model.allocate(remoteKind, remoteBytes) };
    }

    for (const count of [resident - 1, resident]) {
      it(`pair ${count} blocks by indices on neither side, either or both`, async () => {
        const { model, here, there } = await setUp(300 * 500);
        const indices = (seed) => shuffled(300, seed).subarray(1, count + 1);
        let offset = 0;
        for (const call of ['put', 'get']) {
          const blocks = (count) => [
            here.blocks(384, { offset: (offset += 16), stride: 400, count }),
            there.blocks(384, { stride: 496, count }),
          ];
          await model.move(call, ...blocks(count));
          await model.move(call, ...blocks(300), { localIndices: indices(1) });
          await model.move(call, ...blocks(300), { remoteIndices: indices(2) });
          const both = { localIndices: indices(3), remoteIndices: indices(4) };
          await model.move(call, ...blocks(300), both);
        }
      });
    }

    it('move equal blocks of every size that changes how threads share them', async () => {
      const { model, here, there } = await setUp(resident * 4200);
      for (const [i, size] of [1, 15, 16, 256, 257, 513, 1025, 2049, 4096, 4097].entries()) {
        const local = here.blocks(size, { offset: 3 * i, stride: size + 1, count: resident });
        const remote = there.blocks(size, { stride: size + 16, count: resident });
        await model.move(i % 2 ? 'get' : 'put', local, remote);
      }
    });

    it('move blocks that take several pieces, with indices and without', async () => {
      const size = 32 * KiB + 1;
      const { model, here, there } = await setUp(resident * (size + 2));
      const blocks = [here.blocks(size), there.blocks(size, { stride: size + 2 })];
      await model.move('put', ...blocks);
      await model.move('get', ...blocks, { remoteIndices: shuffled(resident) });
    });

    it('move mixed sizes, from no bytes up', async () => {
      const sizes = [0, 1, 2, 3, 15, 16, 17, 0, 4095, 8192, 8193, 32767, 32768, 32769, MiB + 5, 0];
      const { model, here, there } = await setUp(2 * MiB);
      await model.move('put', spaced(here, sizes, 1), spaced(there, sizes, 7));
      await model.move('get', spaced(here, sizes, 16), spaced(there, sizes, 2));
    });

    it('move many blocks of similar sizes, some empty and some of several pieces', async () => {
      const { model, here, there } = await setUp(3 * MiB);
      const sizesOf = (...some) =>
        Array.from({ length: resident }, (_, i) => some[i % some.length]);
      const [short, long] = [
        sizesOf(0, 1, 300, 999, 1000),
        sizesOf(32 * KiB + 1, 0, 17, 2001, 9000),
      ];
      const both = { localIndices: shuffled(resident), remoteIndices: shuffled(resident) };
      await model.move('put', spaced(here, short, 1), spaced(there, short, 7), both);
      await model.move('get', spaced(here, long, 16), spaced(there, long, 2));
    });

    it('move one pair, an empty pair, empty pairs and no pairs', async () => {
      const { model, here, there } = await setUp(1000);
      for (const sizes of [[900], [0], [0, 0, 0], []]) {
        await model.move('put', spaced(here, sizes, 1), spaced(there, sizes, 7));
      }
      const remoteIndices = new Uint32Array(0);
      await model.move('get', here.blocks(10), there.blocks(10), { remoteIndices });
    });

    it('move bytes between all 16 × 16 misalignments', async () => {
      const slot = 8 * KiB + 96;
      const { model, here, there } = await setUp(256 * slot);
      const regions = (memory, shiftOf, sizeOf) =>
        Array.from({ length: 256 }, (_, i) => memory.region(i * slot + shiftOf(i), sizeOf(i)));
      // Equal sizes, short and long; then unequal ones, for a warp and for a block.
      const sizes = [() => 7, () => 333, (i) => 600 + (i % 19), (i) => 8 * KiB + 1 + (i % 19)];
      for (const sizeOf of sizes) {
        const local = regions(here, (i) => (i % 16) + 16 * sizes.indexOf(sizeOf), sizeOf);
        await model.move(
          'put',
          local,
          regions(there, (i) => i >> 4, sizeOf),
        );
      }
    });

    it('copy their indices at the call', async () => {
      const { context, model, here, there } = await setUp(300 * 64);
      const local = context.createLocalMemList(here.blocks(64));
      const remote = context.createRemoteMemList(there.blocks(64));
      // Once a list is on the GPU, indices are copied to where a kernel reads them.
      for (const count of [10, 300, 299, 11]) {
        const [localIndices, remoteIndices] = [shuffled(count, count), shuffled(count, -count)];
        localIndices.forEach((index, i) =>
          model.copied(here.blocks(64).at(index), there.blocks(64).at(remoteIndices[i])),
        );
        const put = context.put(local, remote, { localIndices, remoteIndices });
        localIndices.fill(2 ** 32 - 1);
        remoteIndices.fill(0);
        await put;
        await model.check();
      }
    });

    it('run many at once on the same lists, each with its own indices', async () => {
      const each = [resident, 3, resident + 50, 1, resident, 40];
      const count = each.reduce((sum, n) => sum + n);
      const { context, model, here, there } = await setUp(count * 48);
      const local = context.createLocalMemList(here.blocks(48));
      const remote = context.createRemoteMemList(there.blocks(48));
      const [from, to] = [shuffled(count, 1), shuffled(count, 2)];
      await context.put(local, remote);
      let end = 0;
      await Promise.all(
        each.map((n) => {
          const part = (indices) => indices.subarray(end - n, end);
          end += n;
          return context.put(local, remote, { localIndices: part(from), remoteIndices: part(to) });
        }),
      );
      from.forEach((index, i) =>
        model.copied(here.blocks(48).at(index), there.blocks(48).at(to[i])),
      );
      await model.check();
    });
  });
}

describe('put and get', () => {
  it('move enough host blocks for non-temporal stores, at every alignment, short or long', async () => {
    const model = new Model(testContext());
    const sizes = Array.from({ length: 1500 }, (_, i) => (i % 3 ? 48 * KiB + i : 500 + i));
    const bytes = sizes.reduce((sum, size) => sum + size);
    expect(bytes).to.be.above(thresholds.minStreamedBytes);
    const room = bytes + 5 * sizes.length;
    const [here, there] = [await model.allocate('host', room), await model.allocate('host', room)];
    await model.move('put', spaced(here, sizes, 2), spaced(there, sizes, 5));
  });

  for (const count of [12, 2 * resident]) {
    it(`span owners and kinds of memory, around gaps: ${count} elements`, async () => {
      const context = testContext();
      const model = new Model(context);
      const mine = [];
      const theirs = [];
      for (const kind of ['host', 'vmm', 'managed'])
        mine.push(await model.allocate(kind, 64 * KiB));
      for (const kind of ['host', 'vmm', 'legacy', 'host']) {
        theirs.push(await model.allocate(kind, 64 * KiB, testContext()));
      }
      const across = (memories, stride) =>
        Array.from({ length: count }, (_, i) =>
          memories[i % memories.length].region(stride * i, 100),
        );
      const remote = across(theirs, 101).map((region, i) => (i % 5 === 2 ? null : region));
      const present = shuffled(count).filter((index) => remote[index]);
      await model.move('put', across(mine, 112), remote, { remoteIndices: present });
      await model.move('get', across(mine, 107), remote, {
        localIndices: present,
        remoteIndices: present,
      });
    });

    it(`send one block to many places: ${count}`, async () => {
      const model = new Model(testContext());
      const [here, there] = [
        await model.allocate('vmm', 64),
        await model.allocate('vmm', 64 * count),
      ];
      const localIndices = new Uint32Array(count).fill(1);
      await model.move('put', here.blocks(32), there.blocks(32, { stride: 64 }), { localIndices });
    });
  }

  for (const [what, sizes, kernel] of [
    ['4,096 equal blocks', Array(4096).fill(256), 'copy_blocks'],
    ['a few blocks', Array(10).fill(256), 'copy_segments'],
    ['blocks of similar sizes', Array.from({ length: 1000 }, (_, i) => i), 'copy_blocks'],
    ['blocks of very different sizes', [30_000, ...Array(999).fill(16)], 'copy_segments'],
  ]) {
    it(`scatter ${what} in exactly one launch, and no copy by the driver`, async function () {
      needsStandIn(this);
      const context = testContext();
      const regions = () => spaced(context.allocate(2 * MiB), sizes, 16);
      const order = shuffled(sizes.length);
      const lists = [context.createLocalMemList(regions()), context.createRemoteMemList(regions())];
      const counts = () => [standIn.launchCount(), standIn.callCount('cuMemcpyAsync')];
      const put = () => context.put(...lists, { localIndices: order, remoteIndices: order });

      const [launches] = counts();
      await put();
      // Only the first put uploads the lists.
      const [, copies] = counts();
      await put();
      expect(counts()).to.deep.equal([launches + 2, copies]);
      expect(standIn.lastLaunch().name).to.equal(kernel);
    });
  }
});
