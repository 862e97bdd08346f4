import type { CudaContext, CudaEvent, Watch } from '@memlane/native';
import { addon, retryOnce } from '../../base/addon.js';
import { maySpin, startPolling } from '../../base/polling.js';
import { allCompleted } from '../../base/promises.js';
import { Resource } from '../../base/resource.js';
import { performance } from '../../base/timers.js';

/** Work to put on a stream. */
export interface Work {
  /** If this throws, whatever it had already enqueued is still waited for. */
  enqueue(stream: bigint): void;
  /**
   * Called once, and never during `submit`.
   *
   * @param runningTime Milliseconds from submission to the last poll that found it incomplete.
   */
  end(failure: { error: unknown } | undefined, runningTime: number): void;
  /**
   * Set for work that may never complete. It is not polled here, and does not keep the process
   * running.
   */
  readonly isBackground?: boolean;
}

interface Submission {
  readonly work: Work;
  readonly event: CudaEvent;
  readonly submitted: number;
  failure: { error: unknown } | undefined;
  next: Submission | undefined;
}

/** A busy stream's submissions, as a linked list. Only the oldest needs polling. */
interface Backlog {
  oldest: Submission;
  newest: Submission;
  /** How many of them keep the process running. */
  foregroundCount: number;
  watch: Watch | undefined;
}

const maxSpareEvents = 64;

/**
 * Milliseconds for which work is polled even on a contended CPU, if `spinTime` allows. The addon's
 * thread would cost as much, and `Contention` must see a copy outlast its threshold.
 */
const minSpinTime = 0.12;

/**
 * Reports when work on a context's streams completes: by polling at first, then from a thread of
 * the addon.
 */
export class WorkTracker extends Resource {
  readonly #context: CudaContext;
  readonly #spinTime: number;
  readonly #spareEvents: CudaEvent[] = [];
  readonly #backlogs = new Map<bigint, Backlog>();

  constructor(context: CudaContext, spinTime: number) {
    super('GPU context');
    this.#context = context;
    this.#spinTime = spinTime;
    this.defer(() => allCompleted(this.#spareEvents.map((event) => addon.release(event))));
  }

  isIdle(stream: bigint): boolean {
    return !this.#backlogs.has(stream);
  }

  /** Throws only before anything is enqueued. */
  submit(stream: bigint, work: Work): void {
    const event = this.#spareEvents.pop() ?? addon.cudaCreateEvent(this.#context);
    const submission: Submission = {
      work,
      event,
      submitted: performance.now(),
      failure: undefined,
      next: undefined,
    };
    try {
      work.enqueue(stream);
    } catch (error) {
      submission.failure = { error };
    }
    try {
      retryOnce(() => addon.cudaRecordEvent(event, stream));
    } catch (error) {
      submission.failure ??= { error };
    }

    const foregroundCount = work.isBackground ? 0 : 1;
    const backlog = this.#backlogs.get(stream);
    if (backlog) {
      backlog.newest = backlog.newest.next = submission;
      backlog.foregroundCount += foregroundCount;
      if (backlog.watch && !work.isBackground) addon.keepAlive(backlog.watch, true);
    } else {
      this.#follow(stream, {
        oldest: submission,
        newest: submission,
        foregroundCount,
        watch: undefined,
      });
    }
  }

  /** As `submit`, with a promise of the completion. */
  run(stream: bigint, enqueue: (stream: bigint) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      this.submit(stream, {
        enqueue,
        end: (failure) => (failure ? reject(failure.error) : resolve()),
      });
    });
  }

  #follow(stream: bigint, backlog: Backlog): void {
    this.#backlogs.set(stream, backlog);
    let lastSeenRunning = 0;
    let lastProgress = backlog.oldest.submitted;

    const poll = (now: number): boolean => {
      while (hasEnded(backlog.oldest)) {
        const { work, event, failure, submitted, next } = backlog.oldest;
        if (next) backlog.oldest = next;
        else this.#backlogs.delete(stream);
        if (!work.isBackground) backlog.foregroundCount--;
        if (this.#spareEvents.push(event) > maxSpareEvents)
          void addon.release(this.#spareEvents.splice(-1)[0]);
        work.end(failure, lastSeenRunning - submitted);
        if (!next) return false;
        lastProgress = now;
      }
      lastSeenRunning = now;
      const spins =
        now - lastProgress < Math.min(minSpinTime, this.#spinTime) ||
        maySpin(now, lastProgress + this.#spinTime);
      return (spins && !backlog.oldest.work.isBackground) || !this.#sleep(backlog, poll);
    };
    startPolling(poll);
  }

  /** Hands over to the addon's thread. Returns false if that fails, and polling then continues. */
  #sleep(backlog: Backlog, poll: (now: number) => boolean): boolean {
    try {
      const watch = addon.cudaWatchEvent(backlog.oldest.event, () => {
        void addon.release(watch);
        backlog.watch = undefined;
        if (poll(performance.now())) startPolling(poll);
      });
      addon.keepAlive(watch, backlog.foregroundCount > 0);
      backlog.watch = watch;
      return true;
    } catch {
      return false;
    }
  }
}

function hasEnded(submission: Submission): boolean {
  try {
    return retryOnce(() => addon.cudaEventHappened(submission.event));
  } catch (error) {
    submission.failure ??= { error };
    return true;
  }
}
