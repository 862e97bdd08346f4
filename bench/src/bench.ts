import type { Context } from '@memlane/protocol';
import { type Report, scenarios } from '../../packages/cli/dist/testing.js';
import { isChannelTrial, measureChannelTrial } from './channels/measure.js';
import { compileDriver, measureDriver } from './driver.js';
import type { Figure, Figures } from './figures.js';
import { fromRoot, run, Worker } from './programs.js';
import { attempt, log, logFailure } from './progress.js';
import { rows, sweepBaseline, type Row } from './rows.js';
import { Serving } from './serving.js';
import { TensorSets } from './tensor-sets.js';
import { parseTrial } from './trial.js';
import { measureUcx } from './ucx.js';

const isSweep = (name: string): boolean => name.startsWith('gpu/sweep/');

/** Measures the chosen rows and their peers. The PyTorch processes are started once, for all runs. */
export class Bench {
  readonly rows: readonly Row[];
  /** The scenarios of `memlane perf` to run. */
  readonly #scenarios: readonly string[];
  readonly #isQuick: boolean;
  readonly #serving: Serving | undefined;
  readonly #handOver: Worker | undefined;
  readonly #tensorSets: TensorSets | undefined;

  constructor(context: Context, isChosen: (name: string) => boolean, isQuick: boolean) {
    const hasGpu = context.devices.length > 0;
    const isWanted = (name: string): boolean =>
      isChosen(name) && (hasGpu || name.startsWith('host/'));
    this.rows = rows.filter(({ scenario }) => isWanted(scenario));
    // Without a figure, these names are exact only where they do not depend on a size.
    const peers = this.#peersOf(() => ({}));
    this.#scenarios = scenarios
      .map(({ name }) => name)
      .filter((name) => isWanted(name) || peers.includes(name));
    this.#isQuick = isQuick;
    const needsCache = [...this.rows.map(({ scenario }) => scenario), ...peers].some(parseTrial);
    this.#serving = needsCache ? new Serving(context, isQuick) : undefined;
    const needsHandOver = peers.includes('torch/hand-over');
    this.#handOver = needsHandOver ? Worker.python('torch_hand_over.py') : undefined;
    const needsSets = this.rows.some(({ scenario }) => scenario.includes('/tensor-set/'));
    this.#tensorSets = needsSets ? new TensorSets(context, isQuick) : undefined;
  }

  get isEmpty(): boolean {
    return this.rows.length + this.#scenarios.length === 0;
  }

  /** Starts and compiles the peers side by side, so that none of that overlaps a measurement. */
  async warmUp(): Promise<void> {
    log('starting the peers');
    const needsDriver = this.#peersOf(() => ({})).some((name) => name.startsWith('driver/'));
    // A failure shows when that peer is measured.
    await Promise.allSettled([
      needsDriver && compileDriver(),
      this.#serving?.ready,
      this.#tensorSets?.ready,
      this.#handOver?.call('measure'),
    ]);
  }

  async measure(withSweep: boolean): Promise<Figures> {
    const figures: Figures = {};
    const add = async (name: string, step: () => Promise<Figures>): Promise<void> => {
      Object.assign(figures, await attempt(name, step));
    };
    const chosen = this.#scenarios.filter((name) => withSweep || !isSweep(name));
    if (chosen.length > 0) await add('memlane perf', () => this.#perf(chosen));

    // Each is next to its peer in time, so that both see the same machine.
    for (const { scenario, baseline } of this.rows) {
      for (const name of [scenario, baseline?.({ seconds: 0 }) ?? ''].filter(isChannelTrial))
        figures[name] = await attempt(name, () => measureChannelTrial(name, this.#isQuick));
    }

    const peers = this.#peersOf((scenario) => (parseTrial(scenario) ? {} : figures[scenario]));
    const names = new Set([...this.rows.map(({ scenario }) => scenario), ...peers]);
    const trials = [...names].flatMap((name) => parseTrial(name) ?? []);
    const [serving, handOver, tensorSets] = [this.#serving, this.#handOver, this.#tensorSets];
    if (serving) await add('the trials', () => serving.measure(trials));
    if (handOver)
      figures['torch/hand-over'] = await attempt('torch/hand-over', () => handOver.call('measure'));
    if (tensorSets) await add('tensor sets', () => tensorSets.measure());

    for (const where of ['gpu', 'host'] as const) {
      const sizes = this.rows.flatMap(({ scenario, baseline }) => {
        const figure = figures[scenario];
        const isPeer =
          figure && scenario.startsWith(where) && baseline?.(figure).startsWith('driver/');
        return isPeer ? (figure.bytes ?? []) : [];
      });
      if (sizes.length > 0) await add(`driver/${where}`, () => measureDriver(where, sizes));
    }
    const sweep = chosen.filter(isSweep).flatMap((name) => figures[name] ?? []);
    const ucxTests = [
      ...peers.filter((name) => name.startsWith('ucx/')),
      ...sweep.map(sweepBaseline),
    ];
    return { ...figures, ...(await measureUcx([...new Set(ucxTests)])) };
  }

  async close(): Promise<void> {
    await Promise.all([this.#serving?.close(), this.#handOver?.close(), this.#tensorSets?.close()]);
  }

  /** The baselines of the rows whose scenario has a figure. */
  #peersOf(figureOf: (scenario: string) => Figure | undefined): string[] {
    return this.rows.flatMap(({ scenario, baseline }) => {
      const figure = figureOf(scenario);
      return figure && baseline ? [baseline(figure)] : [];
    });
  }

  async #perf(names: readonly string[]): Promise<Figures> {
    const flags = ['--json', '--only', names.join(), ...(this.#isQuick ? ['--quick'] : [])];
    const output = await run(process.execPath, [fromRoot('bin/memlane.js'), 'perf', ...flags]);
    const figures: Figures = {};
    for (const { name, skipped, failed, ...figure } of (JSON.parse(output) as Report).results) {
      if (failed !== undefined) logFailure(name, failed);
      else if (skipped !== undefined) log(`${name} was skipped: ${skipped}`);
      else figures[name] = figure;
    }
    return figures;
  }
}
