import { deepStrictEqual } from 'node:assert';
import { createContext } from 'memlane';
import { allRows, inbox, receiverOf, rowBytes, rowCount, rowWords } from './rows.mjs';

const receiverIndex = Number(process.argv[2]);

const context = createContext();
const memory = context.allocate(inbox.rows + rowCount * rowBytes);
process.send(memory.share());

await memory.counter(inbox.done).wait(1n, { timeout: 30_000 });
const count = Number(await memory.counter(inbox.rowsReceived).read());
const words = new Uint32Array(count * rowWords);
await context.copy(memory.region(inbox.rows, words.byteLength), words);

// Rows arrive in any order.
const rowAt = (_, slot) => words.subarray(slot * rowWords, (slot + 1) * rowWords);
const received = Array.from({ length: count }, rowAt).sort((a, b) => a[0] - b[0]);
const expected = allRows().filter((row) => receiverOf(row) === receiverIndex);
deepStrictEqual(received, expected);
console.log(`receiver ${receiverIndex}: has its ${count} rows`);

context.release();
