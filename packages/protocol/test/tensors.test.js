import { Blocks, stackBlocks, Tensor } from '@memlane/protocol';
import { expect } from 'chai';
import fc from 'fast-check';
import {
  expectBytes,
  expectRejection,
  expectThrow,
  filled,
  kinds,
  MiB,
  pattern,
  readBytes,
  testContext,
} from './support/index.js';

const hostMemory = (byteLength = 4096) => testContext().allocate(byteLength, kinds.host);
const geometryOf = ({ offset, shape, strides, byteLength }) => ({
  offset,
  shape,
  strides,
  byteLength,
});

describe('a tensor', () => {
  it('is row-major by default, and counts its offset from the memory', () => {
    const memory = hostMemory();
    const tensor = memory.region(100).tensor('bfloat16', [2, 3, 4], { offset: 6 });
    expect(tensor).to.be.instanceOf(Tensor).and.include({ memory, dtype: 'bfloat16' });
    expect(geometryOf(tensor)).to.eql({
      offset: 106,
      shape: [2, 3, 4],
      strides: [12, 4, 1],
      byteLength: 48,
    });
  });

  it('slices and permutes', () => {
    const tensor = hostMemory().tensor('float32', [2, 5, 4]).slice(1, 2).permute(2, 0, 1);
    expect(geometryOf(tensor)).to.eql({
      offset: 32,
      shape: [4, 2, 3],
      strides: [1, 20, 4],
      byteLength: 96,
    });
  });

  it('does not change with the arrays that it was given', () => {
    const shape = [2, 2];
    const tensor = hostMemory().tensor('uint8', shape);
    shape[0] = 1 << 30;
    expect(() => (tensor.shape[0] = 1 << 30)).to.throw(TypeError);
    expect(tensor.shape).to.eql([2, 2]);
  });

  it('may be a scalar, or empty at the very end of its memory', async () => {
    const context = testContext();
    const memory = await filled(context, 'vmm', 16, 1);
    const scalar = memory.tensor('int64', [], { offset: 8 });
    expectBytes(await readBytes(context, scalar), pattern(16, 1).subarray(8));
    const empty = memory.tensor('int64', [3, 0, 1 << 20], { offset: 16 });
    expect(empty.slice(0, 2).blocks(2).at(9)).to.include({ offset: 16, byteLength: 0 });
    const lists = [
      context.createLocalMemList(empty.blocks(0)),
      context.createRemoteMemList(empty.blocks(0)),
    ];
    const notify = context.allocate(8, kinds.host).counter(0);
    await context.put(...lists, { notify });
    await context.copy(empty, Buffer.alloc(0), { notify });
    expect(await notify.read()).to.equal(2n);
  });

  it('shows dense host elements as a typed array, with no copy', () => {
    const memory = hostMemory();
    const { array } = memory.tensor('float32', [4, 3]).slice(0, 1, 3);
    array[5] = 1.5;
    expect(array).to.be.instanceOf(Float32Array).with.length(6);
    expect(new Float32Array(memory.arrayBuffer)[8]).to.equal(1.5);
    expect(memory.tensor('complex128', [3]).array)
      .to.be.instanceOf(Float64Array)
      .with.length(6);
    expect(memory.tensor('bfloat16', [1, 3]).permute(1, 0).array).to.be.instanceOf(Uint16Array);
    expectThrow(() => memory.tensor('int8', [2, 3]).permute(1, 0).array, 'UNSUPPORTED', 'dense');
    expectThrow(
      () => memory.tensor('int32', [2], { offset: 2 }).array,
      'UNSUPPORTED',
      'multiple of 4',
    );
    expectThrow(
      () => testContext().allocate(8, kinds.vmm).tensor('int8', [8]).array,
      'UNSUPPORTED',
    );
  });

  for (const [code, message, make] of [
    ['INVALID_PARAM', 'did you mean "float32"', (m) => m.tensor('flaot32', [1])],
    ['INVALID_PARAM', 'shape', (m) => m.tensor('int8', 4)],
    ['INVALID_PARAM', 'shape[1]', (m) => m.tensor('int8', [1, -1])],
    ['INVALID_PARAM', 'shape[0]', (m) => m.tensor('int8', new Array(2))],
    ['INVALID_PARAM', 'strides[0]', (m) => m.tensor('int8', [2], { strides: [-1] })],
    ['INVALID_PARAM', 'a stride for each axis', (m) => m.tensor('int8', [2], { strides: [1, 1] })],
    ['INVALID_PARAM', '"strides"', (m) => m.tensor('int8', [2], { stride: [1] })],
    ['LIMIT', 'at most 64 axes', (m) => m.tensor('int8', new Array(65).fill(1))],
    ['OUT_OF_RANGE', 'ends at byte 4100', (m) => m.tensor('int32', [1025])],
    ['OUT_OF_RANGE', 'ends at byte 4097', (m) => m.tensor('int8', [2], { strides: [4096] })],
    ['OUT_OF_RANGE', 'has 8 bytes', (m) => m.region(0, 8).tensor('int8', [9])],
    ['OUT_OF_RANGE', 'ends at byte 4097', (m) => m.tensor('int8', [0], { offset: 4097 })],
    ['OUT_OF_RANGE', 'overflows', (m) => m.tensor('int8', [2 ** 30, 2 ** 30], { strides: [0, 0] })],
    ['OUT_OF_RANGE', 'overflows', (m) => m.tensor('int64', [1], { strides: [2 ** 52] })],
    ['INVALID_PARAM', 'the number of axes', (m) => m.tensor('int8', [2]).blocks(1)],
    ['OUT_OF_RANGE', 'no slice from 1 to 3', (m) => m.tensor('int8', [2]).slice(0, 1, 3)],
    ['OUT_OF_RANGE', 'no slice from 2 to 1', (m) => m.tensor('int8', [2]).slice(0, 2, 1)],
    ['INVALID_PARAM', 'each of the 2 axes once', (m) => m.tensor('int8', [2, 2]).permute(0, 0)],
    ['INVALID_PARAM', 'each of the 2 axes once', (m) => m.tensor('int8', [2, 2]).permute(1)],
    ['INVALID_PARAM', 'at least one Blocks', () => stackBlocks([])],
    ['INVALID_PARAM', 'blocks[0]', (m) => stackBlocks([m.tensor('int8', [2])])],
    ['INVALID_PARAM', 'blocks[1] has 2', (m) => stackBlocks([m.blocks(1024), m.blocks(2048)])],
    ['LIMIT', 'At most 65536', (m) => stackBlocks(new Array(65537).fill(m.blocks(1)))],
  ]) {
    it(`is refused with ${code}: ${make}`.replace(/\s+/g, ' '), () => {
      expectThrow(() => make(hostMemory()), code, message);
    });
  }

  it('is invalid once its memory is released', async () => {
    const context = testContext();
    const memory = context.allocate(64, kinds.host);
    const tensor = memory.tensor('uint8', [8, 8]).permute(1, 0);
    const blocks = stackBlocks([tensor.blocks(0)]);
    memory.release();
    expectThrow(() => tensor.slice(0, 1), 'RELEASED');
    expectThrow(() => context.createLocalMemList(blocks), 'RELEASED');
    await expectRejection(context.copy(tensor, Buffer.alloc(64)), 'RELEASED');
  });
});

