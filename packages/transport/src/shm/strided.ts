import { addon } from '../base/addon.js';
import type { HostCopier } from '../base/host-copier.js';
import { yieldIfDue } from '../base/polling.js';
import { repeatInParallel, type Completion } from '../base/promises.js';
import { RowReader } from '../strided/rows.js';
import { SliceReader } from '../strided/slices.js';
import type { StridedPairs } from '../strided/strided-pairs.js';
import { thresholds } from '../thresholds.js';

/** Copies strided host memory. The main thread lists rows while other threads copy earlier ones. */
export function copyOnHost(pairs: StridedPairs, copier: HostCopier): Completion {
  const { byteLength, pieceCount } = pairs;
  const rows = new RowReader(SliceReader.ofPairs(pairs));
  if (byteLength <= thresholds.maxInlineBytes && pieceCount <= thresholds.maxInlinePieces) {
    while (!rows.isDone) addon.copyRows(rows.pack({ bytes: Infinity, pieces: Infinity }), false);
    return yieldIfDue();
  }
  // A small piece costs as much as a cache line, so fewer bytes of them are worth a thread.
  const minBytes = thresholds.minBytesPerThread * Math.min(1, byteLength / pieceCount / 64);
  const bytes = Math.ceil(Math.max(byteLength / copier.threads, minBytes));
  const streams = byteLength >= thresholds.minStreamedBytes;
  return repeatInParallel(
    Math.ceil(byteLength / bytes),
    () => rows.isDone,
    () =>
      copier.withThread(() => addon.copyRowsAsync(rows.pack({ bytes, pieces: Infinity }), streams)),
  );
}
