import type { Watch } from '@memlane/native';
import { addon } from './addon.js';
import type { CounterListener } from './counter-watch.js';
import { maySpin, startPolling, type Cancel } from './polling.js';
import { performance } from './timers.js';

/**
 * Watches a counter in host memory, which must stay mapped until the watch ends or is cancelled.
 */
export function watchHostCounter(
  address: number,
  atLeast: bigint,
  spinTime: number,
  listener: CounterListener,
): Cancel {
  const sleepAt = performance.now() + spinTime;
  let ended = false;
  let watch: Watch | undefined;

  const end = (): void => {
    ended = true;
    if (watch) void addon.release(watch);
  };
  const reached = (value: bigint): void => {
    end();
    listener.reached(value);
  };

  startPolling((now) => {
    if (ended) return false;
    const value = addon.counterLoad(address);
    if (value >= atLeast) {
      reached(value);
      return false;
    }
    if (maySpin(now, sleepAt)) return true;
    try {
      watch = addon.watchCounter(address, atLeast, reached);
      addon.keepAlive(watch, true);
    } catch (error) {
      listener.failed(error);
    }
    return false;
  });
  return end;
}
