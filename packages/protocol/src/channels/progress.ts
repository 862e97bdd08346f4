// Drives one end of a channel: it polls the rings while something is awaited, and then sleeps.
import { checkOptions } from '@memlane/topology';
import {
  checkNotAborted,
  clearTimeout,
  Deferred,
  maxTimerDelay,
  maySpin,
  onAbort,
  Queue,
  resolved,
  setTimeout,
  startPolling,
  yieldIfDue,
  type Place,
  type Timer,
} from '@memlane/transport/internal';

export interface SignalOptions {
  readonly signal?: AbortSignal | undefined;
}

const signalOptions = ['signal'];

/** Returns the signal of a call that has no other option. Throws its reason if it has aborted. */
export function signalOf(
  call: string,
  options: SignalOptions | undefined,
): AbortSignal | undefined {
  checkOptions(call, options, signalOptions);
  return checkNotAborted(options?.signal);
}

/** The result of a call that did not wait. A loop of such calls must not starve the event loop. */
export function atOnce<T>(value: T): Promise<T> {
  const turn = yieldIfDue();
  return turn ? afterTurn(turn, value) : Promise.resolve(value);
}

// A closure in `atOnce` would cost each call an allocation.
const afterTurn = <T>(turn: Promise<void>, value: T): Promise<T> => turn.then(() => value);

export const doneAtOnce = (): Promise<void> => yieldIfDue() ?? resolved;

export interface ChannelEnd {
  /** Reads the rings, and does what has become possible. */
  advance(): void;
  /** Wakes the other ends for the messages that they have been offered. */
  wakePeers?(): void;
  /** Asks the other ends for a wake-up when there is something to do. */
  sleep(): void;
  /** Spares them that system call. */
  stayAwake(): void;
}

/** A pending call. Only the first `resolve` or `reject` counts. */
export interface Wait<T> {
  readonly promise: Promise<T>;
  readonly resolve: (value: T) => void;
  readonly reject: (reason: unknown) => void;
}

interface Cancellable {
  readonly reject: (reason: unknown) => void;
  readonly cancel: () => void;
}

export class Progress {
  readonly #end: ChannelEnd;
  readonly #spinTime: number;
  readonly #waits = new Queue<Cancellable>();
  #hasSettled = false;
  #isScheduled = false;
  #isStopped = false;
  #sleepAt: number | undefined;
  #keepAlive: Timer | undefined;

  constructor(end: ChannelEnd, spinTime: number) {
    this.#end = end;
    this.#spinTime = spinTime;
  }

  get waitCount(): number {
    return this.#waits.size;
  }

  /**
   * Starts a wait, which keeps the process running. `cancel` is called after it has been rejected
   * by its signal or by `stop`.
   */
  wait<T>(signal: AbortSignal | undefined, cancel: () => void): Wait<T> {
    const outcome = new Deferred<T>();
    const resolve = (value: T): void => {
      if (this.#finish(place, stopListening)) outcome.resolve(value);
    };
    const reject = (reason: unknown): void => {
      if (this.#finish(place, stopListening)) outcome.reject(reason);
    };
    const place = this.#waits.push({ reject, cancel });
    const stopListening =
      signal &&
      onAbort(signal, () => {
        reject(signal.reason);
        cancel();
      });
    this.#sleepAt = undefined;
    this.schedule();
    return { promise: outcome.promise, resolve, reject };
  }

  /** Call this after any change of state. It polls in the next turn, and decides when to sleep. */
  schedule(): void {
    if (this.#isScheduled || this.#isStopped) return;
    this.#isScheduled = true;
    this.#sleepAt = undefined;
    this.#end.stayAwake();
    startPolling(this.#poll);
  }

  /** Reads the rings now. */
  catchUp(): void {
    this.schedule();
    if (!this.#isStopped) this.#end.advance();
  }

  /** Rejects every wait, and polls no more. */
  stop(makeError: () => Error): void {
    this.#isStopped = true;
    clearTimeout(this.#keepAlive);
    const waits = [...this.#waits];
    const error = waits.length > 0 && makeError();
    // Cancelling one may let another succeed, so all are rejected first.
    for (const { reject } of waits) reject(error);
    for (const { cancel } of waits) cancel();
  }

  #finish(place: Place<Cancellable>, stopListening: (() => void) | undefined): boolean {
    if (!this.#waits.remove(place)) return false;
    stopListening?.();
    this.#hasSettled = true;
    this.schedule();
    return true;
  }

  readonly #poll = (now: number): boolean => {
    if (this.#isStopped) return false;
    const hasSettled = this.#advance();
    const isAwaited = this.#waits.size > 0;
    if (!hasSettled && isAwaited && maySpin(now, (this.#sleepAt ??= now + this.#spinTime)))
      return true;
    this.#isScheduled = false;
    // Ending this poll lets the settled promise's reactions run now.
    if (hasSettled) this.schedule();
    else this.#sleep(isAwaited);
    return false;
  };

  /** Returns whether that settled a wait. */
  #advance(): boolean {
    this.#hasSettled = false;
    this.#end.advance();
    this.#end.wakePeers?.();
    return this.#hasSettled;
  }

  #sleep(isAwaited: boolean): void {
    if (this.#isStopped) return;
    if (isAwaited) {
      this.#keepAlive ??= setTimeout(() => {
        this.#keepAlive = undefined;
        this.schedule();
      }, maxTimerDelay);
    } else {
      clearTimeout(this.#keepAlive);
      this.#keepAlive = undefined;
    }
    this.#end.sleep();
    this.#advance();
  }
}
