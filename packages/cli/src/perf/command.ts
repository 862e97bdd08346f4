import { parseArguments } from '../arguments.js';
import type { Command } from '../command.js';
import { UsageError } from '../errors.js';
import { escapeControls, jsonLines } from '../terminal/escape.js';
import { formatRate, formatTime } from '../terminal/format.js';
import { print, printToStderr } from '../terminal/output.js';
import { bold, dim } from '../terminal/style.js';
import { table } from '../terminal/table.js';
import { runScenarios, type Report, type Result } from './run.js';
import { scenarios } from './scenarios.js';

export const perfCommand: Command = {
  name: 'perf',
  summary: 'Measure transfers between two processes on this machine',
  usage: `Usage: memlane perf [--only TEXT[,TEXT…]] [--quick] [--json]

Times each scenario from the call to the resolved promise, and verifies the data. A full run takes
about a minute, and needs 3 GiB of GPU memory and 8 GiB of host memory. If a scenario fails, the
others still run, and the exit code is 1.

  --only TEXT  Run the scenarios whose names contain TEXT, such as gpu/put or host/
  --quick      Use small sizes and few calls: a smoke test, whose timings are not meaningful
  --json       Print the report as JSON`,

  async run(args) {
    const { flags } = parseArguments(args, { only: 'string', quick: 'boolean', json: 'boolean' });
    const parts = (flags.only ?? '').split(',').map((part) => part.trim().toLowerCase());
    const chosen = scenarios.filter(({ name }) =>
      parts.some((part) => name.toLowerCase().includes(part)),
    );
    if (chosen.length === 0) {
      const groups = new Set(scenarios.map(({ name }) => name.split('/', 2).join('/')));
      throw new UsageError(
        `--only matches no scenario; their names start with ${[...groups].join(', ')}`,
      );
    }

    const report = await runScenarios(chosen, flags.quick ?? false, (name, done, total) => {
      printToStderr(`[${done + 1}/${total}] ${name}`);
    });
    if (report.results.length === 0)
      throw new Error('those scenarios need a GPU; `memlane info` says why there is none');
    if (flags.json) print(...jsonLines(report));
    else print(...formatReport(report));
    return report.results.some(({ failed }) => failed !== undefined) ? 1 : 0;
  },
};

function formatReport({ gpu, cpu, quick, results }: Report): string[] {
  const heading = ['Scenario', 'Median', 'Bandwidth', 'Blocks'].map(bold);
  return [
    `${gpu ?? 'No GPU'}; ${cpu}${quick ? '; quick run, so the timings are not meaningful' : ''}`,
    '',
    ...table([heading, ...results.map(resultRow)]),
  ];
}

function resultRow({ name, skipped, failed, cores, seconds = 0, bytes, blocks }: Result): string[] {
  if (failed !== undefined) return [name, `failed: ${escapeControls(failed)}`];
  if (skipped !== undefined) return [name, dim(`skipped: ${escapeControls(skipped)}`)];
  if (cores !== undefined) return [name, `${(100 * cores).toFixed(2)}% of a core`];
  return [
    name,
    formatTime(1000 * seconds),
    bytes === undefined ? '' : formatRate(bytes, 1000 * seconds),
    blocks === undefined
      ? ''
      : `${Number((blocks / seconds / 1e6).toPrecision(3)).toLocaleString('en-US')} million/s`,
  ];
}
