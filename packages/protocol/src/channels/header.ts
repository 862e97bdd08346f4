import { MemlaneError } from '@memlane/topology';
import { stringify } from '../json.js';

export const maxHeaderBytes = 4096;

/** Returns a header as JSON text, which is empty if there is no header. */
export function encodeHeader(header: unknown): string {
  if (header === undefined) return '';
  const text = stringify('header', header);
  // UTF-8 has at most three bytes for each UTF-16 code unit.
  if (3 * text.length <= maxHeaderBytes || Buffer.byteLength(text) <= maxHeaderBytes) return text;
  const message = `A header has at most ${maxHeaderBytes} bytes of JSON, not ${Buffer.byteLength(text)}; send the rest in a slot`;
  throw new MemlaneError('LIMIT', message);
}
