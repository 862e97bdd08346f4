// What only Node's channels have. tests/channels has what both languages do.
import { once } from 'node:events';
import { createServer, request as post } from 'node:http';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { stackBlocks } from '@memlane/protocol';
import { expect } from 'chai';
import fc from 'fast-check';
import { runs } from '../../../tests/fuzz/mutations.js';
import { counts, nothing } from '../../../tests/guarantees/support/holds.js';
import { Peer } from '../../../tests/support/peer.js';
import { Allocator, formatKey, parseKey } from '../dist/testing.js';
import {
  afterTest,
  eventually,
  expectBytes,
  expectRejection,
  expectThrow,
  isPending,
  KiB,
  MiB,
  needsStandIn,
  pattern,
  readBytes,
  reasonOf,
  standIn,
  testContext,
} from './support/index.js';

async function connected(byteLength = 4 * KiB, options) {
  const context = testContext();
  const channel = context.createChannel(byteLength, { type: 'host', ...options });
  return {
    context,
    channel,
    inbox: await context.openChannel(channel.share(), { replyBytes: KiB }),
  };
}

describe("a channel's allocator", () => {
  it('never overlaps blocks, and fails only if no free range is large enough', () => {
    // With the larger unit, blocks of very different sizes share the last bin.
    const units = fc.constantFrom(1, 2 ** 27);
    const steps = fc.array(
      fc.oneof(fc.integer({ min: 1, max: 3000 }), fc.integer({ min: -20, max: -1 })),
      { size: 'large' },
    );
    const property = fc.property(units, steps, (unit, steps) => {
      const size = 10_000 * unit;
      const [allocator, live] = [new Allocator(size, 64), []];
      for (const step of steps) {
        if (step < 0) {
          if (live.length > 0) allocator.free(live.splice(-step % live.length, 1)[0]);
          continue;
        }
        const sorted = live.toSorted((a, b) => a.offset - b.offset);
        const starts = [0, ...sorted.map(({ offset, size }) => offset + size)];
        const gaps = starts.map((start, i) => [start, sorted[i]?.offset ?? size]);
        const wanted = step * unit;
        const block = allocator.allocate(wanted);
        expect(Boolean(block)).to.equal(gaps.some(([start, end]) => end - start >= wanted));
        if (!block) continue;
        expect([block.offset % 64, block.size >= wanted]).to.deep.equal([0, true]);
        expect(
          gaps.some(([start, end]) => start <= block.offset && block.offset + block.size <= end),
        ).to.equal(true);
        live.push(block);
      }
      for (const block of live) allocator.free(block);
      expect([allocator.freeBytes, allocator.allocate(size).offset]).to.deep.equal([size, 0]);
    });
    fc.assert(property, runs(200));
  });

  it('works past 4 GiB', () => {
    const allocator = new Allocator(2 ** 37, 256);
    const offsets = [2 ** 32 + 1, 2 ** 36, 1].map((size) => allocator.allocate(size).offset);
    expect(offsets).to.deep.equal([0, 2 ** 32 + 256, 2 ** 36 + 2 ** 32 + 256]);
  });
});

