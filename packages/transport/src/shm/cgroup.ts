// How much more memory this process's control groups allow. Python's is in `limits.py`.
import { readFileSync } from 'node:fs';

/** Where one version of cgroups keeps the memory controller's figures. */
interface Hierarchy {
  /** Captures the process's group from `/proc/self/cgroup`. */
  readonly membership: RegExp;
  readonly mountPoint: string;
  readonly limits: readonly string[];
  readonly usage: string;
  /** The fields of `memory.stat` that count as used, but that the kernel frees on demand. */
  readonly reclaimable: readonly string[];
}

// The `file` and `cache` fields would not do: they include shared memory, which is not reclaimable.
const hierarchies: readonly Hierarchy[] = [
  {
    membership: /^0::(.*)$/m,
    mountPoint: '/sys/fs/cgroup',
    // Above `memory.high`, a group that cannot reclaim is throttled almost to a halt.
    limits: ['memory.max', 'memory.high'],
    usage: 'memory.current',
    reclaimable: ['active_file', 'inactive_file', 'slab_reclaimable'],
  },
  {
    membership: /^\d+:(?:[^:\n]*,)?memory(?:,[^:\n]*)?:(.*)$/m,
    mountPoint: '/sys/fs/cgroup/memory',
    limits: ['memory.limit_in_bytes'],
    usage: 'memory.usage_in_bytes',
    reclaimable: ['total_active_file', 'total_inactive_file'],
  },
];

/** The least room under the limits of this process's group and its ancestors, or `Infinity`. */
export function cgroupAvailableBytes(): number {
  const memberships = read('/proc/self/cgroup');
  let available = Infinity;
  for (const hierarchy of hierarchies) {
    const group = hierarchy.membership.exec(memberships)?.[1];
    if (group === undefined) continue;
    for (const folder of foldersOf(group, hierarchy.mountPoint))
      available = Math.min(available, availableIn(folder, hierarchy));
  }
  return Math.max(available, 0);
}

/** The folders of a group and of its visible ancestors. */
function foldersOf(group: string, mountPoint: string): string[] {
  // A container without a cgroup namespace sees the host's path, but mounts only its own subtree.
  const mounts = read('/proc/self/mountinfo')
    .split('\n')
    .map((line) => line.split(' '));
  const root = mounts.filter((fields) => fields[4] === mountPoint).at(-1)?.[3] ?? '/';
  const path = `${group}/`.startsWith(`${root}/`) ? group.slice(root.length) : group;
  const names = path.split('/').filter(Boolean);
  if (names.includes('..')) return []; // The group is outside this cgroup namespace.
  return [mountPoint, ...names.map((_, i) => [mountPoint, ...names.slice(0, i + 1)].join('/'))];
}

function availableIn(folder: string, { limits, usage, reclaimable }: Hierarchy): number {
  const stat = read(`${folder}/memory.stat`);
  const field = (name: string): number | undefined =>
    numberIn(new RegExp(`^${name} (.*)$`, 'm').exec(stat)?.[1] ?? '');
  const file = (name: string): number | undefined => numberIn(read(`${folder}/${name}`));
  // In version 1, this field has the limit of ancestors that are not visible.
  const limit = Math.min(
    field('hierarchical_memory_limit') ?? Infinity,
    ...limits.map((name) => file(name) ?? Infinity),
  );
  const cached = reclaimable.reduce((sum, name) => sum + (field(name) ?? 0), 0);
  return limit - Math.max((file(usage) ?? 0) - cached, 0);
}

/** Returns `undefined` for `max`, and for the empty text of a missing file. */
const numberIn = (text: string): number | undefined =>
  /^\d+\s*$/.test(text) ? Number(text) : undefined;

function read(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}
