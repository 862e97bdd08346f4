// Times the transport with each of its thresholds at several values, which is how they were chosen.
//
//   node bench/dist/thresholds.js [NAME…]
import {
  createContext,
  type Context,
  type Memory,
  type MemList,
  type MemoryType,
} from '@memlane/protocol';
import { Contention, thresholds } from '../../packages/transport/dist/testing.js';

const [KiB, MiB, GiB] = [1 << 10, 1 << 20, 1 << 30];

type Action = () => Promise<unknown>;

interface Trial {
  readonly values: readonly number[];
  /** What varies across the columns. */
  readonly across: string;
  readonly amounts: readonly number[];
  /** Set to make the transport act as if another process were using the GPU. */
  readonly isContended?: boolean;
  setUp(context: Context, amount: number): Action;
}

const host = { type: 'host' } as const;
const bothWays = [0, Infinity];

/** `count` copies of equal blocks, started together. */
function copies(context: Context, source: Memory, target: Memory, count: number): Action {
  const [from, to] = [source, target].map((memory) => [
    ...memory.blocks(memory.byteLength / count),
  ]);
  return () => Promise.all(from.map((region, i) => context.copy(region, to[i])));
}

const hostCopy = (context: Context, bytes: number): Action =>
  copies(context, context.allocate(bytes, host), context.allocate(bytes, host), 1);

function hostScatter(context: Context, count: number): Action {
  const [from, to] = [0, 1].map(() => context.allocate(count * 12 * KiB, host).blocks(12 * KiB));
  const lists = [context.createLocalMemList(from), context.createRemoteMemList(to)] as const;
  const [localIndices, remoteIndices] = [7919, 104_729].map((prime) =>
    Uint32Array.from({ length: count }, (_, i) => (i * prime) % count),
  );
  return () => context.put(...lists, { localIndices, remoteIndices });
}

const gpuCopies = (context: Context, count: number, bytes: number): Action =>
  copies(context, context.allocate(count * bytes), context.allocate(count * bytes), count);

const uploads = (context: Context, count: number, bytes: number): Action =>
  copies(context, context.allocate(count * bytes, host), context.allocate(count * bytes), count);

function pageableUpload(context: Context, bytes: number): Action {
  const [source, target] = [Buffer.alloc(bytes, 1), context.allocate(bytes)];
  return () => context.copy(source, target);
}

/** A put between lists of these lengths, which are made anew for each put if `isFresh`. */
function put(context: Context, byteLengths: readonly number[], isFresh = false): Action {
  const stride = Math.max(...byteLengths);
  const [from, to] = [0, 1].map(() => {
    const memory = context.allocate(stride * byteLengths.length);
    return byteLengths.map((byteLength, i) => memory.region(i * stride, byteLength));
  });
  const prepare = (): [MemList, MemList] => [
    context.createLocalMemList(from),
    context.createRemoteMemList(to),
  ];
  const prepared = prepare();
  return async () => {
    const lists = isFresh ? prepare() : prepared;
    await context.put(...lists);
    if (isFresh) for (const list of lists) list.release();
  };
}

/** Packs every other piece of some memory into host memory. */
function pack(context: Context, type: MemoryType, count: number, pieceBytes: number): Action {
  const pieces = context.allocate(2 * count * pieceBytes, { type });
  const source = pieces.tensor('uint8', [count, 2 * pieceBytes]).slice(1, 0, pieceBytes);
  const target = context.allocate(source.byteLength, host);
  return () => context.copy(source, target);
}

const packByCount = (
  values: readonly number[],
  type: MemoryType,
  pieceBytes: number,
  amounts: number[],
): Trial[] => [
  {
    values,
    across: `pieces of ${pieceBytes} bytes`,
    amounts,
    setUp: (context, count) => pack(context, type, count, pieceBytes),
  },
];

const packBySize = (totalBytes: number, amounts: number[]): Trial[] => [
  {
    values: bothWays,
    across: `bytes in each piece of ${totalBytes / MiB} MiB`,
    amounts,
    setUp: (context, bytes) => pack(context, 'cuda', totalBytes / bytes, bytes),
  },
];

const times = (count: number, value: number): number[] => new Array<number>(count).fill(value);

