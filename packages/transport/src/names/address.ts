// Where a name is published. `docs/wire-format.md` has the layout.
import { createHash } from 'node:crypto';
import { checkString, MemlaneError } from '@memlane/topology';
import { checkPublicText } from '../base/user-text.js';

const maxNameBytes = 1024;

export interface NameAddress {
  /** Of the socket on which the name's publisher listens. */
  readonly address: string;
  /** What a reader sends in place of a key's secret. Anyone who knows the name can compute it. */
  readonly secret: Uint8Array;
}

export const ownUid = (): number => process.geteuid?.() ?? -1;

export function checkName(name: unknown): string {
  const text = checkString('name', name);
  const byteLength = Buffer.byteLength(text);
  if (byteLength > maxNameBytes) {
    const message = `A name has at most ${maxNameBytes} bytes of UTF-8, not ${byteLength}; choose a shorter one`;
    throw new MemlaneError('LIMIT', message);
  }
  if (text === '') throw new MemlaneError('INVALID_PARAM', 'This name is empty; choose some text');
  checkPublicText('name', text);
  return text;
}

export function addressOf(name: string, socketDir: string | null, uid = ownUid()): NameAddress {
  const digest = createHash('sha256').update(`${uid}:${name}`).digest();
  const socket = `mln1-${digest.toString('hex', 0, 9)}`;
  return {
    address: socketDir === null ? `\0${socket}` : `${socketDir}/${socket}`,
    secret: digest.subarray(16),
  };
}
