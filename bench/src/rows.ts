// The rows of the benchmark's table: each scenario, its peer and its target.
import { blockBytes, type Figure } from './figures.js';

export interface Row {
  readonly scenario: string;
  /** What the row shows. The default is `seconds`. */
  readonly quantity?: Exclude<keyof Figure, 'bytes' | 'blocks' | 'stepSeconds'>;
  /** Returns the name of the figure to compare with: another scenario, or a peer. */
  readonly baseline?: (figure: Figure) => string;
  readonly label?: string;
  /** Set if the baseline does an easier job than the scenario, so that no user could choose it. */
  readonly isBound?: boolean;
  /** Returns how many times the baseline must run to move the scenario's bytes. The default is 1. */
  readonly repeats?: (figure: Figure) => number;
  /** `time` and `speed` are ratios to the baseline. `max` and `min` are limits on the quantity. */
  readonly target?: readonly ['time' | 'speed' | 'max' | 'min', number];
}

type Peer = Omit<Row, 'scenario'>;

const perBlock = ({ blocks = 1 }: Figure): number => blocks;

const driver: Peer = {
  label: 'driver copy',
  isBound: true,
  baseline: ({ bytes = 0 }) => `driver/copy/${bytes}`,
};
const namedBaseline = (label: string, name: string): Peer => ({
  label,
  baseline: () => name,
});
const ucx = (test: string): Peer => ({
  label: `UCX \`${test}\``,
  baseline: (figure) => `ucx/${test}/cuda/${blockBytes(figure)}`,
  repeats: perBlock,
});

const networkRow = (where: string, name: string, target?: Row['target']): Row => ({
  label: 'UCX `ucp_put_bw`, TCP',
  repeats: perBlock,
  scenario: `${where}/network/${name}`,
  baseline: (figure) =>
    `ucx/ucp_put_bw/${where === 'gpu' ? 'cuda' : 'host'}/${blockBytes(figure)}/tcp`,
  ...(target && { target }),
});

/** The name of the UCX baseline that the plot draws beside a `gpu/sweep` result. */
export const sweepBaseline = (figure: Figure): string =>
  `ucx/ucp_put_bw/cuda/${blockBytes(figure)}`;

const movers = {
  contiguous: 'contiguous copy',
  batch: '`cuMemcpyBatchAsync`',
  triton: 'Triton kernel',
  indexing: "PyTorch's indexing",
};

/** The scenario beside the two peers that scatter. On one GPU, a peer's put and get are the same. */
const scatterRows = (scenario: string): Row[] =>
  (['batch', 'triton'] as const).map((mover) => ({
    scenario,
    label: movers[mover],
    baseline: (figure) =>
      `${mover}/scatter-${blockBytes(figure)}/${perBlock(figure)}-blocks` +
      (scenario.endsWith('-new-indices') ? '' : '-same-ids'),
  }));

/** A [trial](trial.ts) beside the same job done by another mover. */
const versus = (scenario: string, mover: keyof typeof movers, target?: Row['target']): Row => ({
  scenario,
  ...namedBaseline(
    movers[mover],
    scenario.replace(/^\w+/, mover).replace(/-(no-kernels|first-calls)$/, ''),
  ),
  isBound: mover === 'contiguous',
  ...(target && { target }),
});

const modelKeeps = (scenario: string, fraction: number): Row => ({
  ...versus(scenario, 'batch', ['min', fraction]),
  quantity: 'modelKeeps',
});

/** 256 blocks over PCIe, while the model runs. */
const offloadRows = (scenario: string, minModelKeeps: number): Row[] => [
  versus(scenario, 'contiguous', ['speed', 0.85]),
  versus(scenario, 'batch'),
  modelKeeps(scenario, minModelKeeps),
];

const servingRows: Row[] = [
  ...offloadRows('serving/to-host/256-blocks-beside-model', 0.88),
  ...offloadRows('serving/from-host/256-blocks-beside-model', 0.85),
  ...['to-host', 'from-host'].flatMap((job) => {
    const scenario = `serving/${job}/256-blocks-beside-model-no-kernels`;
    return [versus(scenario, 'batch', ['speed', 0.95]), modelKeeps(scenario, 0.96)];
  }),
  versus('serving/to-host/16-blocks-beside-model', 'batch', ['max', 1.44e-3]),
  {
    scenario: 'serving/to-and-from-host/256-blocks',
    ...namedBaseline('one direction, twice', 'serving/to-host/256-blocks'),
    repeats: () => 2,
    target: ['speed', 1.5],
  },
  versus('serving/to-gpu/256-blocks', 'contiguous', ['time', 1.15]),
  versus('serving/to-gpu/256-blocks', 'triton'),
  versus('serving/to-gpu/256-blocks', 'indexing'),
  ...['head-split', 'nhd-to-hnd'].flatMap((job) => [
    versus(`serving/${job}/256-blocks`, 'contiguous', ['time', 1.5]),
    versus(`serving/${job}/256-blocks`, 'triton'),
    versus(`serving/${job}/256-blocks`, 'indexing', ['speed', 6]),
  ]),
  versus('serving/to-gpu/16-blocks-first-calls', 'triton', ['time', 1.2]),
  { scenario: 'serving/to-gpu/16-blocks-first-calls', quantity: 'firstSeconds' },
  versus('serving/to-gpu/16-blocks-beside-model', 'triton'),
  { scenario: 'host/serving/create-list/80x100000', target: ['max', 0.002] },
  {
    scenario: 'host/serving/create-list/80x100000',
    quantity: 'heapBytes',
    target: ['max', 2 ** 20],
  },
  {
    scenario: 'host/serving/head-split/256-blocks',
    ...namedBaseline(movers.contiguous, 'host/serving/copy/128MiB'),
    target: ['time', 2],
  },
];

