// The rings' format in both languages, and what each end does with rings that hold anything else.
import { closeSync, openSync, readFileSync, writeSync } from 'node:fs';
import { expect } from 'chai';
import fc from 'fast-check';
import {
  formatKey,
  makeRecord,
  parseKey,
  Ring,
  ringLayout,
} from '../../packages/protocol/dist/testing.js';
import { nearTo, runs } from '../fuzz/mutations.js';
import { mappings } from '../guarantees/support/holds.js';
import { PythonPeer } from '../python/support/python-peer.js';
import { inRepository } from '../python/support/python.js';
import { pattern } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { lastingEnd } from './support/end.js';

const vectors = JSON.parse(readFileSync(inRepository('tests/vectors/channels.json'), 'utf8'));
const { layout } = vectors;
const memory = Buffer.from(new ArrayBuffer(layout.byteLength));

/** Only the public calls move a ring, so it gets to a position by writing and reading 4 KiB at a time. */
function ringsAt(position) {
  const [writer, reader] = [0, 1].map(() => new Ring(memory.buffer, layout.messages));
  for (let left; (left = (position - writer.position) >>> 0) > 0;) {
    writer.write({
      ...makeRecord(1, 0),
      headerBytes: Math.min(left, 4096) - 32,
      size: Math.min(left, 4096),
    });
    writer.recall((writer.position - Math.min(left, 4096)) | 0);
    reader.readHead();
    reader.take();
  }
  return { writer, reader, at: layout.messages.start + (position % layout.messages.capacity) };
}

/** `method` is `take`, which reads messages, or `read`, which reads answers and notices. */
function readInNode(position, head, bytes, method = 'take') {
  const { reader, at } = ringsAt(position);
  memory.fill(0, at, at + 8192).set(bytes, at);
  memory.writeUInt32LE(head, layout.messages.head);
  reader.readHead();
  const records = [];
  for (let record; (record = reader[method]());) records.push(record);
  return { records, corruption: reader.corruption ?? null };
}

describe("a channel's rings", () => {
  let python;
  before(async () => {
    python = new PythonPeer({ lasting: true });
    const folder = inRepository('tests/channels/support');
    await python.run('import sys; sys.path.append(folder); import rings', { folder });
  });
  after(() => python.kill());

  async function readInPython(position, head, data) {
    const read = await python.run('rings.read(position, head, data)', { position, head, data });
    const records = read.records.map(([kind, id, offset, byteLength, text]) => ({
      kind,
      id,
      offset,
      byteLength,
      header: JSON.parse(text) ?? undefined,
    }));
    return { ...read, records };
  }

  it('have the layout and the key of the vectors', async () => {
    expect(ringLayout).to.deep.equal(layout);
    expect(await python.run('rings.layout()')).to.deep.equal(layout);
    expect(formatKey(parseKey(vectors.memoryKey), 'channel')).to.equal(vectors.key);
    expect(parseKey(` "${vectors.key}"\r\n`, 'channel')).to.deep.equal(parseKey(vectors.memoryKey));
    const source = `
      from memlane._keys.key_text import *
      format_key(parse_key(key, "channel")), format_key(parse_key(memoryKey), "channel")`;
    expect(await python.run(source, vectors)).to.deep.equal([vectors.memoryKey, vectors.key]);
  });

  for (const vector of vectors.records) {
    it(`write and read ${vector.name}`, async () => {
      const { position, kind, id, offset, byteLength, header, size } = vector;
      const [bytes, head] = [Buffer.from(vector.bytes, 'hex'), (position + size) % 2 ** 32];
      const { writer, reader, at } = ringsAt(position);
      writer.write(makeRecord(kind, id, header, offset, byteLength));
      expectBytes(memory.subarray(at, at + bytes.length), bytes);
      expect(memory.readUInt32LE(layout.messages.head)).to.equal(head);
      expect(await python.run('rings.write(vector)', { vector })).to.deep.equal([
        vector.bytes,
        head,
      ]);

      const record = {
        kind,
        id,
        offset,
        byteLength,
        header: header ? JSON.parse(header) : undefined,
      };
      expect([reader.readHead(), reader.take(), reader.take()]).to.deep.equal([
        true,
        record,
        undefined,
      ]);
      expect(await readInPython(position, head, bytes)).to.deep.equal({
        records: [record],
        corruption: null,
      });
    });
  }

  it('are read alike by both languages, whatever they hold', async () => {
    const { writer, at } = ringsAt(0);
    memory.fill(0, at, at + 8192);
    for (const header of ['{"a":[1,2]}', '', '"text"', ''])
      writer.write(makeRecord(2, 7, header, 64, 100));
    const valid = Buffer.from(memory.subarray(at, at + writer.position));
    const heads = fc.oneof(
      { weight: 4, arbitrary: fc.constant(valid.length) },
      fc.nat(300),
      fc.nat(2 ** 32 - 1),
    );
    const seen = new Set();
    const property = fc.asyncProperty(heads, nearTo(valid), async (head, bytes) => {
      const [node, other] = [readInNode(0, head, bytes), await readInPython(0, head, bytes)];
      expect(readInNode(0, head, bytes, 'read')).to.deep.equal(node);
      seen.add(node.corruption);
      // Python also refuses a header that has spaces around it, or is not UTF-8.
      if (other.corruption?.includes('JSON')) node.records.splice(other.records.length);
      else expect(other.corruption).to.equal(node.corruption);
      expect(other.records).to.deep.equal(node.records);
    });
    await fc.assert(property, runs(400));
    expect([...seen]).to.include.members([
      null,
      'a malformed record',
      'a head that is out of range',
    ]);
  });
});

