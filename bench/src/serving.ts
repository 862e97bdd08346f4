// Runs the trials in these processes:
//
//   the engine     PyTorch; owns the cache, runs the model, and launches kernels beside it
//   the receiver   PyTorch; owns a second cache, and runs the peers that only call the driver
//   a Node worker  opens both caches; each run starts a new one
//   a relay        Node; opens the receiver's cache, and serves it to the worker on loopback TCP
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@memlane/protocol';
import type { Figure, Figures } from './figures.js';
import { fromRoot, Worker } from './programs.js';
import { attempt } from './progress.js';
import {
  layerShape,
  monotonicSeconds,
  type Keys,
  type NodeOutcome,
  type Outcome,
  type Trial,
} from './trial.js';

/** The host pool holds this many blocks: enough for 256 in each direction. */
const poolSlots = 512;

const nodeWorker = fromRoot('bench/dist/cache-worker.js');

export class Serving {
  readonly #engine = Worker.python('cache_worker.py', 'engine');
  readonly #receiver = Worker.python('cache_worker.py', 'receiver');
  #node: Worker | undefined;
  #relay: Worker | undefined;
  readonly #isQuick: boolean;
  /** Resolves once both PyTorch processes have opened the other's memory. */
  readonly ready: Promise<Keys>;

  constructor(context: Context, isQuick: boolean) {
    this.#isQuick = isQuick;
    this.ready = this.#connect(context, isQuick ? 2 : 32);
  }

  async #connect(context: Context, layers: number): Promise<Keys> {
    const [planes, , ...piece] = layerShape;
    const blockBytes = piece.reduce((product, n) => product * n, 2 * planes * layers);
    const pool = context.allocate(poolSlots * blockBytes, { type: 'host' }).share();
    const workers = [this.#engine, this.#receiver];
    const [cache, target] = await Promise.all(
      workers.map((worker) => worker.call<string[]>('share', layers, layerShape)),
    );
    const keys = { cache, target, pool };
    await Promise.all(workers.map((worker) => worker.call('open', keys)));
    return keys;
  }

  async measure(trials: readonly Trial[]): Promise<Figures> {
    await this.ready;
    const figures: Figures = {};
    const measureAll = async (some: readonly Trial[]): Promise<void> => {
      for (const trial of some)
        figures[trial.name] = await attempt(trial.name, () => this.#measureOne(trial));
    };

    const idle = trials.filter(({ isBesideModel }) => !isBesideModel);
    await measureAll(idle.filter(({ variant }) => variant === 'first-calls'));
    await measureAll(idle.filter(({ variant }) => variant !== 'first-calls'));
    if (idle.length < trials.length) {
      await attempt('running the model', async () => {
        await this.#engine.call('start_model');
        await measureAll(trials.filter(({ isBesideModel }) => isBesideModel));
        await this.#engine.call('stop_model');
      });
    }
    await this.#closeNode();
    return figures;
  }

  async #measureOne(trial: Trial): Promise<Figure> {
    const { mover, isBesideModel } = trial;
    const seconds = (isBesideModel || mover === 'relay' ? 0.4 : 0.1) / (this.#isQuick ? 4 : 1);
    const stepsAlone = isBesideModel ? await this.#stepsAlone(seconds / 2) : undefined;
    const python = mover === 'contiguous' || mover === 'batch' ? this.#receiver : this.#engine;
    const { figure, window } = await (mover === 'serving' || mover === 'relay'
      ? this.#measureInNode(trial, seconds)
      : python.call<Outcome>('measure', trial, seconds));
    if (stepsAlone === undefined) return figure;
    const steps = await this.#engine.call<number>('steps_per_second', ...window);
    return { ...figure, modelKeeps: steps / stepsAlone, stepSeconds: 1 / stepsAlone };
  }

  /** PyTorch verifies the bytes, as it does for its own trials. */
  async #measureInNode(trial: Trial, seconds: number): Promise<Outcome> {
    try {
      if (!this.#node) {
        this.#node = new Worker(process.execPath, [nodeWorker]);
        await this.#node.call('open', await this.ready);
      }
      if (trial.mover === 'relay' && !this.#relay) {
        this.#relay = new Worker(process.execPath, [nodeWorker, 'relay']);
        const { target } = await this.ready;
        const keys = await this.#relay.call<string[]>('relay', target);
        await this.#node.call('openRelayed', keys);
      }
      const outcome = await this.#node.call<NodeOutcome>('measure', trial, seconds);
      await this.#engine.call('verify', trial, ...outcome.pairing);
      return outcome;
    } catch (error) {
      await this.#closeNode(); // It may have died, or lost its CUDA context.
      throw error;
    }
  }

  async #closeNode(): Promise<void> {
    await this.#node?.close();
    await this.#relay?.close();
    this.#node = this.#relay = undefined;
  }

  async #stepsAlone(seconds: number): Promise<number> {
    const start = monotonicSeconds();
    await sleep(1000 * seconds);
    return this.#engine.call('steps_per_second', start, monotonicSeconds());
  }

  async close(): Promise<void> {
    await Promise.all([this.#engine.close(), this.#receiver.close()]);
  }
}