const pythonRows: Row[] = [
  versus('python/to-gpu/16-blocks-beside-model', 'triton', ['time', 1.25]),
  ...Object.entries({ 'to-gpu/16': 5, 'to-gpu/256': 4, 'head-split/256': 5 }).flatMap(
    ([trial, speed]) => [
      versus(`python/${trial}-blocks`, 'indexing', ['speed', speed]),
      versus(`python/${trial}-blocks`, 'triton'),
    ],
  ),
  ...offloadRows('python/to-host/256-blocks-beside-model', 0.88),
  ...offloadRows('python/from-host/256-blocks-beside-model', 0.88),
  { ...versus('python/to-gpu/16-blocks', 'triton', ['max', 40e-6]), quantity: 'callSeconds' },
];

/** A trial of a channel beside the same one over a Unix socket, or over zeromq.js. */
const channelRow = (trial: string, target: Row['target'], peer = 'socket'): Row => ({
  scenario: `host/channel/${trial}`,
  ...namedBaseline(peer === 'socket' ? 'Unix socket' : 'zeromq.js', `${peer}/${trial}`),
  ...(target && { target }),
});

const channelRows: Row[] = [
  channelRow('request/node', ['time', 0.3]),
  channelRow('request/python', ['time', 0.6]),
  channelRow('one-way/64B', ['speed', 3], 'zeromq'),
  channelRow('round-trip/6MB', ['speed', 30]),
  ...['-two-cores', ''].flatMap((cores) =>
    Object.entries({ '12KB': 1, '150KB': 1, '6MB': 1.5 }).map(([size, speed]) =>
      channelRow(`gateway/${size}${cores}`, ['speed', speed]),
    ),
  ),
  channelRow('spread-gateway/12KB-two-cores', undefined),
  {
    scenario: 'gpu/channel/tensor/64MiB',
    ...namedBaseline('`torch.multiprocessing`', 'torch/hand-over'),
    target: ['speed', 8],
  },
  {
    scenario: 'gpu/channel/dlpack/64MiB',
    ...namedBaseline('`torch.multiprocessing`', 'torch/hand-over'),
  },
];

const tensorSetRows: Row[] = [
  {
    scenario: 'gpu/tensor-set/load/8GiB',
    ...namedBaseline("safetensors' `load_file`", 'safetensors/load'),
    target: ['speed', 3],
  },
  ...['loaded', 'from-pytorch'].flatMap((source): Row[] => {
    const scenario = `gpu/tensor-set/state-dict/700-${source}`;
    const peer = namedBaseline('`torch.multiprocessing`', 'torch/state-dict');
    return [
      { scenario, ...peer, target: ['speed', 5] },
      { scenario, target: ['max', 0.02] },
    ];
  }),
];

/** The scenarios that a user would choose by. */
export const headlines = [
  'serving/to-host/256-blocks-beside-model',
  'serving/from-host/256-blocks-beside-model',
  'serving/to-gpu/256-blocks',
  'serving/head-split/256-blocks',
  'serving/to-gpu/16-blocks-first-calls',
  'python/to-gpu/16-blocks-beside-model',
  'python/to-host/256-blocks-beside-model',
  'gpu/tensor-set/load/8GiB',
  'gpu/tensor-set/state-dict/700-loaded',
  'gpu/put/16384x4KiB-new-indices',
  'gpu/ping-pong/4KiB',
  'gpu/hand-over/64MiB',
];

