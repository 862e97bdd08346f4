// Measures memlane and its peers several times, and prints them side by side.
//
//   node bench/dist/main.js [--runs N] [--only TEXT[,TEXT…]] [--out FOLDER] [--quick]
import { mkdir, writeFile } from 'node:fs/promises';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { createContext } from '@memlane/protocol';
import { Bench } from './bench.js';
import type { Figures } from './figures.js';
import { plotSweep } from './plot.js';
import { log } from './progress.js';
import { tables } from './table.js';

const { out, only, quick, ...flags } = parseArgs({
  options: {
    runs: { type: 'string', default: '5' },
    only: { type: 'string', default: '' },
    out: { type: 'string' },
    quick: { type: 'boolean', default: false },
  },
}).values;
if (!/^[1-9]\d*$/.test(flags.runs)) throw new Error('--runs must be a positive integer');

const context = createContext();
const gpu = context.devices.at(0)?.name ?? null;
const cpu = `${cpus().at(0)?.model ?? 'unknown'}, ${cpus().length} cores`;
const parts = only.split(',').map((part) => part.trim().toLowerCase());
const isChosen = (name: string): boolean => parts.some((part) => name.toLowerCase().includes(part));
const bench = new Bench(context, isChosen, quick);
if (bench.isEmpty) throw new Error('--only matches no scenario that this machine can run');

const runs: Figures[] = [];
const report = (): string =>
  `${gpu ?? 'No GPU'}; ${cpu}; runs: ${runs.length}\n\n${tables(bench.rows, runs)}`;

async function save(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, 'table.md'), report());
  const json = { gpu, cpu, node: process.version, quick, runs };
  await writeFile(join(folder, 'figures.json'), JSON.stringify(json, null, 2));
  const chart = plotSweep(String(gpu), runs[0]);
  if (chart !== undefined) await writeFile(join(folder, 'bandwidth.svg'), chart);
}

await bench.warmUp();
while (runs.length < Number(flags.runs)) {
  log(`run ${runs.length + 1} of ${flags.runs}`);
  runs.push(await bench.measure(runs.length === 0));
  if (out !== undefined) await save(out);
}
log('done');
console.log(report());
await bench.close();
context.release();
