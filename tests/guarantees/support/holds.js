// What a process holds, as reported by Linux and by the driver.
import { readFileSync, readlinkSync } from 'node:fs';
import { liveCounts } from '../../stand-ins/cuda/control.js';
import { onStandIn } from '../../support/driver.js';
import { readFds } from '../../support/proc.js';
import * as zeStandIn from '../../stand-ins/ze/control.js';

export const openFiles = (pid = 'self') => readFds(pid, (path) => readlinkSync(path));

export const mappings = (pid = 'self') =>
  readFileSync(`/proc/${pid}/maps`, 'latin1').trimEnd().split('\n');

/** How many descriptors and mappings of memlane's shared host memory it has. */
export const hostHolds = (pid) =>
  [...openFiles(pid), ...mappings(pid)].filter((name) => name.includes('memfd:memlane')).length;

/** A number from `/proc/<pid>/status`. Sizes there are KiB. */
export function status(pid, field) {
  const text = readFileSync(`/proc/${pid}/status`, 'latin1');
  return Number(new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(text)[1]);
}

const notZero = (counts) => Object.fromEntries(Object.entries(counts).filter(([, count]) => count));

/** How many descriptors and mappings of the Level Zero stand-in's memory it has. */
export const zeMemoryHolds = (pid) =>
  [...openFiles(pid), ...mappings(pid)].filter((name) => name.includes('memfd:ze-stand-in')).length;

/** What this process holds in the Level Zero stand-in, and the API rules that it has broken. */
export const zeHolds = () => notZero({ ...zeStandIn.liveCounts(), pages: zeMemoryHolds() });

/** What this process holds in the stand-in drivers. A real driver does not report this. */
export const driverHolds = () => ({
  ...notZero(onStandIn ? liveCounts() : {}),
  ...(process.env.ZE_ENABLE_ALT_DRIVERS === zeStandIn.driverPath && zeHolds()),
});

/** The counts of `stats()`, without the bytes. */
export function counts({ allocations, mappings, memLists, importers }) {
  return { allocations, mappings, memLists, importers };
}

export const nothing = { allocations: 0, mappings: 0, memLists: 0, importers: 0 };
