import { cpus } from 'node:os';
import { MemlaneError } from '@memlane/protocol';
import { PerfProcess } from './perf-process.js';
import { Peer } from './peer.js';
import { Harness, type Measurement, type Scenario } from './harness.js';

export interface Result extends Measurement {
  readonly name: string;
  /** The reason, if the scenario was skipped. */
  readonly skipped?: string;
  /** The error's message, if the scenario failed. */
  readonly failed?: string;
}

/** What `memlane perf --json` prints. */
export interface Report {
  readonly version: 1;
  readonly gpu: string | null;
  readonly cpu: string;
  readonly node: string;
  readonly quick: boolean;
  readonly results: readonly Result[];
}

/** Runs the scenarios in order. If there is no GPU, it omits the `gpu/` scenarios. */
export async function runScenarios(
  chosen: readonly Scenario[],
  isQuick: boolean,
  onStart: (name: string, done: number, total: number) => void,
): Promise<Report> {
  const perfProcess = new PerfProcess();
  let peer = new Peer();
  try {
    const { type: gpuType, device } = perfProcess.keepAlive;
    const runnable = chosen.filter(({ name }) => device !== null || name.startsWith('host/'));
    const results: Result[] = [];
    for (const scenario of runnable) {
      onStart(scenario.name, results.length, runnable.length);
      const type = scenario.name.startsWith('host/') ? 'host' : gpuType;
      try {
        const result = await runOne(scenario, new Harness(perfProcess, peer, type, isQuick));
        await peer.call('reset');
        results.push(result);
      } catch (error) {
        results.push({ name: scenario.name, failed: (error as Error).message });
        // The peer may be dead, or blocked in the middle of the scenario.
        peer.kill();
        peer = new Peer();
      }
      await perfProcess.reset();
    }
    const cpu = `${cpus().at(0)?.model ?? 'unknown'}, ${cpus().length} cores`;
    return {
      version: 1,
      gpu: device?.name ?? null,
      cpu,
      node: process.version,
      quick: isQuick,
      results,
    };
  } finally {
    peer.kill();
    await perfProcess.close();
  }
}

async function runOne(scenario: Scenario, harness: Harness): Promise<Result> {
  const { name, needs } = scenario;
  try {
    if (needs === 'nvrtc') await harness.context.compile('');
    if (needs === 'ucx') harness.perfProcess.useNetwork();
  } catch (error) {
    if (error instanceof MemlaneError) return { name, skipped: error.message };
    throw error;
  }
  if (needs === 'ucx') {
    if (
      !harness.context.domains.some(({ capabilities }) =>
        capabilities.shares.includes(harness.type),
      )
    )
      return { name, skipped: `"${harness.type}" memory does not cross a network` };
    await harness.peer.call('useNetwork');
  }
  return { name, ...(await scenario.run(harness)) };
}
