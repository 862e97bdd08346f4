// A key is a ticket as one line of URL-safe text. docs/wire-format.md has the layout.
import { createHash } from 'node:crypto';
import { checkString, MemlaneError } from '@memlane/topology';
import type { Ticket } from '@memlane/transport';
import { decodeTicket, encodeTicket } from '@memlane/transport/internal';

const version = 1;
const checksumBytes = 4;

/** Longer text is refused without being parsed. A key has from 64 to 520 characters. */
const maxKeyLength = 4096;

/** What a key opens: the letter in its prefix, and the call that takes it. */
const keyKinds = {
  memory: { letter: '', call: 'open' },
  channel: { letter: 'c', call: 'openChannel' },
  'tensor set': { letter: 't', call: 'openTensors' },
};

export type KeyKind = keyof typeof keyKinds;

const kindNames = Object.keys(keyKinds) as KeyKind[];

const prefixOf = (kind: KeyKind): string => `ml${keyKinds[kind].letter}${version}_`;

const checksumOf = (body: Uint8Array): Buffer =>
  createHash('sha256').update(body).digest().subarray(0, checksumBytes);

export function formatKey(ticket: Ticket, kind: KeyKind = 'memory'): string {
  const body = encodeTicket(ticket);
  return prefixOf(kind) + Buffer.concat([body, checksumOf(body)]).toString('base64url');
}

/** A key is a secret, so no message shows any part of it. */
function invalid(problem: string, cure = 'pass it exactly as share() returned it'): MemlaneError {
  return new MemlaneError('INVALID_KEY', `This key ${problem}; ${cure}`);
}

/** Accepts whitespace, a line ending, a byte-order mark or quotes around the key. */
export const parseKey = (key: string, kind: KeyKind = 'memory'): Ticket => parse(key, kind).ticket;

/** Checks a key of any kind, and returns it as `share` did. */
export const cleanKey = (key: string): string => parse(key).text;

function parse(key: string, kind?: KeyKind): { ticket: Ticket; text: string } {
  if (checkString('key', key).length > maxKeyLength) {
    const message = `A key has at most ${maxKeyLength} characters, not ${key.length}; pass only what share() returned`;
    throw new MemlaneError('LIMIT', message);
  }
  const text = unquote(key);
  if (text === '') throw invalid('is empty');
  const parts = /^ml([ct]?)(\d{1,6})_(.*)$/s.exec(text);
  const prefix = prefixOf(kind ?? 'memory');
  if (!parts)
    throw invalid(prefix.startsWith(text) ? 'is cut short' : `does not start with "${prefix}"`);
  const [, letter, itsVersion, encoded] = parts;
  const itsKind = kindNames.find((each) => keyKinds[each].letter === letter) ?? 'memory';
  if (kind !== undefined && itsKind !== kind)
    throw invalid(`is a ${itsKind} key`, `pass it to ${keyKinds[itsKind].call}()`);
  if (Number(itsVersion) > version) {
    throw invalid(
      `has version ${itsVersion}, and this memlane reads version ${version}`,
      'update memlane',
    );
  }

  const bytes = Buffer.from(encoded, 'base64url');
  const body = bytes.subarray(0, -checksumBytes);
  const ticket = decodeTicket(body);
  if (/[^\w-]/.test(encoded)) throw invalid('has a character that no key has');
  if (!ticket) throw invalid('is cut short');
  // Node's base64 decoder ignores the last character's spare bits, so compare text, not bytes.
  const expected = Buffer.concat([body, checksumOf(body)]).toString('base64url');
  if (itsVersion !== String(version) || expected !== encoded) throw invalid('has been altered');
  return { ticket, text };
}

function unquote(text: string): string {
  const trimmed = text.trim();
  const quoted = /^(?:"(.*)"|'(.*)'|`(.*)`|“(.*)”|‘(.*)’)$/s.test(trimmed);
  return quoted ? unquote(trimmed.slice(1, -1)) : trimmed;
}