describe('a channel', () => {
  it('names each mistake, and goes on working', async () => {
    const { context, channel, inbox } = await connected();
    const [slot, out, circular] = [await channel.reserve(8), await inbox.reserve(8), {}];
    circular.self = circular;
    expectThrow(() => context.createChannel(0), 'INVALID_PARAM', 'byteLength');
    expectThrow(
      () => context.createChannel(8, { delivery: 'al' }),
      'INVALID_PARAM',
      'did you mean "all"',
    );
    expectThrow(() => context.createChannel(8, { balance: 'pak' }), 'INVALID_PARAM', '"pack"');
    expectThrow(() => slot.release({ stream: 5 }), 'INVALID_PARAM', 'stream');
    const mistakes = [
      [() => channel.reserve(-1), 'INVALID_PARAM', 'byteLength'],
      [() => channel.send(), 'INVALID_PARAM', 'or null'],
      [() => channel.send(out), 'INVALID_PARAM', 'another pool'],
      [() => channel.send(slot, { headers: 1 }), 'INVALID_PARAM', 'did you mean "header"'],
      [() => channel.send(slot, { header: 1n }), 'INVALID_PARAM', 'JSON'],
      [() => channel.send(slot, { header: circular }), 'INVALID_PARAM', 'circular'],
      [() => channel.send(slot, { header: () => {} }), 'INVALID_PARAM', 'JSON'],
      [() => channel.send(slot, { header: 'é'.repeat(2048) }), 'LIMIT', '4098'],
      [() => channel.request(slot, { stream: 'a' }), 'INVALID_PARAM', 'stream'],
      [() => inbox.reserve(KiB + 1), 'LIMIT', 'never fit'],
      [() => context.open(channel.share()), 'INVALID_KEY', 'pass it to openChannel'],
      [() => context.openChannel(context.allocate(8).share()), 'INVALID_KEY', 'pass it to open()'],
      [
        () => context.openChannel(channel.share().replace('1', '2')),
        'INVALID_KEY',
        'update memlane',
      ],
      [
        () => context.openChannel(channel.share(), { replyBytes: 8, replyType: 'hst' }),
        'INVALID_PARAM',
        'host',
      ],
    ];
    for (const [mistake, ...expected] of mistakes) await expectRejection(mistake(), ...expected);

    await channel.send(slot);
    await expectRejection((await inbox.receive()).reply(null), 'INVALID_PARAM', 'not a request');
    const [request, message] = [channel.request(slot), await inbox.receive()];
    await expectRejection(message.reply(slot), 'INVALID_PARAM', 'another pool');
    await message.reply(out);
    await expectRejection(message.reply(out), 'INVALID_PARAM', 'only once');
    expect(await request).to.include({ byteLength: 8, header: undefined });
    const plain = await context.openChannel(channel.share());
    await expectRejection(plain.reserve(1), 'LIMIT', 'pass replyBytes');
  });

  it('refuses a key from another machine by name', async () => {
    const { context, channel } = await connected();
    const ticket = parseKey(channel.share(), 'channel');
    const key = formatKey({ ...ticket, machine: (ticket.machine % 1000) + 1 }, 'channel');
    await expectRejection(context.openChannel(key), 'UNSUPPORTED', 'across a network');
  });

  it("rejects an aborted call with its signal's reason", async () => {
    const { context, channel, inbox } = await connected();
    const [slot, controller] = [await channel.reserve(4 * KiB), new AbortController()];
    const { signal } = controller;
    const other = await context.openChannel(context.createChannel(8).share());
    const calls = () => [
      channel.reserve(1, { signal }),
      channel.request(slot, { signal }),
      other.receive({ signal }),
      slot.fill(new PassThrough(), { signal }),
      context.openChannel(channel.share(), { signal }),
    ];
    const pending = calls();
    controller.abort('because');
    expect(await Promise.all([...pending, ...calls()].map(reasonOf))).to.deep.equal(
      Array(10).fill('because'),
    );
    slot.release();
    await eventually(() =>
      expect(channel.stats()).to.deep.equal({
        queued: 0,
        held: 0,
        freeBytes: 4 * KiB,
        receivers: 1,
      }),
    );
    expect(await isPending(inbox.receive())).to.equal(true);
  });

  it('sends one slot again and again, and answers more at once than its rings hold', async () => {
    const { channel, inbox } = await connected();
    const slot = await channel.reserve(100);
    const requests = Array.from({ length: 3000 }, (_, header) => channel.request(slot, { header }));
    slot.release();
    const messages = [];
    while (messages.length < requests.length) messages.push(await inbox.receive());
    const padding = 'x'.repeat(500);
    const replies = messages.map((message) =>
      message.reply(null, { header: [message.header, padding] }),
    );
    for (const message of messages) message.release();
    await Promise.all(replies);
    for (const [i, { header }] of (await Promise.all(requests)).entries())
      expect(header).to.deep.equal([i, padding]);
    await eventually(() => expect(channel.stats()).to.include({ held: 0, freeBytes: 4 * KiB }));
  });

  it('invalidates the regions and tensors of a released slot', async () => {
    const { context, channel } = await connected();
    const slot = await channel.reserve(64);
    const { region } = slot;
    const tensor = region.tensor('uint8', [8, 8]);
    const blocks = stackBlocks([tensor.blocks(0)]);
    slot.release();
    for (const use of [
      () => slot.bytes,
      () => slot.region,
      () => region.address,
      () => tensor.array,
      () => tensor.slice(0, 1),
      () => context.createLocalMemList(blocks),
    ])
      expectThrow(use, 'RELEASED', 'slot');
    for (const side of [region, tensor])
      await expectRejection(context.copy(side, Buffer.alloc(64)), 'RELEASED');
    await expectRejection(channel.send(slot), 'RELEASED');
  });

  it('resolves `released`, whether it is read before the release or after', async () => {
    const { channel, inbox } = await connected();
    const slot = await channel.reserve(64);
    const replying = channel.request(slot);
    const message = await inbox.receive();
    const early = message.released;
    await message.reply(await inbox.reserve(8));
    const reply = await replying;
    expect(await isPending(early)).to.equal(true);
    for (const payload of [message, slot, reply, message, slot, reply]) payload.release();
    await Promise.all([early, slot.released, reply.released]);
    expect(channel.stats()).to.include({ held: 0, freeBytes: 4 * KiB, receivers: 1 });
    expectThrow(() => reply.bytes, 'RELEASED', 'This reply');
    expectThrow(() => message.region, 'RELEASED', 'This message');
  });

  it('lets the event loop turn in a loop that never waits, even if it slows down', async () => {
    const { channel } = await connected();
    for (let i = 0; i < 20_000; i++) (await channel.reserve(8)).release();
    let [hasTurned, slowCalls] = [false, 0];
    setImmediate(() => (hasTurned = true));
    for (; !hasTurned && slowCalls < 100; slowCalls++) {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
      (await channel.reserve(8)).release();
    }
    expect(slowCalls).to.be.at.most(10);
  });

  it('keeps a released slot for as long as a transfer or a list uses it', async function () {
    needsStandIn(this);
    const { context, channel } = await connected(4 * KiB, { type: 'cuda' });
    const [copied, listed] = [await channel.reserve(KiB), await channel.reserve(2 * KiB)];
    const list = context.createLocalMemList(listed.region.tensor('uint8', [2, KiB]).blocks(0));
    const target = context.allocate(KiB);
    standIn.pause();
    const copying = context.copy(copied.region, target);
    for (const slot of [copied, listed]) slot.release();
    await sleep(20);
    expect(channel.stats().freeBytes).to.equal(KiB);
    standIn.resume();
    await copying;
    expect(channel.stats().freeBytes).to.equal(2 * KiB);
    list.release();
    await list.released;
    expect(channel.stats().freeBytes).to.equal(4 * KiB);
  });

  it('ends a loop, and frees everything, when its context is released', async () => {
    const { context, channel, inbox } = await connected();
    const theirs = await testContext().openChannel(channel.share());
    const loop = (async () => {
      for await (const message of inbox) expect.fail(message);
    })();
    context.release();
    await Promise.all([loop, channel.released, inbox.released, context.released]);
    expect(await theirs.receive()).to.equal(null);
    theirs.release();
    await eventually(() => expect(counts(context.stats())).to.deep.equal(nothing));
  });

  it('queues as many messages for a busy receiver as it prefetches', async () => {
    const { context, channel, inbox } = await connected();
    await context.openChannel(channel.share(), { prefetch: 2 });
    for (const header of [0, 1, 2]) void channel.send(null, { header });
    expect((await inbox.receive()).header).to.equal(2);
  });

  for (const [balance, firsts] of Object.entries({ spread: [0, 2, 4], pack: [0, 1, 2] })) {
    it(`gives one of two receivers messages ${firsts} of six, with '${balance}'`, async () => {
      const context = testContext();
      const channel = context.createChannel(64, { type: 'host', balance });
      const open = () => context.openChannel(channel.share(), { prefetch: 3 });
      const inboxes = [await open(), await open()];
      const headers = [0, 1, 2, 3, 4, 5];
      for (const header of headers) void channel.send(null, { header });
      const taken = inboxes.map((inbox) => Promise.all(firsts.map(() => inbox.receive())));
      expect(
        (await Promise.all(taken)).map((some) => some.map(({ header }) => header)),
      ).to.have.deep.members([firsts, headers.filter((header) => !firsts.includes(header))]);
    });
  }

  it('packs no more into a receiver that is busy with all that it was given', async () => {
    const context = testContext();
    const channel = context.createChannel(64, { type: 'host', balance: 'pack' });
    const open = () => context.openChannel(channel.share(), { prefetch: 3 });
    const inboxes = [await open(), await open()];
    const waits = inboxes.map((inbox) => inbox.receive());
    await channel.send(null);
    await Promise.race(waits);
    expect(channel.stats().queued).to.equal(0);
    void channel.send(null);
    channel.release();
    expect(await Promise.all(waits)).not.to.include(null);
  });

  it('wakes a receiver within a turn of the event loop, once half of its prefetch is queued', async () => {
    const [peer, context] = [new Peer(), testContext()];
    const [channel, memory] = [
      context.createChannel(64, { type: 'host' }),
      context.allocate(8, { type: 'host' }),
    ];
    const taken = memory.counter(0);
    const receiving = peer.run(
      async ({ context }, channelKey, key) => {
        const counter = (await context.open(key)).counter(0);
        for await (const message of await context.openChannel(channelKey, { prefetch: 4 }))
          if (message.isRequest) await counter.add(1n);
      },
      channel.share(),
      memory.share(),
    );
    const requests = [reasonOf(channel.request(null))];
    await taken.wait(1n);
    await sleep(50);
    requests.push(reasonOf(channel.request(null)), reasonOf(channel.request(null)));
    taken.waitSync(3n, { timeout: 15_000 });
    expect(await taken.read()).to.equal(3n);
    channel.release();
    await Promise.all([receiving, ...requests]);
  });

  it('times out on an owner whose event loop is blocked, and runs only while it awaits something', async () => {
    const [peer, context] = [new Peer(), testContext({ openTimeout: 700 })];
    const key = await peer.run((scope) =>
      (scope.channel = scope.context.createChannel(64, { type: 'host' })).share(),
    );
    const memory = context.allocate(8, { type: 'host' });
    const blocked = peer.run(async ({ context }, key) => {
      const counter = (await context.open(key)).counter(0);
      void counter.add(1n);
      counter.waitSync(2n);
    }, memory.share());
    await memory.counter(0).wait(1n);
    await expectRejection(context.openChannel(key), 'TIMED_OUT', 'event loop');
    await Promise.all([memory.counter(0).add(1n), blocked]);

    await peer.run((scope) => void scope.channel.request(null));
    const exited = peer.finish();
    expect(await isPending(exited, 200)).to.equal(true);
    await (await (await testContext().openChannel(key)).receive()).reply(null);
    expect(await exited).to.deep.equal([0, null]);
  });
});

