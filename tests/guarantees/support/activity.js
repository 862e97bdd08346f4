import { readFileSync } from 'node:fs';
import { readThreads } from '../../support/proc.js';
import { status } from './holds.js';

/** The CPU ticks and the wake-ups so far of the main thread and of memlane's own, or of all. */
export function activity(pid, { ofAllThreads = false } = {}) {
  return readThreads(pid, (path, id) => {
    const [, name, rest] = /\((.*)\) (.*)/.exec(readFileSync(`${path}/stat`, 'utf8'));
    if (!ofAllThreads && id !== pid && !name.startsWith('memlane')) return [];
    const [user, system] = rest.split(' ').slice(11, 13).map(Number);
    const switches = status(`${pid}/task/${id}`, 'voluntary_ctxt_switches');
    return { name, ticks: user + system, switches };
  });
}
