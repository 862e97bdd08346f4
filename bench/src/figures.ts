import type { Measurement } from '../../packages/cli/dist/testing.js';

/** What was measured of one scenario or peer. */
export interface Figure extends Measurement {
  /** The model's steps per second during the transfers, as a fraction of its rate alone. */
  readonly modelKeeps?: number;
  /** The time of one step of the model alone. */
  readonly stepSeconds?: number;
  /** The time until the call returns, without the wait for the transfer. */
  readonly callSeconds?: number;
  /** The time of the very first call. */
  readonly firstSeconds?: number;
}

/** One run's figures, by the name of the scenario or peer. */
export type Figures = Record<string, Figure | undefined>;

export const blockBytes = ({ bytes = 0, blocks = 1 }: Figure): number => bytes / blocks;