const ringAddresses = () =>
  mappings()
    .filter((line) => line.includes('memfd:memlane'))
    .map((line) => line.split(/[- ]/, 2).map((text) => parseInt(text, 16)))
    .filter(([start, end]) => end - start === layout.byteLength)
    .map(([start]) => start);

/** Runs `connect`, and returns its result and a function that writes to the rings that it mapped. */
async function withRings(connect) {
  await eventually(() => expect(ringAddresses()).to.deep.equal([]));
  const result = await connect();
  const [address] = ringAddresses();
  const scribble = (offset, bytes) => {
    const fd = openSync('/proc/self/mem', 'r+');
    writeSync(fd, bytes, 0, bytes.length, address + offset);
    closeSync(fd);
  };
  return [result, scribble];
}

const word = (value) => Buffer.from(Uint32Array.of(value).buffer);
const rings = [layout.messages, layout.notices, layout.answers];
/** Writes over control words, and over the first records of each ring. */
const scribbles = fc.array(
  fc.tuple(
    fc.oneof(
      fc.nat(10).map((index) => 64 * index),
      fc.tuple(fc.constantFrom(...rings), fc.nat(160)).map(([{ start }, offset]) => start + offset),
    ),
    fc.oneof(
      fc.constantFrom(0, 1, 2, 32, 33, 64, 96, 2 ** 31, 2 ** 32 - 1).map(word),
      fc.uint8Array({ minLength: 1, maxLength: 40 }),
    ),
  ),
  { minLength: 1, maxLength: 4 },
);

