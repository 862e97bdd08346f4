import { Queue } from './queue.js';

/** A promise with its `resolve` and `reject`. */
export class Deferred<T = void> {
  resolve!: (value: T | PromiseLike<T>) => void;
  reject!: (reason: unknown) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });
}

/** The completion of an operation: a promise, or `undefined` if it has already completed. */
export type Completion = Promise<void> | undefined;

/** Not `instanceof`: in a test runner's sandbox, Node's and the addon's promises are foreign. */
export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}

export const resolved = Promise.resolve();

/** Equivalent to `async () => start()`, without the extra turns of the microtask queue. */
export function asPromise<T>(start: () => Promise<T>): Promise<T>;
export function asPromise(start: () => Completion): Promise<void>;
export function asPromise(start: () => Promise<unknown> | undefined): Promise<unknown> {
  try {
    return start() ?? resolved;
  } catch (error) {
    return Promise.reject(error);
  }
}

/**
 * Completes when all have. Unlike `Promise.all`, it waits for the rest before reporting a failure.
 */
export function allCompleted(completions: readonly Completion[]): Completion {
  const pending = completions.filter((completion) => completion !== undefined);
  if (pending.length <= 1) return pending[0];
  return Promise.allSettled(pending).then((outcomes) => {
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  });
}

/**
 * Reacts to the completion of operations. Those that have one promise, as the copies of a GPU batch
 * do, share one reaction and one result, which costs far less than a promise for each.
 */
export class SharedReaction<T> {
  readonly #react: (items: T[], failure: { error: unknown } | undefined) => void;
  #latest: { completion: Promise<void>; items: T[]; result: Promise<void> } | undefined;

  constructor(react: (items: T[], failure: { error: unknown } | undefined) => void) {
    this.#react = react;
  }

  /** Settles as `completion` does, once `react` has been called with `item` among its items. */
  after(completion: Promise<void>, item: T): Promise<void> {
    if (this.#latest?.completion === completion) {
      this.#latest.items.push(item);
      return this.#latest.result;
    }
    const items = [item];
    const end = (failure?: { error: unknown }): void => {
      if (this.#latest?.items === items) this.#latest = undefined;
      this.#react(items, failure);
      if (failure) throw failure.error;
    };
    const result = Promise.resolve(completion).then(
      () => end(),
      (error: unknown) => end({ error }),
    );
    this.#latest = { completion, items, result };
    return result;
  }
}

/** Operations that were started one by one, and must all end before their failure is reported. */
export class Outstanding {
  hasFailed = false;
  readonly #operations: Promise<void>[] = [];

  add(operation: Promise<void>): void {
    operation.catch(() => (this.hasFailed = true));
    this.#operations.push(operation);
  }

  completed(): Completion {
    return allCompleted(this.#operations);
  }
}

/** Runs `task` for 0 to `count - 1`, `width` at a time. After a failure it starts no more. */
export function inParallel(
  count: number,
  width: number,
  task: (index: number) => Promise<void>,
): Promise<void> {
  let next = 0;
  return repeatInParallel(
    Math.min(count, width),
    () => next === count,
    () => task(next++),
  );
}

/** Runs `task` again and again until `isDone`, `width` at a time. After a failure it starts no more. */
export async function repeatInParallel(
  width: number,
  isDone: () => boolean,
  task: () => Promise<void>,
): Promise<void> {
  let hasEnded = false;
  const work = async (): Promise<void> => {
    try {
      while (!hasEnded && !isDone()) await task();
    } finally {
      hasEnded = true;
    }
  };
  await allCompleted(Array.from({ length: width }, work));
}

/** Lets a fixed number of tasks run at once, and the others in order of arrival. */
export class Semaphore {
  #free: number;
  readonly #waiting = new Queue<() => void>();

  constructor(slots: number) {
    this.#free = slots;
  }

  async run(task: () => Promise<void>): Promise<void> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      await task();
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#free++;
    }
  }
}
