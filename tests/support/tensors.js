// Compares transfers between random tensors with a plain loop over their elements.
import { stackBlocks } from '@memlane/protocol';
import fc from 'fast-check';
import { pattern, readBytes, shuffled } from './bytes.js';
import { expectBytes } from './expectations.js';

/** The size of each memory that `compareWithLoop` takes. */
export const memoryBytes = 1 << 20;

const dtypeOfSize = { 1: 'uint8', 2: 'bfloat16', 4: 'float32', 8: 'int64', 16: 'complex128' };

/** Every index of a shape, in row-major order. */
const indicesOf = (shape) =>
  shape.reduce(
    (heads, length) => heads.flatMap((head) => Array.from({ length }, (_, i) => [...head, i])),
    [[]],
  );

/** Lays random tensors out one after another. Each comes with the offsets of its bytes. */
class Side {
  #next = 0;

  constructor(memory, draw) {
    this.memory = memory;
    this.integer = (min, max) => draw(fc.integer, { min, max });
    this.pick = (choices) => choices[this.integer(0, choices.length - 1)];
  }

  #divisorOf(number, candidates) {
    return this.pick(candidates.filter((candidate) => number % candidate === 0));
  }

  #place(byteLength) {
    const offset = Math.ceil(this.#next / 16) * 16 + this.pick([0, 0, 0, 1, 2, 4, 8]);
    this.#next = offset + byteLength;
    return offset;
  }

  /** A slice of a permutation of a dense tensor, with `count` blocks of `byteLength` on one axis. */
  tensor(count, byteLength, mayRepeat) {
    const itemBytes = this.#divisorOf(byteLength, [1, 2, 4, 8, 16]);
    const shape = [byteLength / itemBytes];
    for (let more = this.integer(0, 3); more > 0; more--) {
      shape.unshift(this.#divisorOf(shape.at(-1), [1, 2, 3, 4, 5]));
      shape.push(shape.pop() / shape[0]);
    }
    const blockAxis = this.integer(0, shape.length);
    shape.splice(blockAxis, 0, count);

    const axes = [...shape.keys()];
    const order = this.integer(0, 1) ? axes : [...shuffled(axes.length, this.integer(0, 99))];
    const sliced = this.integer(0, axes.length);
    const whole = order.map((axis) => shape[axis] + (axis === sliced ? 2 : 0));
    const strides = whole.map((_, i) => whole.slice(i + 1).reduce((a, b) => a * b, 1));
    const offset = this.#place(whole[0] * strides[0] * itemBytes);
    if (mayRepeat && this.integer(0, 5) === 0) strides[this.pick(axes)] = 0;

    const positions = axes.map((axis) => order.indexOf(axis));
    let tensor = this.memory.tensor(dtypeOfSize[itemBytes], whole, { offset, strides });
    tensor = tensor.permute(...positions);
    if (sliced < axes.length) tensor = tensor.slice(sliced, 1, shape[sliced] + 1);
    const bytesOf = (index) => {
      const steps = index.map(
        (i, axis) => (axis === sliced ? i + 1 : i) * strides[positions[axis]],
      );
      const first = offset + itemBytes * steps.reduce((a, b) => a + b);
      return Array.from({ length: itemBytes }, (_, byte) => first + byte);
    };
    const inBlock = indicesOf(shape.toSpliced(blockAxis, 1));
    return {
      blocks: tensor.blocks(blockAxis),
      offsetsOf: (block) =>
        inBlock.flatMap((index) => bytesOf(index.toSpliced(blockAxis, 0, block))),
    };
  }

  plain(count, byteLength) {
    const stride = byteLength + this.pick([0, 3, 16]);
    const offset = this.#place(count * stride);
    return {
      blocks: this.memory.blocks(byteLength, { offset, stride, count }),
      offsetsOf: (block) =>
        Array.from({ length: byteLength }, (_, i) => offset + block * stride + i),
    };
  }

  /** Plain blocks, a tensor's, or a stack whose parts may differ in length. */
  series(count, byteLength, mayRepeat) {
    const kind = this.pick(['plain', 'tensor', 'stack', 'stack']);
    if (kind !== 'stack') return this[kind](count, byteLength, mayRepeat);
    const parts = this.pick([
      [1 / 2, 1 / 2],
      [1 / 4, 1 / 2, 1 / 4],
      [3 / 4, 1 / 4],
    ]).map((share) =>
      this[this.pick(['plain', 'tensor', 'tensor'])](count, share * byteLength, mayRepeat),
    );
    return {
      blocks: stackBlocks(parts.map(({ blocks }) => blocks)),
      offsetsOf: (block) => parts.flatMap(({ offsetsOf }) => offsetsOf(block)),
    };
  }
}

const blocksInSeries = 3;

/** Starts a random transfer, and returns its promise and the byte offsets that it pairs. */
function startTransfer(context, from, to, options) {
  const lengths = [0, 1].map(() => from.pick([4, 60, 256, 720, 2048, 3840]));
  const mode = from.pick(['put', 'get', 'copy']);
  if (mode === 'copy') {
    const [source, target] = [from, to].map((side) => side.tensor(2, lengths[0], side === from));
    const moved = context.copy(source.blocks.at(1), target.blocks.at(0), options);
    return { moved, pairs: [[source.offsetsOf(1), target.offsetsOf(0)]] };
  }

  const [sources, targets] = [from, to].map((side) =>
    lengths.map((byteLength) => side.series(blocksInSeries, byteLength, side === from)),
  );
  const chosen = shuffled(2 * blocksInSeries, from.integer(0, 99)).subarray(from.integer(0, 5));
  const seriesOf = (index) => Math.floor(index / blocksInSeries);
  const sourceIndices = chosen.map(
    (index) => seriesOf(index) * blocksInSeries + from.integer(0, 2),
  );
  const [local, remote] = (mode === 'put' ? [sources, targets] : [targets, sources]).map((side) =>
    side.map(({ blocks }) => blocks),
  );
  const [localIndices, remoteIndices] =
    mode === 'put' ? [sourceIndices, chosen] : [chosen, sourceIndices];
  const lists = [context.createLocalMemList(local), context.createRemoteMemList([null, ...remote])];
  const moved = context[mode](...lists, {
    ...options,
    localIndices,
    remoteIndices: remoteIndices.map((index) => index + 1),
  });
  for (const list of lists) list.release();
  const offsetsIn = (side, index) => side[seriesOf(index)].offsetsOf(index % blocksInSeries);
  const pairs = Array.from(chosen, (index, i) => [
    offsetsIn(sources, sourceIndices[i]),
    offsetsIn(targets, index),
  ]);
  return { moved, pairs };
}

/** Moves random tensors from `source` to `target`, and checks every byte of the target each time. */
export async function compareWithLoop(context, source, target, { runs = 12, ...options } = {}) {
  const sourceBytes = pattern(memoryBytes, 'source');
  await context.copy(sourceBytes, source);
  await context.copy(pattern(memoryBytes, 'target'), target);
  const property = fc.asyncProperty(fc.gen(), async (draw) => {
    const expected = await readBytes(context, target);
    const [from, to] = [source, target].map((memory) => new Side(memory, draw));
    const { moved, pairs } = startTransfer(context, from, to, options);
    await moved;
    for (const [sources, targets] of pairs)
      sources.forEach((offset, i) => (expected[targets[i]] = sourceBytes[offset]));
    expectBytes(await readBytes(context, target), expected);
  });
  await fc.assert(property, { numRuns: runs, endOnFailure: true });
}