for (const language of ['node', 'asyncio']) {
  describe(`scribbled rings, with ${language} at the other end`, () => {
    const otherEnd = lastingEnd(language);
    const poolBytes = 1 << 16;

    /** Answers, as the first records of their ring. Each is the arguments of `makeRecord`. */
    function forge(...records) {
      const ring = new Ring(memory.buffer, layout.answers);
      for (const fields of records) ring.write(makeRecord(...fields));
      const { start, head } = layout.answers;
      return [
        [start, Buffer.from(memory.subarray(start, start + ring.position))],
        [head, word(ring.position)],
      ];
    }

    const faults = {
      'random bytes': () => [[0, pattern(layout.byteLength)]],
      'a reply outside its pool': () => forge([3, 1, '', 4096, 1]),
      'a reply to nothing': () => forge([3, 99]),
      "a release of another's message": () => forge([5, 2]),
      'a header that is not JSON': () => forge([3, 1, '{']),
      'an unknown kind': () => forge([77, 1]),
    };
    for (const [name, writes] of Object.entries(faults)) {
      it(`cost a receiver its connection for ${name}, and harm no other`, async () => {
        const [owner, context] = [otherEnd(), testContext()];
        const { channel, key } = await owner.call('create', poolBytes);
        const [faulty, scribble] = await withRings(() =>
          context.openChannel(key, { replyBytes: 4096 }),
        );
        const lost = await owner.start('request', channel, pattern(64, 1));
        await faulty.receive();
        const sound = await context.openChannel(key);
        const request = await owner.start('request', channel, pattern(640, 2));
        const message = await sound.receive();

        for (const write of writes()) scribble(...write);
        await owner.expectStats(channel, { receivers: 1, held: 2 });
        await expectRejection(lost.result(), 'PEER_GONE', 'was disconnected');
        await expectRejection(faulty.receive(), 'PEER_GONE');
        faulty.release();
        await owner.expectStats(channel, { held: 1, freeBytes: poolBytes - 640 });
        expectBytes(message.bytes, pattern(640, 2));
        await message.reply(null, { header: 'sound' });
        expect((await request.result()).header).to.equal('sound');
      });
    }

    for (const [name, kinds] of Object.entries({ replies: [3, 3], releases: [3, 5, 5] })) {
      it(`cost a receiver its connection if it ${name} twice, and free the slot once`, async () => {
        const [owner, context] = [otherEnd(), testContext()];
        const { channel, key } = await owner.call('create', poolBytes);
        const [faulty, scribble] = await withRings(() => context.openChannel(key));
        const request = await owner.start('request', channel, pattern(64, 1));
        await faulty.receive();
        for (const write of forge(...kinds.map((kind) => [kind, 1, '"first"']))) scribble(...write);
        await owner.expectStats(channel, { receivers: 0 });
        expect((await request.result()).header).to.equal('first');
        faulty.release();
        await owner.expectStats(channel, { held: 0, freeBytes: poolBytes });
      });
    }

    it('leave a channel whole once that receiver has gone', async () => {
      const [owner, context] = [otherEnd(), testContext()];
      const { channel, key } = await owner.call('create', poolBytes);
      const property = fc.asyncProperty(scribbles, async (writes) => {
        const [inbox, scribble] = await withRings(() =>
          context.openChannel(key, { replyBytes: 4096 }),
        );
        const requests = [];
        for (const i of [0, 1])
          requests.push(await owner.start('request', channel, pattern(64, i), i));
        const message = await inbox.receive();
        for (const write of writes) scribble(...write);
        await message.reply(await inbox.reserve(10), { header: 1 });
        message.release();
        await owner.call('stats', channel);
        inbox.release();
        await owner.expectStats(channel, { receivers: 0, held: 0 });
        for (const request of requests) await request.cancel();
        await owner.expectStats(channel, { queued: 0, freeBytes: poolBytes });
      });
      await fc.assert(property, runs(30));
    });

    it('give an inbox only messages inside the pool, or PEER_GONE', async () => {
      const [receiver, context] = [otherEnd(), testContext()];
      const property = fc.asyncProperty(scribbles, async (writes) => {
        const channel = context.createChannel(poolBytes, { type: 'host' });
        const [inbox, scribble] = await withRings(() => receiver.call('open', channel.share()));
        for (const header of [0, 1]) await channel.send(await channel.reserve(100), { header });
        for (const write of writes) scribble(...write);
        channel.release();
        try {
          for (let got; (got = await receiver.call('receive', inbox));)
            expect(got.bytes.length).to.be.at.most(poolBytes);
        } catch (error) {
          expect(error.code, error.message).to.equal('PEER_GONE');
        }
        await receiver.call('releaseAll');
      });
      await fc.assert(property, runs(30));
    });
  });
}
