import { performance } from 'node:perf_hooks';

/** `action` is timed. `prepare` runs before each call of it, and is not timed. */
export interface Timed {
  readonly action: () => unknown;
  readonly prepare?: (() => unknown) | undefined;
}

export function median(samples: readonly number[]): number {
  return [...samples].sort((a, b) => a - b)[samples.length >> 1];
}

/** Times at least `minCalls` calls, and more until `milliseconds` have passed. Returns seconds. */
export async function sample(
  { action, prepare }: Timed,
  minCalls: number,
  milliseconds: number,
): Promise<number[]> {
  const samples: number[] = [];
  const end = performance.now() + milliseconds;
  for (let now = 0; samples.length < minCalls || now < end;) {
    if (prepare) await prepare();
    const start = performance.now();
    await action();
    now = performance.now();
    samples.push((now - start) / 1000);
  }
  return samples;
}

/** The median seconds from a call to its resolved promise, after a warm-up. */
export async function medianSeconds(timed: Timed, isQuick: boolean): Promise<number> {
  // The first call pins memory and uploads the mem lists.
  await sample(timed, 1, 0);
  if (isQuick) return median(await sample(timed, 3, 0));
  // V8's JIT takes hundreds of short calls, and its heap a dozen long ones, to settle.
  await sample(timed, 2, 400);
  return median(await sample(timed, 9, 250));
}
