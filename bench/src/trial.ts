// A trial times one way of moving blocks of a KV cache. Its name says all that it does:
//
//   MOVER/JOB/COUNT-blocks[-beside-model][-VARIANT]
import type { Figure } from './figures.js';

export interface Trial {
  readonly name: string;
  /**
   * memlane from Node (`serving`), from Node through a second Node process on loopback TCP (`relay`)
   * or from Python (`python`); or a peer in `python/movers.py`.
   */
  readonly mover: string;
  /** What moves where. `python/jobs.py` defines each. */
  readonly job: string;
  readonly count: number;
  readonly isBesideModel: boolean;
  readonly variant: 'no-kernels' | 'first-calls' | 'same-ids' | undefined;
}

export interface Outcome {
  readonly figure: Figure;
  /** When the timed calls started and ended, in seconds of `CLOCK_MONOTONIC`. */
  readonly window: readonly number[];
}

export interface NodeOutcome extends Outcome {
  /** The block ids of the last call, on the cache's side and on the other. */
  readonly pairing: readonly (readonly number[])[];
}

/** The keys of the memory that the trials use. */
export interface Keys {
  readonly cache: readonly string[];
  readonly target: readonly string[];
  readonly pool: string;
}

/** One layer of the cache, in bfloat16: K and V, blocks, tokens, heads, and the head's size. */
export const layerShape = [2, 1024, 16, 8, 128];

export const monotonicSeconds = (): number => Number(process.hrtime.bigint()) / 1e9;

/** Returns `undefined` if that is not the name of a trial. */
export function parseTrial(name: string): Trial | undefined {
  const match = /^(\w+)\/([\w-]+)\/(\d+)-blocks(-beside-model)?(?:-(.+))?$/.exec(name);
  if (!match) return undefined;
  const [, mover, job, count, besideModel, variant] = match;
  return {
    name,
    mover,
    job,
    count: Number(count),
    isBesideModel: Boolean(besideModel),
    variant: variant as Trial['variant'],
  };
}
