// Asks V8 for a garbage collection when memory that the program may have forgotten builds up.
//
// V8 is not simply told the total. It starts a full collection whenever external memory has grown
// by 64 MiB, and runs one synchronously, for seconds on a large heap, when that has grown by half
// the heap limit. A server that opens and releases one large key per request would pay each time.
// So growth is reported only when the total stays above its recent peak, and in bounded amounts.
import { getHeapStatistics } from 'node:v8';
import { addon } from './addon.js';
import { clearTimeout, setImmediate, setTimeout, type Timer } from './timers.js';

/** The growth that makes V8 start an incremental collection. */
const minGrowth = 65 << 20;
/**
 * Growth is reported only if it lasts about as long as a collection would, unless this much of it
 * is newly allocated. A GPU can be filled in less time than that.
 */
const urgentGrowth = 2 ** 31;
/** A collection's speed, in bytes of heap per millisecond. */
const collectionSpeed = 2 << 20;
/** Milliseconds for which `peak` and `forgotten` are remembered. */
const historyTime = 10_000;
/** Half of the growth at which V8 collects synchronously. */
const maxReported = Math.max(getHeapStatistics().heap_size_limit / 4, minGrowth);

let total = 0;
/** The lowest total since the last report. */
let lowest = 0;
/** The total at the last report. Returning to it is no reason for another collection. */
let peak = 0;
/** The bytes that collections have recently freed. */
let forgotten = 0;
/** The bytes allocated, rather than opened, since the growth began. */
let allocated = 0;
let reported = 0;

let delayed: Timer | undefined;
/** Whether the growth has lasted ever since `delayed` was started. */
let hasLasted = false;
let isUrgent = false;
let history: Timer | undefined;

const growth = (): number => total - Math.max(lowest, peak);

function reportGrowth(): void {
  clearTimeout(delayed);
  delayed = undefined;
  isUrgent = false;
  if (growth() < minGrowth) return;

  // A program that forgets this much is better stalled than out of memory.
  const limit = forgotten >= minGrowth ? total : maxReported;
  const step = Math.min(growth(), limit);
  if (reported + step > limit) reported = 0;
  // V8 measures growth from the lowest amount that it was told, so it must see the starting point.
  addon.reportExternalMemory(reported);
  addon.reportExternalMemory((reported += step));
  lowest = peak = total;
  allocated = 0;
  keepHistory();
}

function scheduleReport(): void {
  if (growth() < minGrowth) {
    hasLasted = false;
    allocated = 0;
  } else if (Math.min(growth(), allocated) >= urgentGrowth || forgotten >= minGrowth) {
    // V8 marks for up to 10 ms in each report, so there is at most one report in a turn.
    if (!isUrgent) setImmediate(reportGrowth);
    isUrgent = true;
  } else if (!delayed) {
    hasLasted = true;
    delayed = setTimeout(() => {
      delayed = undefined;
      if (hasLasted) reportGrowth();
      else scheduleReport();
    }, getHeapStatistics().used_heap_size / collectionSpeed).unref();
  }
}

function keepHistory(): void {
  clearTimeout(history);
  history = setTimeout(() => {
    peak = forgotten = 0;
    scheduleReport();
  }, historyTime).unref();
}

/** Changes the number of bytes that a garbage collection could free. */
export function trackExternalMemory(change: number, isAllocation = false): void {
  total += change;
  if (isAllocation) allocated += change;
  lowest = Math.min(lowest, total);
  if (total < reported) addon.reportExternalMemory((reported = Math.max(total, 0)));
  scheduleReport();
}

/**
 * Releases what the garbage collector found unreachable. If that frees memory, the program relies
 * on collections, so the next one does not wait for a new peak.
 */
export function releaseForgotten(resource: { release(): void }): void {
  const before = total;
  resource.release();
  if (total >= before) return;
  if (forgotten === 0) keepHistory();
  forgotten += before - total;
  peak = 0;
}

/**
 * Frees a view's bytes now, and not at the next garbage collection, by detaching its buffer. It
 * leaves alone a buffer that has other bytes too, such as Node's pool, or that cannot be detached.
 */
export function discard(view: Uint8Array): void {
  if (view.length > 0 && view.length === view.buffer.byteLength) addon.discard(view);
}
