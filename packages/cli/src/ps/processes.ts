// Reads processes from /proc, which needs no answer from them. It never reads a command line or an
// environment, where keys are often passed.
import { readdirSync, readFileSync, statSync } from 'node:fs';

export interface ProcessInfo {
  readonly pid: number;
  /** The pid that the process sees itself as having, which differs in a container. */
  readonly ownPid: number;
  /** In clock ticks after boot. */
  readonly startTime: number;
  /** Its executable's name, of up to 15 bytes. */
  readonly name: string;
  /** The names of the memfds that it maps. `null` for another user's, or if Linux hides them. */
  readonly memfds: ReadonlySet<string> | null;
}

/** The processes that are running or stopped, by ascending pid. */
export function readProcesses(): ProcessInfo[] {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map(Number)
    .sort((a, b) => a - b)
    .flatMap((pid) => ifReadable(() => readProcess(pid)) ?? []);
}

/** Returns `null` if the process has just ended, or may not be inspected. */
function ifReadable<T>(read: () => T): T | null {
  try {
    return read();
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    if (['ENOENT', 'ESRCH', 'EACCES', 'EPERM'].includes(code)) return null;
    throw error;
  }
}

function readProcess(pid: number): ProcessInfo | null {
  const read = (file: string): string => readFileSync(`/proc/${pid}/${file}`, 'utf8');
  const stat = read('stat');
  const nameEnd = stat.lastIndexOf(')');
  const fields = stat.slice(nameEnd + 2).split(' ');
  const hasEnded = nameEnd < 0 || fields[0] === 'Z' || fields[0] === 'X';
  if (hasEnded) return null;
  const isOurs = statSync(`/proc/${pid}`).uid === process.geteuid?.();
  return {
    pid,
    ownPid: Number(/^NSpid:.*\t(\d+)$/m.exec(read('status'))?.[1] ?? pid),
    startTime: Number(fields[19]),
    name: stat.slice(stat.indexOf('(') + 1, nameEnd),
    memfds: isOurs ? ifReadable(() => memfdsIn(read('maps'))) : null,
  };
}

function memfdsIn(maps: string): Set<string> {
  // `.` would stop at a U+2028 in a name. The first slash of a line starts its path.
  const paths = maps.matchAll(/(?<=^|\n)[^/\n]*\/memfd:([^\n]*)/g);
  return new Set(Array.from(paths, ([, name]) => name.replace(/ \(deleted\)$/, '')));
}
