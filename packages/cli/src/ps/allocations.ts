// Joins what each process maps into one entry for each allocation.
import { parseMemfdName, type NamedMemory } from './memfd-name.js';
import type { ProcessInfo } from './processes.js';

export interface Holder {
  readonly pid: number;
  readonly name: string;
}

export interface Owner {
  readonly pid: number;
  readonly name: string | null;
  /** `hidden` is a live process whose mappings cannot be read, such as another user's. */
  readonly state: 'holding' | 'released' | 'exited' | 'hidden';
}

export interface Allocation extends Pick<NamedMemory, 'label' | 'type' | 'device' | 'byteLength'> {
  /** In seconds. */
  readonly age: number;
  readonly owner: Owner;
  /** Every process that maps it, including the owner if it still does. */
  readonly holders: readonly Holder[];
}

/**
 * Returns the allocations by owner, and then from the oldest.
 *
 * @param now In milliseconds of `CLOCK_MONOTONIC`.
 */
export function listAllocations(processes: readonly ProcessInfo[], now: number): Allocation[] {
  const holdersByName = new Map<string, Holder[]>();
  const byOwnPid = new Map<number, ProcessInfo[]>();
  for (const each of processes) {
    const { pid, ownPid, name, memfds } = each;
    append(byOwnPid, ownPid, each);
    for (const memfd of memfds ?? []) append(holdersByName, memfd, { pid, name });
  }
  return [...holdersByName]
    .flatMap(([memfd, holders]) => {
      const memory = parseMemfdName(memfd);
      if (!memory) return [];
      const { label, type, device, byteLength, createdAt, ownerPid } = memory;
      const owner = findOwner(memfd, memory, byOwnPid.get(ownerPid) ?? []);
      const age = Math.max(now - createdAt, 0) / 1000;
      return { label, type, device, byteLength, age, owner, holders };
    })
    .sort((a, b) => a.owner.pid - b.owner.pid || b.age - a.age);
}

function append<K, V>(lists: Map<K, V[]>, key: K, value: V): void {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}

/** @param candidates The processes that have the owner's pid, each in its own pid namespace. */
function findOwner(
  memfd: string,
  { ownerPid, ownerStartTime }: NamedMemory,
  candidates: readonly ProcessInfo[],
): Owner {
  const found = candidates.find(({ startTime }) => [0, startTime].includes(ownerStartTime));
  if (!found) return { pid: ownerPid, name: null, state: 'exited' };
  const { pid, name, memfds } = found;
  if (!memfds) return { pid, name, state: 'hidden' };
  return { pid, name, state: memfds.has(memfd) ? 'holding' : 'released' };
}
