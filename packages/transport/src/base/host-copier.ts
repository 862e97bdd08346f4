import { thresholds } from '../thresholds.js';
import { addon } from './addon.js';
import { yieldIfDue } from './polling.js';
import { allCompleted, Semaphore, type Completion } from './promises.js';
import { Segments } from './segments.js';

/** Copies host memory: small copies inline, and large ones on other threads. */
export class HostCopier {
  readonly threads: number;
  readonly #slots: Semaphore;

  constructor(threads: number) {
    this.threads = threads;
    this.#slots = new Semaphore(threads);
  }

  copy(segments: Segments): Completion {
    if (segments.byteLength <= thresholds.maxInlineBytes) {
      addon.copySegments(segments.view());
      return yieldIfDue();
    }
    const parts = Math.min(
      this.threads,
      Math.ceil(segments.byteLength / thresholds.minBytesPerThread),
    );
    const streams = segments.count > 1 && segments.byteLength >= thresholds.minStreamedBytes;
    const copy = (part: Float64Array): Promise<void> =>
      streams ? addon.streamSegmentsAsync(part) : addon.copySegmentsAsync(part);
    return allCompleted(split(segments, parts).map((part) => this.#slots.run(() => copy(part))));
  }

  /** Runs `copy`, which occupies one thread, when one of the `threads` is free. */
  withThread(copy: () => Promise<void>): Promise<void> {
    return this.#slots.run(copy);
  }

  copyOnOneThread(source: number, target: number, byteLength: number): Promise<void> {
    return this.#slots.run(() =>
      addon.copySegmentsAsync(Float64Array.of(source, target, byteLength)),
    );
  }
}

/** Splits the segments into parts with equal numbers of bytes, cutting a segment where needed. */
function split(segments: Segments, parts: number): Float64Array[] {
  const share = Math.ceil(segments.byteLength / parts);
  const { triples } = segments;
  const full: Float64Array[] = [];
  const newPart = (): Segments => {
    const part = new Segments();
    part.reserve(Math.ceil(segments.count / parts) + 2);
    return part;
  };
  let part = newPart();
  for (let at = 0; at < 3 * segments.count; at += 3) {
    for (let done = 0; done < triples[at + 2];) {
      const length = Math.min(triples[at + 2] - done, share - part.byteLength);
      part.add(triples[at] + done, triples[at + 1] + done, length);
      done += length;
      if (part.byteLength === share) {
        full.push(part.view());
        part = newPart();
      }
    }
  }
  return part.count > 0 ? [...full, part.view()] : full;
}

/** Copies to the start of `target` with non-temporal stores, which bypass the cache. */
export function copyUncached(source: Uint8Array, target: Uint8Array): void {
  addon.copyHost(source, target, source.length, true);
}
