import { expect } from 'chai';
import { sized } from '../../../tests/guarantees/support/sizes.js';
import { compareWithLoop, memoryBytes } from '../../../tests/support/tensors.js';
import { thresholds } from '../../transport/dist/testing.js';
import {
  afterTest,
  expectBytes,
  filled,
  kinds,
  MiB,
  onStandIn,
  owned,
  pattern,
  readBytes,
  standIn,
  testContext,
} from './support/index.js';
import { TapeDomain } from './support/tape-domain.js';

const runs = sized({ quick: onStandIn ? 10 : 40, full: 200 });

function setThresholds(values) {
  const before = { ...thresholds };
  Object.assign(thresholds, values);
  afterTest(() => Object.assign(thresholds, before));
}

/** Thresholds under which small transfers take each path. */
const onThreads = { maxInlineBytes: 0, minBytesPerThread: 100 };
const forced = {
  kernel: { maxSmallDriverCopies: 0, minFullSpeedDmaBytes: Infinity, minDmaBytes: Infinity },
  dma: { maxSmallDriverCopies: Infinity, dmaBatchPieces: 7 },
  staged: {
    maxSmallDriverCopies: 0,
    minFullSpeedDmaBytes: Infinity,
    minDmaBytes: 0,
    maxUngatheredPieces: 5,
    minGatheredBytes: 0,
  },
};

const cases = [
  ['host', 'host', 'on the main thread'],
  ['host', 'host', 'on several threads', onThreads],
  ['host', 'host', 'with non-temporal stores', { ...onThreads, minStreamedBytes: 0 }],
  ['vmm', 'legacy', 'by a kernel'],
  ['managed', 'vmm', 'with no kernel', {}, { kernels: false }],
  ...[
    ['vmm', 'host'],
    ['host', 'vmm'],
  ].flatMap((sides) => [
    ...Object.entries(forced).map(([path, values]) => [...sides, `on the ${path} path`, values]),
    [...sides, 'with no kernel', {}, { kernels: false }],
  ]),
];

describe('random tensors move as a plain loop moves them', () => {
  for (const [from, to, how, values = {}, options = {}] of cases) {
    it(`from ${from} to ${to} memory, ${how}`, async () => {
      setThresholds(values);
      const context = testContext({ copyThreads: 3 });
      const [source, target] = [from, to].map((kind) => context.allocate(memoryBytes, kinds[kind]));
      const launches = onStandIn && standIn.launchCount();
      await compareWithLoop(context, source, target, { runs, ...options });
      if (onStandIn && options.kernels === false) expect(standIn.launchCount()).to.equal(launches);
    });
  }

  for (const [from, to] of [
    ['tape', 'tape'],
    ['tape', 'vmm'],
    ['host', 'tape'],
  ]) {
    it(`from ${from} to ${to} memory, with a domain that knows only plain copies`, async () => {
      const tape = owned(new TapeDomain());
      const context = testContext({ domains: [tape] });
      const [source, target] = [from, to].map((type) =>
        context.allocate(memoryBytes, kinds[type] ?? { type }),
      );
      await compareWithLoop(context, source, target, { runs: Math.ceil(runs / 4) });
      expect(tape.live.elements).to.equal(0);
    });
  }
});

describe('a strided tensor and a typed array', () => {
  const [rows, columns] = [96, 1024];
  const transposed = (bytes) => {
    const words = new Uint32Array(bytes.buffer, bytes.byteOffset, rows * columns);
    const at = (i) => words[(i % rows) * columns + Math.floor(i / rows)];
    return Buffer.from(Uint32Array.from(words, (_, i) => at(i)).buffer);
  };

  for (const [kind, settings] of [['host'], ['vmm'], ['vmm', { transports: ['cuda_copy'] }]]) {
    it(`copy both ways in ${kind} memory${settings ? ', with no host domain' : ''}`, async () => {
      const context = testContext(settings);
      const memory = await filled(context, kind, 4 * rows * columns, 1);
      const tensor = memory.tensor('float32', [rows, columns]).permute(1, 0);
      expectBytes(await readBytes(context, tensor), transposed(pattern(memory.byteLength, 1)));
      await context.copy(transposed(pattern(memory.byteLength, 2)), tensor);
      expectBytes(await readBytes(context, memory), pattern(memory.byteLength, 2));
    });
  }

  for (const [kind, settings, options] of [
    ['tape'],
    ['vmm', { gpuStagingBytes: 0 }],
    ['vmm', {}, { kernels: false }],
  ]) {
    it(`copy as pieces in ${kind} memory with ${JSON.stringify(settings ?? {})}, ${JSON.stringify(options ?? {})}`, async () => {
      const context = testContext({ ...settings, domains: [owned(new TapeDomain())] });
      const memory = context.allocate(40 * 64, kinds[kind] ?? { type: kind });
      const [bytes, back] = [pattern(40 * 16, 1), Buffer.alloc(40 * 16)];
      const tensor = memory.tensor('uint8', [40, 64]).slice(1, 8, 24);
      const launches = onStandIn && standIn.launchCount();
      await context.copy(bytes, tensor, options);
      await context.copy(tensor, back, options);
      if (onStandIn && options) expect(standIn.launchCount()).to.equal(launches);
      expectBytes(back, bytes);
      expectBytes(await readBytes(context, memory.region(39 * 64 + 8, 16)), bytes.subarray(-16));
    });
  }

  it("copies a read key's array, with the stores that were made to it", async () => {
    const context = testContext();
    const opened = await context.open(
      (await filled(context, 'host', MiB, 1)).share({ access: 'read' }),
    );
    const view = new Uint8Array(opened.arrayBuffer, 0, 64).fill(7, 0, 8);
    const expected = Buffer.from(view);
    const target = context.allocate(128, kinds.vmm).tensor('uint8', [64], { strides: [2] });
    await context.copy(view, target);
    expectBytes(await readBytes(context, target), expected);
  });
});
