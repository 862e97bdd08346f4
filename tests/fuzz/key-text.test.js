import { createHash } from 'node:crypto';
import { expect } from 'chai';
import fc from 'fast-check';
import { formatKey, parseKey } from '../../packages/protocol/dist/testing.js';
import { expectThrow } from '../support/expectations.js';
import { nearTo, runs } from './mutations.js';

const bytes = (length) => fc.uint8Array({ minLength: length, maxLength: length }).map(Buffer.from);
const word = fc.integer({ min: 0, max: 2 ** 32 - 1 });
const folder = fc.string({ unit: 'grapheme-composite', maxLength: 20 }).map((name) => `/${name}`);

const tickets = fc.record(
  {
    machine: word,
    network: word,
    service: bytes(8),
    secret: bytes(16),
    seal: bytes(8),
    socketDir: fc.option(folder),
  },
  { noNullPrototype: true },
);

/** Returns the ticket, or `undefined` after checking that the error is typed and hides the key. */
function parse(text) {
  try {
    return parseKey(text);
  } catch (error) {
    expect(error, error.stack).to.include({ name: 'MemlaneError', code: 'INVALID_KEY' });
    for (const piece of text.match(/[\w-]{12}/g) ?? []) expect(error.message).to.not.include(piece);
  }
}

describe('fuzzing the key parser', () => {
  it('any ticket round-trips through a key, with any whitespace and quotes around it', () => {
    const blank = fc.string({
      unit: fc.constantFrom(' ', '\t', '\r', '\n', '\uFEFF'),
      maxLength: 3,
    });
    const wrapping = fc.array(fc.tuple(blank, fc.constantFrom('', '"', "'", '`'), blank));
    const survives = (ticket, layers) => {
      const key = formatKey(ticket);
      expect(key).to.match(/^[\w-]+$/);
      const wrap = (text, [before, quote, after]) => before + quote + text + quote + after;
      expect(parseKey(layers.reduce(wrap, key))).to.deep.equal(ticket);
    };
    fc.assert(fc.property(tickets, wrapping, survives), runs(300));
  });

  it('no altered key is accepted', () => {
    const altered = tickets.map(formatKey).chain((key) =>
      fc.tuple(
        fc.constant(key),
        nearTo(key).map((near) => near.toString('latin1')),
      ),
    );
    const isRefused = ([key, text]) => {
      const isOnlyWrapped = text.replace(/^[\s"'`]+|[\s"'`]+$/g, '') === key;
      const ticket = parse(text);
      if (!isOnlyWrapped) expect(ticket).to.equal(undefined);
    };
    fc.assert(fc.property(altered, isRefused), runs(1500));
  });

  it('no other text is accepted', () => {
    const prefix = fc.constantFrom('', 'ml', 'ml1_', 'ml0_', 'ml01_', 'ml2_', '"', '“');
    const text = fc.oneof(fc.string({ unit: 'binary' }), fc.base64String({ size: 'medium' }));
    const isRefused = (start, rest) => void expect(parse(start + rest)).to.equal(undefined);
    fc.assert(fc.property(prefix, text, isRefused), runs(1000));
  });

  it('any bytes with a valid checksum parse as a ticket, or are refused as truncated', () => {
    const isWhole = (body) => {
      const checksum = createHash('sha256').update(body).digest().subarray(0, 4);
      const key = `ml1_${Buffer.concat([body, checksum]).toString('base64url')}`;
      if (body.length < 41 + (body[40] ?? 0)) {
        expectThrow(() => parseKey(key), 'INVALID_KEY', 'cut short');
      } else {
        expect(parseKey(key).secret).to.deep.equal(Buffer.from(body.subarray(16, 32)));
      }
    };
    fc.assert(fc.property(fc.uint8Array({ maxLength: 300, size: 'max' }), isWhole), runs(500));
  });

  it('the deepest quoting that fits is refused like any other text', () => {
    expectThrow(() => parseKey('"'.repeat(4096)), 'INVALID_KEY', 'empty');
  });
});
