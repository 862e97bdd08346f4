import { inspect } from 'node:util';
import { expect } from 'chai';
import { formatKey, parseKey } from '../dist/testing.js';
import { expectRejection, expectThrow, kinds, testContext } from './support/index.js';

const alphabet = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';
const rising = (first, length) => Buffer.from(Array.from({ length }, (_, i) => first + i));

const ticket = {
  machine: 0x04030201,
  network: 0x08070605,
  service: rising(0x10, 8),
  secret: rising(0x20, 16),
  seal: rising(0x30, 8),
  socketDir: null,
};

const vectors = [
  ['ml1_AQIDBAUGBwgQERITFBUWFyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2NwBPlfez', ticket],
  [
    'ml1_AQIDBAUGBwgQERITFBUWFyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nw8vcnVuL21lbWxhbmUvw6mVTPCH',
    { ...ticket, socketDir: '/run/memlane/é' },
  ],
];

function setUp() {
  const context = testContext();
  const memory = context.allocate(100, kinds.host);
  return { context, memory, key: memory.share() };
}

describe("a key's text", () => {
  it('has a fixed format', () => {
    for (const [key, ticket] of vectors) {
      expect(formatKey(ticket)).to.equal(key);
      expect(parseKey(key)).to.deep.equal(ticket);
    }
  });

  it('is one line of URL-safe text, with a new secret each time', () => {
    const { memory, key } = setUp();
    expect(key).to.match(/^ml1_[\w-]{60}$/);
    expect(parseKey(memory.share()).secret).not.to.deep.equal(parseKey(key).secret);
  });

  it('opens with whitespace, quotes or a byte-order mark around it', async () => {
    const { context, key } = setUp();
    for (const text of [
      `${key}\n`,
      `${key}\r\n`,
      `  ${key}\t`,
      `\uFEFF${key}`,
      `"${key}"`,
      `'${key}'\n`,
      `\`${key}\``,
      `“${key}”`,
      `\uFEFF "' ${key} '"\r\n`,
    ]) {
      expect((await context.open(text)).byteLength).to.equal(100);
    }
  });

  it('is refused as cut short, at every length', () => {
    expectThrow(() => parseKey(' \n'), 'INVALID_KEY', 'is empty');
    for (const [key] of vectors) {
      for (let length = 1; length < key.length; length++) {
        expectThrow(() => parseKey(key.slice(0, length)), 'INVALID_KEY', 'is cut short');
      }
    }
  });

  it('is refused with any one character altered', () => {
    for (const [key] of vectors) {
      for (const [at, original] of [...key].entries()) {
        // Each of its six bits flipped, and then characters that other base64 decoders accept.
        const flipped = [1, 2, 4, 8, 16, 32].map(
          (bit) => alphabet[alphabet.indexOf(original) ^ bit],
        );
        for (const character of [...flipped, ...'+/= é']) {
          expectThrow(() => parseKey([...key].with(at, character).join('')), 'INVALID_KEY');
        }
      }
    }
  });

  it('is refused with a message that names the cause', async () => {
    const { context, key } = setUp();
    for (const [text, cause] of [
      [key.replace('ml1', 'ml2'), /version 2.*update memlane/],
      ['ml12_of any form', /version 12.*update memlane/],
      [key.replace('ml1', 'ml01'), 'has been altered'],
      [`${key}A`, 'has been altered'],
      [key + key, 'has been altered'],
      [`${key.slice(0, 30)}\n${key.slice(30)}`, 'a character that no key has'],
      [`key=${key}`, 'does not start with "ml1_"'],
    ]) {
      await expectRejection(context.open(text), 'INVALID_KEY', cause);
    }
    await expectRejection(context.open(key.padEnd(4097)), 'LIMIT', '4096');
  });

  it('opens nothing with another secret or seal, though it is well formed', async () => {
    const { context, key } = setUp();
    for (const part of ['secret', 'seal', 'service']) {
      const forged = formatKey({ ...parseKey(key), [part]: ticket[part] });
      await expectRejection(context.open(forged), 'STALE_KEY');
    }
  });

  it('shows in no error and no inspected object', async () => {
    const { context, memory, key } = setUp();
    const opened = await context.open(key);
    const things = [context, context.domains, context.stats(), memory, opened, opened.counter(0)];
    things.push(opened.blocks(10), context.createRemoteMemList([opened]));
    for (const text of [key.slice(0, -1), `${key}A`, `x${key}`, key.replace('ml1', 'ml2')]) {
      things.push(await expectRejection(context.open(text), 'INVALID_KEY'));
    }
    things.push(
      await expectRejection(context.open(key.repeat(100)), 'LIMIT'),
      await expectRejection(context.open([key]), 'INVALID_PARAM'),
      await expectRejection(context.open(key, key), 'INVALID_PARAM'),
      await expectRejection(context.open(key, { [key]: 1 }), 'INVALID_PARAM'),
      await expectRejection(context.copy(key, memory), 'INVALID_PARAM'),
      await expectRejection(context.allocate(8, kinds.host).revoke(key), 'INVALID_PARAM'),
      expectThrow(() => context.allocate(8, { type: key }), 'INVALID_PARAM'),
    );
    memory.release();
    things.push(await expectRejection(context.open(key), 'STALE_KEY'));

    const shown = inspect(things, { depth: null, showHidden: true }).replace(/\s/g, '');
    const { secret } = parseKey(key);
    for (const form of [key.slice(26, 46), secret.toString('hex'), secret.join()]) {
      expect(shown.includes(form), 'whether the secret shows').to.equal(false);
    }
  });
});
