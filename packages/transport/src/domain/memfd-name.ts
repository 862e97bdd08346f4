// Describes an allocation in the name of a `memfd`. Linux shows that name in the /proc/PID/maps of
// every holder, where `memlane ps` reads it. `docs/wire-format.md` has the fields.
import { readFileSync } from 'node:fs';
import { threadId } from 'node:worker_threads';
import { checkString, MemlaneError } from '@memlane/topology';
import { addon } from '../base/addon.js';
import type { Resource } from '../base/resource.js';
import { monotonicMilliseconds, setImmediate } from '../base/timers.js';
import { checkPublicText } from '../base/user-text.js';
import type { MappingAttributes } from './mapping.js';

/** Linux allows a name 249 bytes, and the other fields take up to about 100. */
const maxLabelBytes = 128;

const encodeLabel = (label: string): string => label.replace(/[%\p{Cc}]/gu, encodeURIComponent);

export function checkLabel(label: unknown): void {
  if (label === undefined) return;
  const text = checkString('label', label);
  if (text.length > maxLabelBytes || Buffer.byteLength(encodeLabel(text)) > maxLabelBytes) {
    const message = `A label has at most ${maxLabelBytes} bytes of UTF-8, where each byte of "%" or a control character counts as 3; choose a shorter one`;
    throw new MemlaneError('LIMIT', message);
  }
  checkPublicText('label', text);
}

/** With its pid, this identifies a process even after the pid is reused. It is 0 if unknown. */
function readStartTime(): string {
  try {
    const stat = readFileSync('/proc/self/stat', 'latin1');
    return stat.slice(stat.lastIndexOf(')') + 2).split(' ')[19];
  } catch {
    return '0';
  }
}

let prefix: string | undefined;
let count = 0;

/** A new name, which no other allocation has. */
export function createMemfdName(
  { type, device, byteLength }: Pick<MappingAttributes, 'type' | 'device' | 'byteLength'>,
  label = '',
): string {
  prefix ??= `memlane:1,${process.pid},${readStartTime()},${threadId}`;
  const memory = `${type},${device?.busId ?? ''},${byteLength}`;
  return `${prefix}.${++count},${monotonicMilliseconds()},${memory},${label && encodeLabel(label)}`;
}

/** Lists this process as a holder of GPU memory, which is not a `memfd`, while `holder` lives. */
export function addMarker(holder: Resource, memfdName: string): void {
  try {
    const marker = addon.mapMarker(memfdName);
    // Last, since freeing the memory may first wait for the GPU.
    holder.deferLast(() => addon.release(marker));
  } catch {
    // The process is out of fds or of mappings. The memory still works, but is not listed.
  }
}

/**
 * Marks a new allocation on the next turn of the event loop, so that `allocate` does not wait for
 * the system calls. By then, most memory that is to be shared has a doorbell with the same name.
 */
export function addMarkerSoon(holder: Resource, memfdName: string, isListed: () => boolean): void {
  setImmediate(() => {
    if (holder.isAlive && !isListed()) addMarker(holder, memfdName);
  });
}
