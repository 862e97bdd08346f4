// Scenarios on a KV cache with a tensor for each layer, of which one takes a quarter of the heads.
import {
  stackBlocks,
  type Blocks,
  type Memory,
  type MemList,
  type Tensor,
} from '@memlane/protocol';
import type { Harness, Measurement } from '../harness.js';
import { shuffled } from '../../shuffled.js';
import { median } from '../timing.js';

/** Each layer is [2, blocks, tokens, 8, headSize] in bfloat16. */
interface CacheShape {
  readonly layers: number;
  readonly blocks: number;
  readonly tokens: number;
  readonly headSize: number;
}

const [heads, firstHead, endHead] = [8, 2, 4];

/** The layers hold consecutive parts of the test data. */
async function allocateCache(harness: Harness, shape: CacheShape): Promise<Memory[]> {
  const { layers, blocks, tokens, headSize } = shape;
  const bytes = 2 * blocks * tokens * heads * headSize * 2;
  const cache: Memory[] = [];
  // The last comes first, so that the test data is generated once.
  for (let layer = layers - 1; layer >= 0; layer--)
    cache[layer] = await harness.perfProcess.allocateWithData(bytes, harness.type, layer * bytes);
  return cache;
}

const splitHeads = (
  cache: readonly Memory[],
  { blocks, tokens, headSize }: CacheShape,
): Blocks<Tensor[]> =>
  stackBlocks(
    cache.map((memory) =>
      memory
        .tensor('bfloat16', [2, blocks, tokens, heads, headSize])
        .slice(3, firstHead, endHead)
        .blocks(1),
    ),
  );

/** Verifies that the peer's pool holds those blocks of `splitHeads`, end to end. */
function verifyPacked(harness: Harness, shape: CacheShape, ids: Uint32Array): Promise<void> {
  const { layers, blocks, tokens, headSize } = shape;
  const from: number[] = [];
  for (const id of ids)
    for (let plane = 0; plane < 2 * layers; plane++)
      for (let token = 0; token < tokens; token++)
        from.push((((plane * blocks + id) * tokens + token) * heads + firstHead) * headSize * 2);
  const pieceBytes = (endHead - firstHead) * headSize * 2;
  const to = from.map((_, i) => i * pieceBytes);
  return harness.peer.call('verifyPool', { from, to, byteLengths: from.map(() => pieceBytes) });
}

async function openPool(harness: Harness, count: number, blockBytes: number): Promise<MemList> {
  const pool = await harness.openRemote(count * blockBytes, 'zeros');
  return harness.context.createRemoteMemList(pool.blocks(blockBytes));
}

/** Puts 2 of 8 heads of 256 blocks of 32 layers, in a new random order each time. */
export async function headSplit(harness: Harness): Promise<Measurement> {
  const shape = { layers: 32, blocks: harness.scaled(256), tokens: 16, headSize: 128 };
  const source = splitHeads(await allocateCache(harness, shape), shape);
  const local = harness.context.createLocalMemList(source);
  const remote = await openPool(harness, shape.blocks, source.blockBytes);
  let localIndices = shuffled(shape.blocks);
  const seconds = await harness.time(
    () => harness.context.put(local, remote, { localIndices }),
    () => (localIndices = shuffled(shape.blocks)),
  );
  await verifyPacked(harness, shape, localIndices);
  return { seconds, bytes: shape.blocks * source.blockBytes, blocks: shape.blocks };
}

/** From 80 memories to a list of 100,000 blocks. The blocks are tiny, so that the cache fits. */
export async function createStackedList(harness: Harness): Promise<Measurement> {
  const shape = { layers: 80, blocks: harness.scaled(100_000), tokens: 1, headSize: 1 };
  const cache = await allocateCache(harness, shape);
  const create = (): MemList => harness.context.createLocalMemList(splitHeads(cache, shape));
  let list = create();
  const seconds = await harness.time(
    () => (list = create()),
    () => {
      list.release();
    },
  );

  // The median leaves out the calls during which garbage was collected.
  const usedBytes = (): number => process.memoryUsage().heapUsed + process.memoryUsage().external;
  const growths = Array.from({ length: 9 }, () => {
    list.release();
    const before = usedBytes();
    list = create();
    return usedBytes() - before;
  });

  const localIndices = shuffled(shape.blocks).subarray(0, 16);
  const remote = await openPool(harness, 16, splitHeads(cache, shape).blockBytes);
  await harness.context.put(list, remote, { localIndices });
  await verifyPacked(harness, shape, localIndices);
  return { seconds, heapBytes: median(growths), blocks: shape.blocks };
}
