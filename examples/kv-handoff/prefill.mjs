// Hands each request's KV-cache blocks to two Python decoders, half of the heads to each.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { createContext, stackBlocks } from 'memlane';

const shape = [2, 64, 16, 8, 64]; // K and V, blocks, tokens, heads, head size
const [blockAxis, headAxis] = [1, 3];
const layerBytes = 4 * shape.reduce((product, length) => product * length);

const context = createContext();
const newLayer = () => context.allocate(layerBytes).tensor('float32', shape);
const layers = Array.from({ length: 4 }, newLayer);

/** Block `i` of the result is block `i` of every layer. */
const blocksOf = (tensors) => stackBlocks(tensors.map((tensor) => tensor.blocks(blockAxis)));

/** Starts a decoder, opens its cache, and creates the two mem lists that every request reuses. */
async function startDecoder(rank) {
  const script = fileURLToPath(new URL('decode.py', import.meta.url));
  const { stdin, stdout } = spawn(process.env.PYTHON ?? 'python3', [script], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const lines = createInterface(stdout)[Symbol.asyncIterator]();
  async function receive() {
    const { done, value } = await lines.next();
    if (done) throw new Error(`Decoder ${rank} has exited`);
    return JSON.parse(value);
  }

  // Each key was made from a tensor, and carries its dtype and shape.
  const { layerKeys, signalKey } = await receive();
  const theirs = await Promise.all(
    layerKeys.map(async (key) => (await context.open(key)).tensor()),
  );
  const heads = theirs[0].shape[headAxis];
  const ours = layers.map((layer) => layer.slice(headAxis, rank * heads, (rank + 1) * heads));
  console.log(`Decoder ${rank} has ${heads} heads in ${theirs[0].memory.type} memory`);

  const local = context.createLocalMemList(blocksOf(ours));
  const remote = context.createRemoteMemList(blocksOf(theirs));
  const notify = (await context.open(signalKey)).counter(0);
  return { rank, stdin, receive, local, remote, notify };
}

let nextValue = 0;

/** Simulates a model's prefill, by filling the blocks with numbers that never repeat. */
async function prefill(blockIds) {
  for (const id of blockIds) {
    for (const layer of layers) {
      const block = layer.slice(blockAxis, id, id + 1);
      const values = new Float32Array(block.byteLength / 4).map(() => nextValue++);
      await context.copy(values, block);
    }
  }
}

/** Asks a decoder for free blocks. One put then moves its heads of every block and every layer. */
async function handOff(localIndices, { rank, stdin, receive, local, remote, notify }) {
  stdin.write(`${JSON.stringify({ length: localIndices.length })}\n`);
  const remoteIndices = Uint32Array.from(await receive());
  await context.put(local, remote, { localIndices, remoteIndices, notify });
  console.log(`  Decoder ${rank} read blocks ${remoteIndices}, with checksum ${await receive()}`);
}

const decoders = await Promise.all([0, 1].map(startDecoder));
const requests = [Uint32Array.of(41, 7, 30), Uint32Array.of(2, 63, 8, 9, 41), Uint32Array.of(5, 0)];
for (const blockIds of requests) {
  await prefill(blockIds);
  console.log(`Prefilled blocks ${blockIds}`);
  await Promise.all(decoders.map((decoder) => handOff(blockIds, decoder)));
}

context.release();
for (const { stdin } of decoders) stdin.end();
