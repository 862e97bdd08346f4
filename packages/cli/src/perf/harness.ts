import type { Context, Memory, MemoryType } from '@memlane/protocol';
import type { PerfProcess } from './perf-process.js';
import type { Peer } from './peer.js';
import { medianSeconds } from './timing.js';

export const KiB = 1 << 10;
export const MiB = 1 << 20;
export const GiB = 1 << 30;

export interface Measurement {
  /** The time of one operation. Absent if the scenario measures `cores`. */
  readonly seconds?: number;
  /** The bytes that one operation transfers. */
  readonly bytes?: number;
  readonly blocks?: number;
  /** CPU usage, as a fraction of one core. */
  readonly cores?: number;
  /** The memory that one operation allocates, on the JavaScript heap and in `ArrayBuffer`s. */
  readonly heapBytes?: number;
}

export interface Scenario {
  /** What `--only` matches against. It starts with the memory's location: `gpu/` or `host/`. */
  readonly name: string;
  /**
   * A library that the scenario needs; it is skipped if that is missing. With `'ucx'`, keys are
   * opened over the loopback network.
   */
  readonly needs?: 'nvrtc' | 'ucx' | undefined;
  run(harness: Harness): Promise<Measurement>;
}

/** What a scenario runs with: both processes, the memory type under test, and a timer. */
export class Harness {
  readonly perfProcess: PerfProcess;
  readonly peer: Peer;
  readonly type: MemoryType;
  readonly isQuick: boolean;

  constructor(perfProcess: PerfProcess, peer: Peer, type: MemoryType, isQuick: boolean) {
    this.perfProcess = perfProcess;
    this.peer = peer;
    this.type = type;
    this.isQuick = isQuick;
  }

  get context(): Context {
    return this.perfProcess.context;
  }

  /** Scales a size or a count down by 128 in a quick run. */
  scaled(amount: number): number {
    return this.isQuick ? Math.ceil(amount / 128) : amount;
  }

  time(action: () => unknown, prepare?: () => unknown): Promise<number> {
    return medianSeconds({ action, prepare }, this.isQuick);
  }

  /** Allocates memory in this process. */
  async allocateLocal(byteLength: number, contents: 'zeros' | 'data'): Promise<Memory> {
    const { type } = this;
    return contents === 'data'
      ? this.perfProcess.allocateWithData(byteLength, type)
      : this.context.allocate(byteLength, { type });
  }

  /**
   * Has the peer allocate memory, and opens it here. The peer's `verifyPool` checks that memory.
   */
  async openRemote(byteLength: number, contents: 'zeros' | 'data'): Promise<Memory> {
    return this.context.open(await this.peer.call('sharePool', byteLength, this.type, contents));
  }
}
