// Waking a sleeping thread takes 50 to 150 µs, longer than most transfers. So work that should
// complete soon is first polled, once in each turn of the event loop, which stays responsive.
import { addon } from './addon.js';
import type { Completion } from './promises.js';
import { SpinBudget } from './spin-budget.js';
import { performance, setImmediate } from './timers.js';

/** Polls once, given the time in milliseconds. Returns whether to poll again in the next turn. */
export type Poll = (now: number) => boolean;

/** Cancels an operation. Calling it again, or after completion, does nothing. */
export type Cancel = () => void;

let polls: Poll[] = [];

/**
 * In milliseconds. A turn takes 2 µs or more and a poll 0.5 µs, so a lone poll repeats this long,
 * in which a small transfer completes.
 */
const maxTurnPollTime = 0.02;

const budget = new SpinBudget();
/** When the previous turn ended, if no poll has ended since. */
let lastIdleTurn: number | undefined;

/** Whether a poll should continue, rather than leave the wait to a thread or to `epoll`. */
export const maySpin = (now: number, sleepAt: number): boolean =>
  now < sleepAt && budget.allows(now);

function pollAll(): void {
  const due = polls;
  const idleSince = lastIdleTurn;
  let now = performance.now();
  polls = [];
  lastIdleTurn = undefined;
  if (due.length === 1) {
    for (const end = now + maxTurnPollTime; now < end; now = performance.now())
      if (!due[0](now)) return;
  }
  let isIdle = true;
  for (const poll of due) {
    if (poll(now)) startPolling(poll);
    else isIdle = false;
  }
  if (!isIdle) return;

  // Linux often queues a woken thread on its waker's CPU, so the awaited one may be waiting here.
  if (budget.allows(now)) addon.yieldCpu();
  lastIdleTurn = performance.now();
  budget.recordTurn(lastIdleTurn - (idleSince ?? now), lastIdleTurn);
}

export function startPolling(poll: Poll): void {
  if (polls.push(poll) === 1) setImmediate(pollAll);
}

/** Keeps the event loop from sleeping while `isPending`, for up to `spinTime` milliseconds. */
export function spinWhile(isPending: () => boolean, spinTime: number): void {
  const start = performance.now();
  const sleepAt = start + spinTime;
  if (maySpin(start, sleepAt)) startPolling((now) => isPending() && maySpin(now, sleepAt));
}

/** Milliseconds for which operations that complete synchronously may starve the event loop. */
const maxTurnTime = 0.5;
let nextTurn: Completion;
let turnEnds = 0;

/** Reading the clock can cost more than an operation, so a fast loop reads it only this often. */
const callsPerReading = 8;
/** A loop is fast if that many calls took less than this many milliseconds. */
const maxFastTime = 0.02;
let lastReading = 0;
let callsToSkip = 0;

/**
 * An operation that completed synchronously returns this. It is usually `undefined`, and after
 * `maxTurnTime` a promise of the next turn. Without it, a loop that awaits such operations would
 * starve timers and sockets.
 */
export function yieldIfDue(): Completion {
  if (callsToSkip > 0) {
    callsToSkip--;
    return undefined;
  }
  const now = performance.now();
  const isFast = now - lastReading < maxFastTime;
  lastReading = now;
  if (!nextTurn) startTurn(now);
  else if (now > turnEnds) return nextTurn;
  else if (isFast) callsToSkip = callsPerReading - 1;
  return undefined;
}

function startTurn(now: number): void {
  turnEnds = now + maxTurnTime;
  nextTurn = new Promise((resolve) => {
    setImmediate(() => {
      nextTurn = undefined;
      callsToSkip = 0;
      resolve();
    });
  });
}