const trials: Record<keyof typeof thresholds, readonly Trial[]> = {
  maxInlineBytes: [
    {
      values: bothWays,
      across: 'bytes',
      amounts: [32 * KiB, 128 * KiB, 512 * KiB, 2 * MiB],
      setUp: hostCopy,
    },
  ],
  minBytesPerThread: [
    {
      values: [256 * KiB, MiB, 4 * MiB],
      across: 'bytes',
      amounts: [MiB, 4 * MiB, 16 * MiB],
      setUp: hostCopy,
    },
  ],
  minStreamedBytes: [
    {
      values: bothWays,
      across: 'scattered blocks of 12 KiB',
      amounts: [300, 1000, 3000, 10_000, 30_000],
      setUp: hostScatter,
    },
  ],
  maxInlinePieces: packByCount(bothWays, 'host', 4, [256, 1024, 4096, 16_384]),
  maxSmallStagedBytes: [
    {
      values: bothWays,
      across: 'bytes',
      amounts: [32 * KiB, 128 * KiB, 512 * KiB, 2 * MiB],
      setUp: pageableUpload,
    },
  ],
  minPieceBytes: [
    {
      values: [64 * KiB, 256 * KiB, MiB],
      across: 'bytes',
      amounts: [MiB, 4 * MiB],
      setUp: pageableUpload,
    },
  ],
  maxPieceBytes: [
    {
      values: [MiB, 2 * MiB, 4 * MiB],
      across: 'bytes',
      amounts: [256 * MiB],
      setUp: pageableUpload,
    },
  ],
  maxSmallHostBytes: [
    {
      values: bothWays,
      across: 'bytes in each of 32 uploads',
      amounts: [16 * KiB, 64 * KiB, 256 * KiB, MiB],
      setUp: (context, bytes) => uploads(context, 32, bytes),
    },
  ],
  maxSmallDriverCopies: [
    {
      values: bothWays,
      across: 'uploads of 4 KiB',
      amounts: [1, 2, 4, 8, 16, 32],
      setUp: (context, count) => uploads(context, count, 4 * KiB),
    },
  ],
  minDriverBytes: [
    {
      values: bothWays,
      across: 'bytes in each of 4 copies',
      amounts: [256 * KiB, MiB, 4 * MiB, 16 * MiB],
      setUp: (context, bytes) => gpuCopies(context, 4, bytes),
    },
  ],
  dmaBatchPieces: packByCount([0, 64, 256, 1024, 4096], 'cuda', 32 * KiB, [1024, 4096]),
  minFullSpeedDmaBytes: packBySize(GiB, [32 * KiB, 64 * KiB, 128 * KiB]),
  minDmaBytes: packBySize(32 * MiB, [8 * KiB, 16 * KiB, 32 * KiB]),
  maxUngatheredPieces: packByCount(bothWays, 'cuda', 32 * KiB, [1024, 4096, 16_384]),
  piecesBesideGather: packByCount([1024, 2048, 4096], 'cuda', 32 * KiB, [16_384]),
  minGatheredBytes: packByCount(bothWays, 'cuda', KiB, [256, 1024, 4096]),
  maxWarpBytes: [
    {
      values: bothWays,
      across: 'bytes in each of 200 pairs',
      amounts: [KiB, 4 * KiB, 8 * KiB, 16 * KiB, 32 * KiB],
      setUp: (context, bytes) => put(context, times(200, bytes)),
    },
  ],
  minDeviceListPairs: [false, true].map((isFresh) => ({
    values: bothWays,
    across: `pairs of 4 KiB, in ${isFresh ? 'new' : 'the same'} lists`,
    amounts: [16, 64, 256, 1024],
    setUp: (context, count) => put(context, times(count, 4 * KiB), isFresh),
  })),
  maxImbalance: [
    {
      values: bothWays,
      across: 'times that one pair is longer than 4,096 of 4 KiB',
      amounts: [4, 16, 64, 256],
      setUp: (context, factor) => put(context, [factor * 4 * KiB, ...times(4096, 4 * KiB)]),
    },
  ],
  maxBounceBytes: [
    {
      values: [Infinity],
      isContended: true,
      across: 'bytes',
      amounts: [4 * KiB, MiB, 2 * MiB, 4 * MiB, 8 * MiB],
      setUp: (context, bytes) => gpuCopies(context, 1, bytes),
    },
  ],
  maxBouncesPerTick: [
    {
      values: [Infinity],
      isContended: true,
      across: 'copies of 4 KiB',
      amounts: [1, 4, 8, 16, 32],
      setUp: (context, count) => gpuCopies(context, count, 4 * KiB),
    },
  ],
  maxCounterSpanBytes: [
    {
      values: [8, Infinity],
      across: 'bytes between two counters',
      amounts: [4 * KiB, 32 * KiB, 256 * KiB, MiB],
      setUp: (context, distance) => {
        const memory = context.allocate(distance + 8);
        return () => Promise.all([0, distance].map((offset) => memory.counter(offset).wait(0n)));
      },
    },
  ],
};

async function medianMicroseconds(action: Action): Promise<number> {
  await action();
  const samples: number[] = [];
  for (const end = performance.now() + 80; samples.length < 10 || performance.now() < end;) {
    const start = performance.now();
    await action();
    samples.push(1000 * (performance.now() - start));
  }
  const warm = samples.slice(samples.length >> 1).sort((a, b) => a - b);
  return Math.round(warm[warm.length >> 1]);
}

const anchor = createContext().allocate(1, { type: 'cuda' });
const chosen = { ...thresholds };
const names = process.argv.slice(2);

for (const name of Object.keys(trials) as (keyof typeof trials)[]) {
  if (names.length > 0 && !names.includes(name)) continue;
  for (const trial of trials[name]) {
    Contention.prototype.shouldBounce = () => trial.isContended ?? false;
    console.log(`${name}, µs by ${trial.across}: ${trial.amounts.join(', ')}`);
    for (const value of trial.values) {
      Object.assign(thresholds, chosen, { [name]: value });
      const cells: number[] = [];
      for (const amount of trial.amounts) {
        const context = createContext();
        cells.push(await medianMicroseconds(trial.setUp(context, amount)));
        context.release();
        await context.released;
      }
      console.log(`  at ${value}: ${cells.join(', ')}`);
    }
  }
}
anchor.release();
