import { formatSize } from '@memlane/topology';
import { escapeControls } from '../terminal/escape.js';
import { formatAge, formatCount } from '../terminal/format.js';
import { bold, yellow } from '../terminal/style.js';
import { table } from '../terminal/table.js';
import type { Allocation, Holder, Owner } from './allocations.js';

/** The label is last, so that no character's width can disturb the columns. */
const heading = ['OWNER', 'TYPE', 'DEVICE', 'COUNT', 'SIZE', 'AGE', 'HELD BY', 'LABEL'];

/** The table of `memlane ps`. Allocations that are alike share a row, and the largest row is first. */
export function formatAllocations(allocations: readonly Allocation[]): string[] {
  if (allocations.length === 0) return ["No process of this user holds memlane's memory."];
  const groups = new Map<string, Allocation[]>();
  for (const allocation of allocations) {
    const { owner, type, device, holders, label } = allocation;
    const likeness = JSON.stringify([owner, type, device, holders, label]);
    const group = groups.get(likeness) ?? [];
    groups.set(likeness, group);
    group.push(allocation);
  }
  const rows = [...groups.values()].sort((a, b) => bytesOf(b) - bytesOf(a)).map(row);
  const orphans = allocations.filter(({ owner }) => ['released', 'exited'].includes(owner.state));
  return [
    ...table([heading.map(bold), ...rows]),
    '',
    orphans.length > 0
      ? `${total(allocations)}; only importers hold ${total(orphans)}.`
      : `${total(allocations)}.`,
  ];
}

const bytesOf = (allocations: readonly Allocation[]): number =>
  allocations.reduce((sum, { byteLength }) => sum + byteLength, 0);

const total = (allocations: readonly Allocation[]): string =>
  `${formatSize(bytesOf(allocations))} in ${formatCount(allocations.length, 'allocation')}`;

/** The first of the group is its oldest. */
function row(group: readonly Allocation[]): string[] {
  const [{ owner, type, device, age, holders, label }] = group;
  return [
    formatOwner(owner),
    type,
    device ?? '-',
    String(group.length),
    formatSize(bytesOf(group)),
    formatAge(age),
    holders.map(formatProcess).join(', '),
    escapeControls(label ?? '-'),
  ];
}

const formatProcess = ({ pid, name }: Holder | Owner): string =>
  name === null ? String(pid) : `${pid} ${escapeControls(name)}`;

const formatOwner = (owner: Owner): string =>
  owner.state === 'holding'
    ? formatProcess(owner)
    : yellow(`${formatProcess(owner)} (${owner.state})`);