describe('blocks of tensors', () => {
  it('give each block as a tensor, and a stacked one as an array', () => {
    const memory = hostMemory();
    const blocks = memory.tensor('int16', [2, 4, 3]).blocks(1);
    expect(geometryOf(blocks.at(3))).to.eql({
      offset: 18,
      shape: [2, 3],
      strides: [12, 1],
      byteLength: 12,
    });
    const stacked = stackBlocks([blocks, memory.blocks(1024)]);
    expect(stacked).to.be.instanceOf(Blocks).and.include({ length: 4, blockBytes: 1036 });
    expect([...stacked][2].map(({ offset }) => offset)).to.eql([12, 2048]);
  });

  it('make a list whose size does not depend on how many they are, and that holds their memory', async () => {
    const context = testContext();
    const memory = await filled(context, 'host', 2 * 16 * MiB, 1);
    const before = process.memoryUsage().arrayBuffers;
    const list = context.createLocalMemList(memory.tensor('uint8', [2, 16 * MiB]).blocks(1));
    expect(process.memoryUsage().arrayBuffers - before).to.be.below(MiB);
    expect(context.stats()).to.include({ memLists: 1, memListBytes: 32 * MiB });
    const expected = [16 * MiB - 1, 32 * MiB - 1].map(
      (at) => new Uint8Array(memory.arrayBuffer)[at],
    );
    memory.release();

    const target = context.allocate(2, kinds.host);
    const localIndices = Uint32Array.of(16 * MiB - 1);
    await context.put(list, context.createRemoteMemList([target]), { localIndices });
    expect([...new Uint8Array(target.arrayBuffer)]).to.eql(expected);
    list.release();
    await list.released;
    expect(context.stats()).to.include({ memListBytes: 2, allocations: 1 });
  });

  it('have a device list only if each is contiguous', () => {
    const context = testContext();
    const tensor = context.allocate(64, kinds.vmm).tensor('uint8', [4, 16]);
    expect(context.createLocalMemList(tensor.blocks(0)).address).to.be.a('bigint');
    const strided = context.createLocalMemList(tensor.blocks(1));
    expectThrow(() => strided.address, 'UNSUPPORTED', 'A strided list has no device list');
  });

  it('are checked before any byte moves', async () => {
    const context = testContext();
    const [source, target] = [
      await filled(context, 'vmm', 64, 1),
      await filled(context, 'vmm', 64, 2),
    ];
    const columns = (memory) => memory.tensor('uint8', [8, 8]).blocks(1);
    const local = context.createLocalMemList(columns(source));
    const readOnly = await context.open(target.share({ access: 'read' }));
    const twice = stackBlocks(new Array(2).fill(target.tensor('uint8', [4, 8]).blocks(1)));
    const broadcast = target.tensor('uint8', [8, 8], { strides: [0, 1] }).blocks(1);
    const remote = context.createRemoteMemList([
      ...[columns(target), null, target.region(0, 7)],
      ...[columns(readOnly).at(0), twice, broadcast],
    ]);
    const putTo = (index) =>
      context.put(local, remote, { remoteIndices: Uint32Array.of(0, index) });
    await expectRejection(putTo(8), 'INVALID_PARAM', 'Element 8 of the remote list is a gap');
    await expectRejection(putTo(9), 'INVALID_PARAM', /has 8 bytes and element 9 .* has 7/);
    await expectRejection(putTo(10), 'ACCESS_DENIED');
    await expectRejection(putTo(11), 'INVALID_PARAM', 'two of its stacked blocks share bytes');
    await expectRejection(putTo(19), 'INVALID_PARAM', 'two elements on the same bytes');
    await expectRejection(putTo(27), 'OUT_OF_RANGE', 'remoteIndices[1] is 27');
    await expectRejection(
      context.copy(source, columns(target).at(0)),
      'INVALID_PARAM',
      'make them equal',
    );
    expectBytes(await readBytes(context, target), pattern(64, 2));
  });
});

