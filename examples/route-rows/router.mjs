import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createContext } from 'memlane';
import { allRows, receiverCount, rowBytes, rowCount } from './rows.mjs';

const here = (name) => new URL(name, import.meta.url);

const context = createContext();
if (!context.domains.some((domain) => domain.compute)) {
  console.log('This example runs a kernel, and there is no GPU here that runs CUDA.');
  process.exit();
}

const module = await context.compile(await readFile(here('route.cu'), 'utf8'));
const route = module.kernel('route', ['list', 'list', 'pointer', 'u32']);

const batch = context.allocate(rowCount * rowBytes);
await context.copy(Buffer.concat(allRows().map((row) => Buffer.from(row.buffer))), batch);

async function startReceiver(_, index) {
  const receiver = fork(here('receiver.mjs'), [index]);
  receiver.on('exit', (code) => (process.exitCode ||= code ?? 1));
  const [key] = await once(receiver, 'message');
  return context.open(key);
}
const inboxes = await Promise.all(Array.from({ length: receiverCount }, startReceiver));

const rows = context.createLocalMemList(batch.blocks(rowBytes));
const targets = context.createRemoteMemList(inboxes);
const slotsTaken = context.allocate(4 * receiverCount);

const warpsPerBlock = 8;
await route.launch([rows, targets, slotsTaken, rowBytes], {
  grid: Math.ceil(rowCount / warpsPerBlock),
  block: 32 * warpsPerBlock,
});
console.log(`router: sent ${rowCount} rows with one launch`);

context.release();
