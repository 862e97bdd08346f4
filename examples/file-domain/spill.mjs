import { fork } from 'node:child_process';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { createContext } from 'memlane';
import { FileDomain } from './file-domain.mjs';

const blockBytes = 4096;

const files = new FileDomain(tmpdir());
const context = createContext({ domains: [files] });
// A domain of your own goes first, so with no type this would be a file too.
const type = context.domains
  .flatMap(({ capabilities }) => capabilities.allocates)
  .find((type) => type !== 'file');
const cache = context.allocate(4 * blockBytes, { type });
const blocks = cache.blocks(blockBytes);
const local = context.createLocalMemList(blocks);

if (!process.env.STORE_KEY) {
  for (const [index, word] of ['zero', 'one', 'two', 'three'].entries()) {
    await context.copy(Buffer.from(word.padEnd(blockBytes)), blocks.at(index));
  }
  const store = context.allocate(2 * blockBytes, { type: 'file' });
  const slots = context.createRemoteMemList(store.blocks(blockBytes));
  await context.put(local, slots, { localIndices: Uint32Array.of(3, 1) });
  console.log(`spilled 2 blocks from ${cache.type} memory to ${store.type} memory`);

  const env = { ...process.env, STORE_KEY: store.share({ access: 'read' }) };
  const [status] = await once(fork(process.argv[1], { env }), 'exit');
  process.exitCode = status ?? 1;
} else {
  const store = await context.open(process.env.STORE_KEY);
  const slots = context.createRemoteMemList(store.blocks(blockBytes));
  await context.get(local, slots, { remoteIndices: Uint32Array.of(0, 1) });
  const bytes = Buffer.alloc(2 * blockBytes);
  await context.copy(cache.region(0, bytes.length), bytes);
  console.log(`another process restored: ${bytes.toString().trim().replace(/ +/, ', ')}`);
}

context.release();
await context.released;
files.release();
