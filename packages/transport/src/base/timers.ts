// The timers and the clock that all of memlane uses. Test runners replace the global ones, and
// those of `node:timers`, with fakes that never fire unless the test says so. Transfers, waits and
// timeouts concern real devices and other processes, so they run on real time.
import { performance as nodePerformance } from 'node:perf_hooks';
import timers from 'node:timers';
import { scheduler } from 'node:timers/promises';
import { promisify } from 'node:util';

export interface Timer {
  /** Lets the process exit while the timer is pending. */
  unref(): this;
  /** Cancels it. */
  close(): void;
}

/** Node defines `promisify.custom` on its own timer functions as a getter. Fakes do not. */
function isReal(timerFunction: object): boolean {
  return Object.getOwnPropertyDescriptor(timerFunction, promisify.custom)?.get !== undefined;
}

/**
 * The slower fallback, for when `node:timers` was faked before memlane was imported. Fakes and
 * spies replace an object's own properties, which leaves the methods of its prototype real.
 */
const realScheduler = Object.getPrototypeOf(scheduler) as {
  wait(delay: number, options: { signal: AbortSignal; ref: boolean }): Promise<void>;
  yield(): Promise<void>;
};
const realClock = Object.getPrototypeOf(nodePerformance) as typeof nodePerformance;

/** What `callback` throws becomes an uncaught exception, as with Node's timers. */
function callWhen(ready: Promise<void>, callback: () => void): void {
  ready
    .then(callback, () => undefined)
    .catch((error: unknown) => {
      // Only a rejection is left if this is faked, too.
      if (!isReal(timers.setImmediate)) throw error;
      timers.setImmediate(() => {
        throw error;
      });
    });
}

class SchedulerTimer implements Timer {
  readonly #callback: () => void;
  readonly #due: number;
  #pending: AbortController | undefined;

  constructor(callback: () => void, delay: number) {
    this.#callback = callback;
    this.#due = performance.now() + delay;
    this.#start(true);
  }

  unref(): this {
    if (!this.#pending) return this;
    this.close();
    this.#start(false);
    return this;
  }

  close(): void {
    this.#pending?.abort();
    this.#pending = undefined;
  }

  #start(ref: boolean): void {
    const { signal } = (this.#pending = new AbortController());
    const delay = Math.max(this.#due - performance.now(), 0);
    callWhen(realScheduler.wait.call(scheduler, delay, { signal, ref }), () => {
      if (signal.aborted) return;
      this.#pending = undefined;
      this.#callback();
    });
  }
}

/** `now()` is monotonic, in milliseconds. */
export const performance: { readonly now: () => number } = {
  now: realClock.now.bind(nodePerformance),
};

export const setTimeout: (callback: () => void, delay: number) => Timer = isReal(timers.setTimeout)
  ? timers.setTimeout
  : (callback, delay) => new SchedulerTimer(callback, delay);

export function clearTimeout(timer: Timer | undefined): void {
  timer?.close();
}

export const setImmediate: (callback: () => void) => void = isReal(timers.setImmediate)
  ? timers.setImmediate
  : (callback) => callWhen(realScheduler.yield.call(scheduler), callback);

const resolved = Promise.resolve();

export function queueMicrotask(callback: () => void): void {
  callWhen(resolved, callback);
}

const { hrtime } = process;

/** Whole milliseconds of `CLOCK_MONOTONIC`, which all processes share. A test runner may fake it. */
export function monotonicMilliseconds(): number {
  const [seconds, nanoseconds] = hrtime();
  return seconds * 1000 + Math.floor(nanoseconds / 1e6);
}
