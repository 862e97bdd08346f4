import { checkOptions, checkUint64, invalidValue, MemlaneError } from '@memlane/topology';
import { checkNotAborted, onAbort, performance, startTimeout } from '@memlane/transport/internal';
import type { Counter } from './counter.js';
import { peerGone } from './owner.js';

export interface WaitOptions {
  /** Milliseconds until it fails with `TIMED_OUT`. By default there is no limit. */
  readonly timeout?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Milliseconds between a blocking wait's checks that the owner is still there. */
const ownerCheckInterval = 50;

/** Milliseconds that a wait's last read may take, if its GPU or its owner has stalled. */
const lastReadTimeout = 1000;

const noOptions = { timeout: Infinity, signal: undefined };

function checkWait(
  call: string,
  atLeast: bigint,
  options?: WaitOptions,
): { timeout: number; signal?: AbortSignal } {
  checkUint64('atLeast', atLeast);
  return checkWaitOptions(call, options);
}

export function checkWaitOptions(
  call: string,
  options?: WaitOptions,
): { timeout: number; signal?: AbortSignal } {
  if (options === undefined) return noOptions;
  checkOptions(call, options, ['timeout', 'signal']);
  const { timeout = Infinity, signal } = options;
  if (typeof timeout !== 'number' || !(timeout >= 0)) {
    throw invalidValue('timeout', 'a number of milliseconds, at least 0', timeout);
  }
  checkNotAborted(signal);
  return { timeout, signal };
}

function timedOut(value: bigint, atLeast: bigint, timeout: number): MemlaneError {
  const message = `The counter is ${value} after ${timeout} ms, not yet ${atLeast}; check its writer, or allow more time`;
  return new MemlaneError('TIMED_OUT', message);
}

function unreadable(timeout: number): MemlaneError {
  const message = `The counter could not be read after ${timeout} ms; check whether its GPU or its owner has stalled, or allow more time`;
  return new MemlaneError('TIMED_OUT', message);
}

export function wait(counter: Counter, atLeast: bigint, options?: WaitOptions): Promise<bigint> {
  return new Promise((resolve, reject) => {
    const { extent } = counter;
    const { mapping } = extent;
    const { timeout, signal } = checkWait('wait', atLeast, options);
    const counters = counter.ops;
    const cleanups: (() => unknown)[] = [];
    const cleanUp = (): void => {
      for (let next; (next = cleanups.pop());) next();
    };
    const fail = (reason: unknown): void => {
      cleanUp();
      reject(reason);
    };
    const reached = (value: bigint): void => {
      cleanUp();
      resolve(value);
    };
    // The counter may have been reached just before the owner left or the timeout expired.
    const readOnceMore = (failure: (value?: bigint) => MemlaneError): void => {
      const read = counters.read(extent);
      cleanUp();
      // In two halves, so that a read that completed while the event loop was blocked is seen first.
      const half = lastReadTimeout / 2;
      cleanups.push(
        startTimeout(half, () => cleanups.push(startTimeout(half, () => fail(failure())))),
      );
      read.then((value) => (value >= atLeast ? reached(value) : fail(failure(value))), fail);
    };

    const { owner } = counter.memory;
    if (owner.isGone) {
      readOnceMore(peerGone);
      return;
    }
    cleanups.push(
      counters.watch(extent, atLeast, { reached, failed: fail }),
      mapping.onRelease(() => fail(counter.memory.resource.releasedError())),
      owner.onGone(() => readOnceMore(peerGone)),
    );
    if (signal) cleanups.push(onAbort(signal, () => fail(signal.reason)));
    if (timeout < Infinity) {
      const failure = (value?: bigint): MemlaneError =>
        value === undefined ? unreadable(timeout) : timedOut(value, atLeast, timeout);
      cleanups.push(startTimeout(timeout, () => readOnceMore(failure)));
    }
  });
}

export function waitSync(counter: Counter, atLeast: bigint, options?: WaitOptions): bigint {
  const { timeout, signal } = checkWait('waitSync', atLeast, options);
  const { owner } = counter.memory;
  // Reading the clock costs a tenth of a short wait. With no timeout, the first slice can do without.
  let started = timeout < Infinity ? performance.now() : undefined;
  for (let waited = 0; ;) {
    // A listener of `ownerGone`, called from `check`, may have released the memory.
    const { extent } = counter;
    const wasGone = owner.isGone;
    const slice = wasGone ? 0 : Math.min(timeout - waited, ownerCheckInterval);
    const value = counter.ops.waitSync(extent, atLeast, slice, waited);
    if (value >= atLeast) return value;
    if (wasGone) throw peerGone();
    started ??= performance.now() - slice;
    waited = performance.now() - started;
    if (waited >= timeout) throw timedOut(value, atLeast, timeout);
    owner.check();
    signal?.throwIfAborted();
  }
}
