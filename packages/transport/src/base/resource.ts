import type { Handle } from '@memlane/native';
import { log, MemlaneError } from '@memlane/topology';
import { addon } from './addon.js';
import { Queue } from './queue.js';
import { allCompleted, Deferred, isThenable, resolved, type Completion } from './promises.js';

declare global {
  // Lets these declarations compile for users whose `lib` lacks `Symbol.dispose`.
  interface SymbolConstructor {
    readonly dispose: unique symbol;
  }
}

/** Frees something. It may return a promise, which the next cleanup waits for. */
export type Cleanup = () => unknown;

interface Holds {
  isReleased: boolean;
  holders: number;
  uses: number;
}

const isHeld = ({ isReleased, holders, uses }: Holds): boolean => !isReleased || holders + uses > 0;

/**
 * A reference-counted object. It is held by its creator until `release()`, by other holders from
 * `retain()` to `drop()`, and by operations from `beginUse()` to `endUse()`. When no hold is left,
 * its cleanups run one at a time, in reverse order.
 */
export class Resource {
  readonly #what: string;
  #cleanups: Cleanup[] | undefined;
  #lastCleanups: Queue<Cleanup> | undefined;
  #onRelease: Set<() => void> | undefined;
  /**
   * One object, and not `#private`, because V8 is slow to find a private field across many
   * subclasses.
   */
  private readonly holds: Holds = { isReleased: false, holders: 0, uses: 0 };
  /** Made only if `released` is read early, which for most resources it never is. */
  #awaitingRelease: Deferred | undefined;
  #released: Promise<void> | undefined;
  /** Set when the last holder has dropped it but operations are still in flight. */
  #awaitingUses: Deferred | undefined;

  /** @param what Its name in messages, such as `'memory'`. */
  constructor(what: string) {
    this.#what = what;
  }

  /** Whether its creator has released it. Others may still hold it. */
  get isReleased(): boolean {
    return this.holds.isReleased;
  }

  get isAlive(): boolean {
    return isHeld(this.holds);
  }

  /**
   * Resolves after `release()`: at once if there is another holder, and otherwise when operations
   * in flight have completed and the cleanups have run. It never rejects.
   */
  get released(): Promise<void> {
    return (this.#released ??= (this.#awaitingRelease = new Deferred()).promise);
  }

  /** Ends the creator's hold. A second call does nothing. */
  release(): void {
    if (this.holds.isReleased) return;
    this.holds.isReleased = true;
    this.holds.holders++;
    if (this.#onRelease) this.#tellListeners(this.#onRelease);
    const ended = this.drop();
    this.#awaitingRelease?.resolve(ended);
    this.#released ??= ended ?? resolved;
  }

  [Symbol.dispose](): void {
    this.release();
  }

  /** Throws `RELEASED` if its creator has released it. */
  checkNotReleased(): void {
    if (this.holds.isReleased) throw this.releasedError();
  }

  /** Throws `RELEASED` if nobody holds it any more. */
  checkAlive(): void {
    if (!this.isAlive) throw this.releasedError();
  }

  releasedError(): MemlaneError {
    const message = `This ${this.#what} has been released; use it only before release()`;
    return new MemlaneError('RELEASED', message);
  }

  retain(): void {
    const { holds } = this;
    if (!isHeld(holds)) throw this.releasedError();
    holds.holders++;
  }

  /** Undoes one `retain()`. If that was the last holder, returns the completion of the cleanups. */
  drop(): Completion {
    const { holds } = this;
    if (holds.holders === 0) {
      throw new MemlaneError(
        'INVALID_PARAM',
        `This ${this.#what} was dropped more often than held`,
      );
    }
    if (--holds.holders > 0 || !holds.isReleased) return undefined;
    return holds.uses > 0 ? (this.#awaitingUses ??= new Deferred()).promise : this.#end();
  }

  beginUse(): void {
    const { holds } = this;
    if (!isHeld(holds)) throw this.releasedError();
    holds.uses++;
  }

  endUse(): void {
    const { holds } = this;
    if (--holds.uses === 0 && !isHeld(holds)) void this.#end();
  }

  /** Calls `listener` during `release()`. Returns a function that removes it. */
  onRelease(listener: () => void): () => void {
    const listeners = (this.#onRelease ??= new Set()).add(listener);
    return () => listeners.delete(listener);
  }

  /** Adds a cleanup that runs before those added so far. */
  defer(cleanup: Cleanup): void {
    // Pushing to an empty array would make room for 17, and most resources have one.
    if (this.#cleanups) this.#cleanups.push(cleanup);
    else this.#cleanups = [cleanup];
  }

  /** Adds a cleanup that runs after those added so far. */
  deferLast(cleanup: Cleanup): void {
    (this.#lastCleanups ??= new Queue()).push(cleanup);
  }

  /** Takes ownership of one of the addon's handles. */
  own<T extends Handle>(handle: T): T {
    this.defer(() => addon.release(handle));
    return handle;
  }

  /** Holds another resource for as long as this one lives. */
  hold(other: Resource): void {
    other.retain();
    this.defer(() => other.drop());
  }

  /** Takes ownership of another resource, and releases it during cleanup. */
  adopt<T extends Resource>(other: T): T {
    this.defer(() => {
      other.release();
      return other.released;
    });
    return other;
  }

  /** Runs a step of construction. If that throws, releases this resource and rethrows. */
  releaseOnError<T>(build: () => T): T {
    try {
      return build();
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** @deprecated Use `releaseOnError`. */
  building<T>(build: () => T): T {
    return this.releaseOnError(build);
  }

  #tellListeners(listeners: Set<() => void>): void {
    for (const listener of listeners) {
      try {
        listener();
      } catch (error) {
        this.#report(error);
      }
    }
    this.#onRelease = undefined;
  }

  #end(): Completion {
    const ended = this.#cleanUp();
    this.#awaitingUses?.resolve(ended);
    return ended;
  }

  /** Failures are logged, so that one failed step of a release does not stop the others. */
  #report(error: unknown): void {
    log.error(`releasing a ${this.#what} failed: ${String(error)}`);
  }

  #cleanUp(): Completion {
    for (let cleanup; (cleanup = this.#cleanups?.pop() ?? this.#lastCleanups?.shift());) {
      try {
        const pending = cleanup();
        if (!isThenable(pending)) continue;
        return Promise.resolve(pending)
          .catch((error: unknown) => this.#report(error))
          .then(() => this.#cleanUp());
      } catch (error) {
        this.#report(error);
      }
    }
    return undefined;
  }
}

/** Releases them side by side. */
export function releaseAll(resources: readonly Resource[]): Completion {
  for (const resource of resources) resource.release();
  return allCompleted(resources.map(({ released }) => released));
}

/** Keeps `resources` alive until `operation` has settled. */
export async function whileUsing<T>(
  resources: readonly (Resource | undefined)[],
  operation: () => Promise<T> | T,
): Promise<T> {
  let begun = 0;
  try {
    for (; begun < resources.length; begun++) resources[begun]?.beginUse();
    return await operation();
  } finally {
    while (begun > 0) resources[--begun]?.endUse();
  }
}

/** Like `releaseOnError`, for a step that may be asynchronous. It rejects only after the cleanups. */
export async function releaseOnRejection<T extends Resource>(
  resource: T,
  step: () => unknown,
): Promise<T> {
  try {
    await step();
    return resource;
  } catch (error) {
    resource.release();
    await resource.released;
    throw error;
  }
}