for (const type of ['host', 'cuda']) {
  describe(`filling a slot of ${type} memory`, () => {
    const bytes = pattern(2.5 * MiB + 3);
    const chunks = [0, 1, 1, 70_000, MiB + 5, 2 * MiB, bytes.length].map((end, i, ends) =>
      bytes.subarray(ends[i - 1] ?? 0, end),
    );
    const setUp = async (byteLength) => {
      const context = testContext();
      const channel = context.createChannel(4 * MiB, { type });
      await channel.reserve(1);
      return { context, slot: await channel.reserve(byteLength) };
    };
    const sources = {
      'a Node stream': () => Readable.from(chunks),
      'a web stream': () => new Blob(chunks).stream(),
      'an async generator': async function* () {
        yield* chunks;
      },
    };

    for (const [name, source] of Object.entries(sources)) {
      it(`reads ${name}, and names one that is too short or too long`, async () => {
        const { context, slot } = await setUp(bytes.length);
        await slot.fill(source());
        expectBytes(await readBytes(context, slot.region), bytes);
        await expectRejection(
          (await setUp(bytes.length + 1)).slot.fill(source()),
          'INVALID_PARAM',
          `too short: it ended after ${bytes.length}`,
        );
        await expectRejection(
          (await setUp(bytes.length - 1)).slot.fill(source()),
          'INVALID_PARAM',
          'too long',
        );
      });
    }

    it('takes an empty stream, and refuses text, a failed stream and a released slot', async () => {
      await (await setUp(0)).slot.fill(Readable.from([]));
      const { slot } = await setUp(4);
      await expectRejection(slot.fill(Readable.from(['text'])), 'INVALID_PARAM', 'bytes');
      await expectRejection(slot.fill(Buffer.alloc(4)), 'INVALID_PARAM', 'a stream');
      const cause = new Error('the client left');
      const failed = await expectRejection(
        slot.fill(new PassThrough().destroy(cause)),
        'INVALID_PARAM',
        'the client left',
      );
      expect(failed.cause).to.equal(cause);
      const filling = slot.fill(new PassThrough());
      slot.release();
      await expectRejection(filling, 'RELEASED');
    });

    it('rejects for a stream that closes early or has ended, a signal, and a second fill', async () => {
      const [{ slot }, stream, aborter] = [
        await setUp(4),
        new PassThrough(),
        new AbortController(),
      ];
      const closing = slot.fill(stream);
      await expectRejection(slot.fill(Readable.from([])), 'INVALID_PARAM', 'being filled');
      stream.destroy();
      await expectRejection(closing, 'INVALID_PARAM', 'Premature close');

      const ended = Readable.from([pattern(4)]);
      await slot.fill(ended);
      await expectRejection(slot.fill(ended), 'INVALID_PARAM', 'ended after 0');

      const left = new PassThrough();
      const aborted = slot.fill(left, { signal: aborter.signal });
      aborter.abort('because');
      expect(await reasonOf(aborted)).to.equal('because');
      expect([left.isPaused(), left.eventNames()]).to.deep.equal([
        true,
        new PassThrough().eventNames(),
      ]);
      await expectRejection(slot.fill(left, { detach: 1 }), 'INVALID_PARAM', 'detach');
    });

    it('detaches chunks only if asked, and only those that have a buffer to themselves', async () => {
      for (const detach of [undefined, true]) {
        const shared = new Uint8Array(new SharedArrayBuffer(50));
        shared.set(pattern(50, 1));
        const [whole, parent] = [2, 3].map((seed) => new Uint8Array(pattern(MiB + seed, seed)));
        const pieces = [parent.subarray(0, 77), whole, shared, parent.subarray(77)];
        const expected = Buffer.concat(pieces);
        const { context, slot } = await setUp(expected.length);
        await slot.fill(Readable.from(pieces), { detach });
        expectBytes(await readBytes(context, slot.region), expected);
        const lengths = [whole, parent, shared].map(({ length }) => length);
        expect(lengths).to.deep.equal([detach ? 0 : MiB + 2, MiB + 3, 50]);
      }
    });

    it("detaches the chunks of an HTTP body, and the connection's next body is whole", async () => {
      const bodies = [bytes, pattern(12_000, 1), pattern(1, 2), pattern(150_000, 3)];
      const server = createServer(async (request, response) => {
        const { context, slot } = await setUp(Number(request.headers['content-length']));
        await slot.fill(request, { detach: true });
        response.end(await readBytes(context, slot.region));
      });
      afterTest(() => void server.close().closeAllConnections());
      await once(server.listen(0, '127.0.0.1'), 'listening');
      for (const body of bodies) {
        const url = `http://127.0.0.1:${server.address().port}`;
        const response = await fetch(url, { method: 'POST', body });
        expectBytes(Buffer.from(await response.arrayBuffer()), body);
      }
    });

    it('leaves an HTTP server able to answer a body that is too long', async () => {
      const { slot } = await setUp(3);
      const server = createServer((request, response) => {
        slot.fill(request).catch(({ message }) => response.writeHead(400).end(message));
      });
      afterTest(() => void server.close().closeAllConnections());
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const sent = post({ host: '127.0.0.1', port: server.address().port, method: 'POST' }).end(
        'four',
      );
      expect(await text((await once(sent, 'response'))[0])).to.include('too long');
    });
  });
}
