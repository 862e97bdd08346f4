// Reads the description of an allocation in a memfd's name. `docs/wire-format.md` has the fields.
import { unescape } from 'node:querystring';

export interface NamedMemory {
  readonly ownerPid: number;
  /** 0 if the owner could not read it. */
  readonly ownerStartTime: number;
  /** In milliseconds of `CLOCK_MONOTONIC`. */
  readonly createdAt: number;
  readonly type: string;
  readonly device: string | null;
  readonly byteLength: number;
  readonly label: string | null;
}

const version1 = /^memlane:1,(\d+),(\d+),[^,]+,(\d+),([\w-]+),([\w:.-]*),(\d+),(.*)$/s;

/** Returns `undefined` for any other name, including one of a later version. */
export function parseMemfdName(name: string): NamedMemory | undefined {
  const fields = version1.exec(name);
  if (!fields) return undefined;
  const [, pid, startTime, createdAt, type, device, byteLength, label] = fields;
  return {
    ownerPid: Number(pid),
    ownerStartTime: Number(startTime),
    createdAt: Number(createdAt),
    type,
    device: device || null,
    byteLength: Number(byteLength),
    label: unescape(label) || null,
  };
}
