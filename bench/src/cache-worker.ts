// The Node process of the `serving` trials. It moves blocks of a cache that PyTorch owns.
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

const context = createContext();
let cache: Memory[], target: Memory[], pool: Memory;

/** How a job views each layer of the cache, as in `python/jobs.py`. */
const views: Record<string, ((layer: Tensor) => Tensor) | undefined> = {
  'head-split': (layer) => layer.slice(3, 2, 4),
  'nhd-to-hnd': (layer) => layer.permute(0, 1, 3, 2, 4),
};

async function open(keys: Keys): Promise<void> {
  // The last key of each is a flat buffer, which only the peers use.
  const openLayers = (all: readonly string[]): Promise<Memory[]> =>
    Promise.all(all.slice(0, -1).map((key) => context.open(key)));
  cache = await openLayers(keys.cache);
  target = await openLayers(keys.target);
  pool = await context.open(keys.pool);
}

function blocksOf(job: string): [local: Blocks<Tensor[]>, remote: Blocks | Blocks<Tensor[]>] {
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

async function measure({ job, count, variant }: Trial, seconds: number): Promise<NodeOutcome> {
  const [localBlocks, remoteBlocks] = blocksOf(job);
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

const actions = { open, measure } as Record<string, (...args: unknown[]) => Promise<unknown>>;
for await (const line of createInterface(process.stdin)) {
  const [action, ...args] = JSON.parse(line) as [string, ...unknown[]];
  const reply = await actions[action](...args).then(
    (result) => ({ result }),
    (error: unknown) => ({ error: (error as Error).stack }),
  );
  console.log(JSON.stringify(reply));
}
context.release();
