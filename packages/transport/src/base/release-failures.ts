import { native, type Watch } from '@memlane/native';
import { log } from '@memlane/topology';

const seen = new Set<string>();

/** A watch ends when it is garbage collected. V8 keeps a module's variable if a function uses it. */
let watch: Watch | undefined;

/**
 * From now on, logs the driver calls that fail to release something. A broken driver fails them
 * all, so a repeat is logged only at debug level.
 */
export function logReleaseFailures(): void {
  watch ??= native.watchReleaseFailures(({ message }) => {
    const level = seen.has(message) ? 'debug' : 'warn';
    seen.add(message);
    log[level](`a release failed, so its resource may be held until the process exits: ${message}`);
  });
}
