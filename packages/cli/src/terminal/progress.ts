import { formatSize } from '@memlane/topology';
import { bar } from './format.js';

const redrawInterval = 80;
const barWidth = 24;
const clearLine = '\r\x1b[K';

/**
 * Runs `work` with a progress bar on stderr, if that is a terminal. Erases the bar at the end.
 * If `knownTotal` is 0, the bar appears once `work` has reported a total.
 */
export async function withProgress<T>(
  label: string,
  knownTotal: number,
  work: (report: (doneBytes: number, totalBytes?: number) => void) => Promise<T>,
): Promise<T> {
  const { stderr } = process;
  if (!stderr.isTTY) return work(() => undefined);

  let drawnAt = -Infinity;
  const draw = (doneBytes: number, totalBytes = knownTotal): void => {
    if (totalBytes === 0) return;
    if (doneBytes < totalBytes && performance.now() - drawnAt < redrawInterval) return;
    drawnAt = performance.now();
    const fraction = doneBytes / totalBytes;
    const amount = `${formatSize(doneBytes)} of ${formatSize(totalBytes)}`;
    const line = `${label} ${bar(fraction, barWidth)} ${Math.floor(100 * fraction)}%  ${amount}`;
    // A line that wraps could not be erased.
    stderr.write(clearLine + line.slice(0, (stderr.columns || 80) - 1));
  };
  try {
    draw(0);
    return await work(draw);
  } finally {
    stderr.write(clearLine);
  }
}
