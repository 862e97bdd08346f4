import { parseArguments } from '../arguments.js';
import type { Command } from '../command.js';
import { jsonLines } from '../terminal/escape.js';
import { print } from '../terminal/output.js';
import { listAllocations } from './allocations.js';
import { readProcesses } from './processes.js';
import { formatAllocations } from './report.js';

export const psCommand: Command = {
  name: 'ps',
  summary: "Show who owns and who holds the memory of this user's processes",
  usage: `Usage: memlane ps [--json]

Lists the memory that this user's Node and Python processes hold, with its owner, type, device,
size, age, holders and label. "(released)" or "(exited)" after an owner means that only importers
keep the memory allocated. Allocations that differ only in size and age share a row.

  --json  Print each allocation as JSON`,

  run(args) {
    const { flags } = parseArguments(args, { json: 'boolean' });
    const processes = readProcesses();
    const allocations = listAllocations(processes, Number(process.hrtime.bigint() / 1_000_000n));
    const lines = flags.json
      ? jsonLines({ version: 1, allocations })
      : formatAllocations(allocations);
    // There may be more lines than a call can have arguments.
    print(lines.join('\n'));
    return Promise.resolve(0);
  },
};