describe('overlap', () => {
  const axis = fc.tuple(fc.integer({ min: 1, max: 4 }), fc.nat(14));
  const view = fc.record({
    offset: fc.nat(30),
    axes: fc.array(axis, { minLength: 3, maxLength: 3 }),
  });
  const offsetsOf = ({ offset, axes }) =>
    axes
      .reduce(
        (starts, [length, stride]) =>
          starts.flatMap((start) => Array.from({ length }, (_, i) => start + 2 * i * stride)),
        [offset],
      )
      .flatMap((start) => [start, start + 1]);

  it('is refused exactly when two bytes coincide', async () => {
    const context = testContext();
    const memory = context.allocate(512, kinds.host);
    const tensorOf = ({ offset, axes }) =>
      memory.tensor(
        'int16',
        axes.map(([length]) => length),
        { offset, strides: axes.map(([, stride]) => stride) },
      );
    const property = fc.asyncProperty(view, view, async (other, target) => {
      const source = {
        ...other,
        axes: target.axes.map(([length], i) => [length, other.axes[i][1]]),
      };
      const written = new Set(offsetsOf(target));
      const overlaps =
        written.size < offsetsOf(target).length || offsetsOf(source).some((at) => written.has(at));
      const copied = context.copy(tensorOf(source), tensorOf(target));
      await (overlaps ? expectRejection(copied, 'INVALID_PARAM', 'overlap') : copied);
    });
    await fc.assert(property, { numRuns: 500 });
  });

  it('allows the layers of one pool, however they interleave', async () => {
    const context = testContext();
    const pool = context.allocate(64 * 80 * 8, kinds.host).tensor('uint8', [2, 32, 80, 8]);
    const layers = Array.from({ length: 80 }, (_, i) => pool.slice(2, i, i + 1).blocks(1));
    const source = await filled(context, 'host', pool.byteLength, 1);
    await context.put(
      context.createLocalMemList(source.blocks(1280)),
      context.createRemoteMemList(stackBlocks(layers)),
    );
    expectBytes(await readBytes(context, pool.permute(1, 2, 0, 3)), pattern(pool.byteLength, 1));
  });

  it('gives up quickly on strides that defeat the search', async () => {
    const context = testContext();
    // Conway and Guy's strides: no two subsets have the same sum, but many come close.
    const gaps = [0, 1];
    for (let n = 1; n < 22; n++) gaps.push(2 * gaps[n] - gaps[n - Math.round(Math.sqrt(2 * n))]);
    const strides = gaps.slice(0, -1).map((gap) => gaps.at(-1) - gap);
    const memory = context.allocate(32 * MiB, kinds.host);
    const target = memory.tensor(
      'uint8',
      strides.map(() => 2),
      { strides },
    );
    await expectRejection(
      context.copy(Buffer.alloc(target.byteLength), target),
      'LIMIT',
      'interleave',
    );
  });
});
