// A process's fds, threads and children, from /proc.
import { readdirSync, readFileSync } from 'node:fs';

function readEach(folder, read) {
  return readdirSync(folder).flatMap((name) => {
    try {
      return read(`${folder}/${name}`, Number(name));
    } catch (error) {
      if (error.code === 'ENOENT' || error.code === 'ESRCH') return [];
      throw error;
    }
  });
}

/** Flat-maps `read(path, fd)` over a process's fds, without those that close meanwhile. */
export const readFds = (pid, read) => readEach(`/proc/${pid}/fd`, read);

/** Flat-maps `read(path, id)` over a process's threads, without those that end meanwhile. */
export const readThreads = (pid, read) => readEach(`/proc/${pid}/task`, read);

/** The ids of a process's children. */
export const childrenOf = (pid) =>
  readEach('/proc', (path, id) =>
    id && readFileSync(`${path}/stat`, 'utf8').match(/\) . (\d+) /)[1] === String(pid) ? id : [],
  );
