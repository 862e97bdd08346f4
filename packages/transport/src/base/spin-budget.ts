// All times are in milliseconds.

/** A turn that only polls takes about 12 µs. In a longer one, something else needed the CPU. */
const maxIdleTurnTime = 0.05;
/** Spinning may be interrupted for one part in this many of the time, which allows for the GC. */
const penaltyFactor = 20;
/** Less than `maxDebt`, so that one long pause never stops the spinning. */
const maxPenalty = 80;
const maxDebt = 100;

/**
 * Decides whether the event loop may spin. Spinning is free on an idle CPU, but otherwise takes
 * time from the loop's other work or from other threads, often those that it waits for. Each
 * interruption adds to a debt, which passing time pays off: a leaky bucket.
 */
export class SpinBudget {
  #paidOffAt = 0;

  /** Records a turn that ended at `now`, in which no poll found anything. */
  recordTurn(duration: number, now: number): void {
    if (duration <= maxIdleTurnTime) return;
    const debt = Math.min(Math.max(this.#paidOffAt - now, 0), maxDebt);
    this.#paidOffAt = now + debt + Math.min(duration * penaltyFactor, maxPenalty);
  }

  allows(now: number): boolean {
    return this.#paidOffAt - now < maxDebt;
  }
}
