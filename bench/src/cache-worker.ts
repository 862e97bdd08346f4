// The Node process of the `serving` and `relay` trials. It moves blocks of a cache that PyTorch
// owns. With the argument `relay`, it puts a cache on the network instead.
import { createInterface } from 'node:readline';
import {
  createContext,
  stackBlocks,
  type Blocks,
  type ListTransferOptions,
  type Memory,
  type Tensor,
} from '@memlane/protocol';
import { median, sample, shuffled } from '../../packages/cli/dist/testing.js';
import { layerShape, monotonicSeconds, type Keys, type NodeOutcome, type Trial } from './trial.js';

const isRelay = process.argv[2] === 'relay';
const context = createContext(isRelay ? { listen: { host: '127.0.0.1' } } : {});
let cache: Memory[], pool: Memory;
/** The second cache, as each mover reaches it. */
const targets: Record<string, Memory[]> = {};

/** How a job views each layer of the cache, as in `python/jobs.py`. */
const views: Record<string, ((layer: Tensor) => Tensor) | undefined> = {
  'head-split': (layer) => layer.slice(3, 2, 4),
  'nhd-to-hnd': (layer) => layer.permute(0, 1, 3, 2, 4),
};

const openAll = (keys: readonly string[]): Promise<Memory[]> =>
  Promise.all(keys.map((key) => context.open(key)));

/** The last key of a cache is a flat buffer, which only the peers use. */
const openLayers = (keys: readonly string[]): Promise<Memory[]> => openAll(keys.slice(0, -1));

async function open(keys: Keys): Promise<void> {
  cache = await openLayers(keys.cache);
  targets.serving = await openLayers(keys.target);
  pool = await context.open(keys.pool);
}

/** Returns network keys to the layers of a cache. */
async function relay(keys: readonly string[]): Promise<string[]> {
  return (await openLayers(keys)).map((layer) => layer.share());
}

async function openRelayed(keys: readonly string[]): Promise<void> {
  targets.relay = await openAll(keys);
}

function blocksOf(
  job: string,
  target: readonly Memory[],
): [local: Blocks<Tensor[]>, remote: Blocks | Blocks<Tensor[]>] {
  const view = views[job] ?? ((layer) => layer);
  const layers = cache.map((memory) => view(memory.tensor('bfloat16', layerShape)));
  const stack = (tensors: Tensor[]): Blocks<Tensor[]> =>
    stackBlocks(tensors.map((each) => each.blocks(1)));
  const local = stack(layers);
  const remote = job.endsWith('-host')
    ? pool.blocks(local.blockBytes)
    : stack(target.map((memory) => memory.tensor('bfloat16', layers[0].shape)));
  return [local, remote];
}

async function measure(trial: Trial, seconds: number): Promise<NodeOutcome> {
  const { mover, job, count, variant } = trial;
  const [localBlocks, remoteBlocks] = blocksOf(job, targets[mover]);
  const local = context.createLocalMemList(localBlocks);
  const remote = context.createRemoteMemList(remoteBlocks);
  const isBothWays = job === 'to-and-from-host';
  const blocks = isBothWays ? 2 * count : count;

  // Each direction has blocks of its own.
  let pairing: Uint32Array[] = [];
  let options: ListTransferOptions[] = [];
  const prepare = (): void => {
    pairing = [local, remote].map(({ length }) => shuffled(length).subarray(0, blocks));
    options = [0, count].map((first) => {
      const [localIndices, remoteIndices] = pairing.map((ids) =>
        ids.subarray(first, first + count),
      );
      return { localIndices, remoteIndices, kernels: variant === 'no-kernels' ? false : undefined };
    });
  };
  const put = (): Promise<void> => context.put(local, remote, options[0]);
  const get = (): Promise<void> => context.get(local, remote, options[isBothWays ? 1 : 0]);
  const both = (): Promise<unknown> => Promise.all([put(), get()]);
  const timed = { prepare, action: isBothWays ? both : job === 'from-host' ? get : put };

  // The first call pins the pool and uploads the lists.
  const [firstSeconds] = await sample(timed, 1, 0);
  const isCold = variant === 'first-calls';
  if (!isCold) await sample(timed, 1, 100);
  const start = monotonicSeconds();
  const samples = isCold
    ? [firstSeconds, ...(await sample(timed, 19, 0))]
    : await sample(timed, 3, 1000 * seconds);
  const window = [start, monotonicSeconds()];

  for (const list of [local, remote]) list.release();
  return {
    figure: { seconds: median(samples), firstSeconds, bytes: blocks * localBlocks.blockBytes },
    window,
    pairing: pairing.map((ids) => [...ids]),
  };
}

const actions = { open, relay, openRelayed, measure } as Record<
  string,
  (...args: unknown[]) => Promise<unknown>
>;
for await (const line of createInterface(process.stdin)) {
  const [action, ...args] = JSON.parse(line) as [string, ...unknown[]];
  const reply = await actions[action](...args).then(
    (result) => ({ result }),
    (error: unknown) => ({ error: (error as Error).stack }),
  );
  console.log(JSON.stringify(reply));
}
context.release();
