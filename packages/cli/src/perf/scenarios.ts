import { formatSize } from '@memlane/topology';
import { GiB, KiB, MiB, type Scenario } from './harness.js';
import {
  copyToPeer,
  copyFromPeer,
  manyInFlight,
  hostGpuCopy,
  copyWhileGpuBusy,
} from './scenarios/copies.js';
import { createList, eventLoopDelay, longWait } from './scenarios/overhead.js';
import { childSend, counterPingPong, handOver, openMany, pingPong } from './scenarios/exchanges.js';
import { putFromKernel, mixedSizes, scattered, withNewIndices } from './scenarios/lists.js';
import { createStackedList, headSplit } from './scenarios/tensors.js';

const size = (bytes: number): string => formatSize(bytes).replace(' ', '');
const scenario = (name: string, run: Scenario['run'], needs?: Scenario['needs']): Scenario => ({
  name,
  run,
  needs,
});

const kvShapes = [
  [4096, 32 * KiB],
  [16384, 4 * KiB],
] as const;

/** The block sizes of the `gpu/sweep` scenarios, each of which transfers 64 MiB in total. */
const sweepBlockSizes = [256, KiB, 4 * KiB, 16 * KiB, 64 * KiB, 256 * KiB, MiB, 4 * MiB, 16 * MiB];

const overheadScenarios = (where: string): Scenario[] => [
  scenario(`${where}/long-wait`, longWait),
  scenario(`${where}/event-loop-delay`, eventLoopDelay),
];

const networkScenarios = (where: string): Scenario[] =>
  Object.entries<Scenario['run']>({
    'to/4KiB': (harness) => copyToPeer(harness, 4 * KiB),
    'to/64MiB': (harness) => copyToPeer(harness, harness.scaled(64 * MiB)),
    'from/64MiB': (harness) => copyFromPeer(harness, harness.scaled(64 * MiB)),
    'scatter/4096x4KiB': (harness) => scattered(harness, 'put', 4096, 4 * KiB),
  }).map(([name, run]) => scenario(`${where}/network/${name}`, run, 'ucx'));

export const scenarios: readonly Scenario[] = [
  scenario('gpu/copy/4KiB', (harness) => copyToPeer(harness, 4 * KiB)),
  ...[256 * MiB, GiB].map((bytes) =>
    scenario(`gpu/copy/${size(bytes)}`, (harness) => copyToPeer(harness, harness.scaled(bytes))),
  ),
  scenario('gpu/copy/1000x4KiB-in-flight', (harness) => manyInFlight(harness, 1000, 4 * KiB)),
  scenario('gpu/copy/4x256MiB-in-flight', (harness) =>
    manyInFlight(harness, 4, harness.scaled(256 * MiB)),
  ),
  scenario('gpu/copy/4KiB-while-peer-computes', copyWhileGpuBusy, 'nvrtc'),
  ...(['put', 'get'] as const).flatMap((call) =>
    kvShapes.flatMap(([count, bytes]) => [
      scenario(`gpu/${call}/${count}x${size(bytes)}`, (harness) =>
        scattered(harness, call, count, bytes),
      ),
      scenario(`gpu/${call}/${count}x${size(bytes)}-new-indices`, (harness) =>
        withNewIndices(harness, call, count, bytes),
      ),
    ]),
  ),
  scenario('gpu/put/65536x256B', (harness) => scattered(harness, 'put', 65536, 256)),
  scenario('gpu/put/mixed-sizes', mixedSizes),
  scenario('gpu/put/4096x32KiB-misaligned', (harness) =>
    scattered(harness, 'put', 4096, 32 * KiB, 3),
  ),
  ...sweepBlockSizes.map((bytes) =>
    scenario(`gpu/sweep/${size(bytes)}`, (harness) =>
      scattered(harness, 'put', (64 * MiB) / bytes, bytes),
    ),
  ),
  ...(['warp', 'block', 'grid'] as const).map((level) =>
    scenario(`gpu/kernel-put/${level}`, (harness) => putFromKernel(harness, level), 'nvrtc'),
  ),
  ...[4 * KiB, MiB].map((bytes) =>
    scenario(`gpu/ping-pong/${size(bytes)}`, (harness) => pingPong(harness, bytes, 'host')),
  ),
  scenario('gpu/ping-pong/4KiB-gpu-counters', (harness) =>
    pingPong(harness, 4 * KiB, harness.type),
  ),
  scenario('gpu/hand-over/64MiB', handOver),
  ...(['upload', 'download'] as const).flatMap((direction) =>
    (['buffer', 'host-memory'] as const).map((host) =>
      scenario(`gpu/${direction}/${host}`, (harness) => hostGpuCopy(harness, direction, host)),
    ),
  ),
  ...overheadScenarios('gpu'),
  ...networkScenarios('gpu'),

  scenario('host/copy/256MiB', (harness) => copyToPeer(harness, harness.scaled(256 * MiB))),
  scenario('host/copy/120000KiB', (harness) =>
    copyToPeer(harness, harness.scaled(10000) * 12 * KiB),
  ),
  scenario('host/put/10000x12KiB', (harness) => scattered(harness, 'put', 10000, 12 * KiB)),
  scenario('host/hand-over/64MiB', handOver),
  scenario('host/hand-over/64MiB-by-child.send', childSend),
  scenario('host/ping-pong/counter', counterPingPong),
  ...[100_000, 1_000_000].map((count) =>
    scenario(`host/create-list/${count}`, (harness) => createList(harness, count)),
  ),
  scenario('host/serving/create-list/80x100000', createStackedList),
  scenario('host/serving/head-split/256-blocks', headSplit),
  scenario('host/serving/copy/128MiB', (harness) => copyToPeer(harness, harness.scaled(128 * MiB))),
  ...overheadScenarios('host'),
  ...networkScenarios('host'),
  scenario('host/network/open/1000-keys', (harness) => openMany(harness, 1000), 'ucx'),
];