export const rows: readonly Row[] = [
  ...servingRows,
  ...pythonRows,
  ...channelRows,
  ...tensorSetRows,

  ...['256MiB', '1GiB'].flatMap((size) =>
    [driver, ucx('ucp_put_bw')].map((baseline): Row => ({
      scenario: `gpu/copy/${size}`,
      ...baseline,
      target: ['speed', 0.97],
    })),
  ),
  { scenario: 'gpu/copy/4x256MiB-in-flight', ...ucx('ucp_put_bw') },
  ...['put', 'get'].flatMap((call) =>
    ['4096x32KiB', '16384x4KiB'].flatMap((shape): Row[] => [
      { scenario: `gpu/${call}/${shape}`, ...driver, target: ['time', 1.25] },
      {
        scenario: `gpu/${call}/${shape}`,
        ...ucx(call === 'put' ? 'ucp_put_bw' : 'ucp_get'),
        target: ['speed', 100],
      },
      ...scatterRows(`gpu/${call}/${shape}`),
      { scenario: `gpu/${call}/${shape}-new-indices`, ...driver, target: ['time', 1.5] },
      ...scatterRows(`gpu/${call}/${shape}-new-indices`),
    ]),
  ),
  ...['65536x256B', 'mixed-sizes', '4096x32KiB-misaligned'].map((shape): Row => ({
    scenario: `gpu/put/${shape}`,
    ...driver,
    target: ['time', 2],
  })),
  ...scatterRows('gpu/put/65536x256B'),
  { scenario: 'gpu/copy/1000x4KiB-in-flight', ...ucx('ucp_put_bw'), target: ['speed', 5] },
  { scenario: 'gpu/copy/4KiB', ...driver, target: ['time', 1.5] },
  {
    scenario: 'gpu/copy/4KiB-while-peer-computes',
    ...namedBaseline('the same, GPU idle', 'gpu/copy/4KiB'),
  },
  { scenario: 'gpu/ping-pong/4KiB', ...ucx('tag_lat'), target: ['time', 0.2] },
  { scenario: 'gpu/ping-pong/1MiB', ...ucx('tag_lat'), target: ['time', 0.6] },
  { scenario: 'gpu/ping-pong/4KiB-gpu-counters', ...ucx('tag_lat') },
  {
    scenario: 'gpu/hand-over/64MiB',
    ...namedBaseline('`torch.multiprocessing`', 'torch/hand-over'),
    target: ['time', 0.75],
  },
  ...(['upload', 'download'] as const).flatMap((direction): Row[] => [
    {
      scenario: `gpu/${direction}/buffer`,
      ...namedBaseline('driver, pageable', `driver/${direction}/pageable`),
      target: ['speed', direction === 'upload' ? 2.5 : 1.5],
    },
    {
      scenario: `gpu/${direction}/host-memory`,
      ...namedBaseline('driver, pinned', `driver/${direction}/pinned`),
      target: ['speed', 0.95],
    },
  ]),
  ...['warp', 'block', 'grid'].map((level): Row => ({
    scenario: `gpu/kernel-put/${level}`,
    ...driver,
    target: ['speed', 0.9],
  })),

  {
    scenario: 'host/copy/256MiB',
    ...namedBaseline('`memcpy`', 'driver/memcpy'),
    target: ['speed', 0.9],
  },
  {
    scenario: 'host/put/10000x12KiB',
    ...namedBaseline('the same, contiguous', 'host/copy/120000KiB'),
    target: ['time', 1.5],
  },
  {
    scenario: 'host/hand-over/64MiB',
    ...namedBaseline('`child.send`', 'host/hand-over/64MiB-by-child.send'),
    target: ['speed', 100],
  },
  {
    scenario: 'host/ping-pong/counter',
    ...namedBaseline('UCX `ucp_am_lat`', 'ucx/ucp_am_lat/host/8'),
    target: ['time', 3],
  },

  networkRow('host', 'to/64MiB', ['speed', 0.9]),
  networkRow('host', 'from/64MiB', ['speed', 0.9]),
  networkRow('host', 'scatter/4096x4KiB', ['speed', 3]),
  { scenario: 'host/network/to/4KiB' },
  { scenario: 'host/network/open/1000-keys', target: ['max', 2] },
  ...['to/64MiB', 'from/64MiB', 'scatter/4096x4KiB'].map((name) => networkRow('gpu', name)),
  {
    scenario: 'gpu/network/scatter/4096x4KiB',
    ...namedBaseline('the same in host memory', 'host/network/scatter/4096x4KiB'),
    target: ['time', 1.5],
  },
  { scenario: 'gpu/network/to/4KiB' },
  {
    scenario: 'relay/head-split/256-blocks',
    ...namedBaseline('UCX `ucp_put_bw`, TCP, host memory', `ucx/ucp_put_bw/host/${2 ** 26}/tcp`),
    repeats: ({ bytes = 0 }) => bytes / 2 ** 26,
    target: ['speed', 0.8],
  },

  ...['gpu', 'host'].flatMap((where): Row[] => [
    { scenario: `${where}/long-wait`, quantity: 'cores', target: ['max', 0.01] },
    { scenario: `${where}/event-loop-delay`, target: ['max', 0.002] },
  ]),
  { scenario: 'host/create-list/100000' },
  { scenario: 'host/create-list/1000000', target: ['max', 0.1] },
];
