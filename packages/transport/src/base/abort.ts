// An EventTarget searches its listeners on each add and remove, and warns of a leak beyond ten. So
// all the operations that share a signal share one listener on it.
import { checkSignal } from '@memlane/topology';

class AbortListeners extends Set<() => void> {
  readonly dispatch = (): void => {
    for (const listener of this) listener();
  };
}

const bySignal = new WeakMap<AbortSignal, AbortListeners>();

/** Checks a call's `signal` option, and returns it. Throws its reason if it has aborted. */
export function checkNotAborted(signal: AbortSignal | undefined): AbortSignal | undefined {
  if (signal !== undefined) checkSignal('signal', signal).throwIfAborted();
  return signal;
}

/**
 * Calls `listener` when `signal` aborts, unless it already has. Returns a function that removes the
 * listener. Each call needs its own `listener`, which must not throw.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return () => undefined;
  const listeners = bySignal.get(signal) ?? new AbortListeners();
  if (listeners.add(listener).size === 1) {
    bySignal.set(signal, listeners);
    signal.addEventListener('abort', listeners.dispatch);
  }
  return () => {
    if (listeners.delete(listener) && listeners.size === 0)
      signal.removeEventListener('abort', listeners.dispatch);
  };
}

/** Settles as `pending` does, or rejects as soon as `signal` aborts. */
export function unlessAborted<T>(pending: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return pending;
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason));
    void pending.finally(stopListening).then(resolve, reject);
  });
}
