// What a channel does, with each language at each end.
import { expect } from 'chai';
import { hostHolds } from '../guarantees/support/holds.js';
import { pattern } from '../support/bytes.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { lastingEnd, pairs } from './support/end.js';

const poolBytes = 1 << 16;
const range = (length) => Array.from({ length }, (_, i) => i);

for (const [ownerLanguage, receiverLanguage] of pairs) {
  describe(`a channel from ${ownerLanguage} to ${receiverLanguage}`, () => {
    const ends = [lastingEnd(ownerLanguage), lastingEnd(receiverLanguage)];
    let owner, receiver, channel, key;

    const create = async (options) =>
      ({ channel, key } = await owner.call('create', poolBytes, options));
    const open = (options) => receiver.call('open', key, options);
    const send = (...args) => owner.call('send', channel, ...args);
    const expectStats = (stats) => owner.expectStats(channel, stats);
    const headerFrom = async (inbox) => (await receiver.call('receive', inbox)).header;

    beforeEach(async () => {
      [owner, receiver] = ends.map((end) => end());
      await create();
    });

    it('carries payloads and headers of any size, in order, queued before a receiver came', async () => {
      const headers = [
        null,
        0,
        false,
        '',
        'é\u{1F600}\n\ud800',
        [1, { a: null }],
        'x'.repeat(4094),
      ];
      for (const [i, header] of headers.entries())
        await send(pattern(1000 * i + (i && 1), i), header);
      await expectStats({ queued: headers.length, receivers: 0 });
      const inbox = await open();
      for (const [i, header] of headers.entries()) {
        const got = await receiver.call('receive', inbox);
        expect(got).to.deep.include({ header, isRequest: false });
        expectBytes(got.bytes, pattern(1000 * i + (i && 1), i));
        await receiver.call('release', got.message);
      }
      await expectStats({ queued: 0, held: 0, freeBytes: poolBytes, receivers: 1 });
    });

    it("answers requests in any order, from the receiver's pool", async () => {
      const inbox = await open({ replyBytes: 4096 });
      const asked = [];
      for (const i of range(3)) {
        const request = await owner.start('request', channel, pattern(100, i), i);
        asked.unshift({ i, request, ...(await receiver.call('receive', inbox)) });
      }
      for (const { i, request, message, isRequest } of asked) {
        expect(isRequest).to.equal(true);
        await receiver.call('reply', inbox, message, i ? pattern(2000, -i) : null, { i });
        const reply = await request.result();
        expect(reply.header).to.deep.equal({ i });
        expectBytes(reply.bytes, pattern(i && 2000, -i));
        asked.reply ??= reply.reply;
      }
      const reserving = await receiver.start('reserve', inbox, 2000);
      expect(await reserving.isPending()).to.equal(true);
      await owner.call('release', asked.reply);
      await reserving.result();
    });

    it('grants slots first come, first served, and refuses one that can never fit', async () => {
      await expectRejection(owner.call('reserve', channel, poolBytes + 1), 'LIMIT', 'never fit');
      const inbox = await open();
      await send(pattern(poolBytes / 2));
      const { message } = await receiver.call('receive', inbox);
      const whole = await owner.start('reserve', channel, poolBytes);
      const small = await owner.start('reserve', channel, 1);
      expect([await whole.isPending(), await small.isPending()]).to.deep.equal([true, true]);

      await receiver.call('release', message);
      const slot = await whole.result();
      expect(await small.isPending()).to.equal(true);
      await owner.call('release', slot);
      await small.result();
    });

    it('lets the next in line through when a reservation is cancelled', async () => {
      await owner.call('reserve', channel, 1);
      const whole = await owner.start('reserve', channel, poolBytes);
      const small = await owner.start('reserve', channel, 64);
      await whole.cancel();
      await small.result();
      await expectStats({ freeBytes: poolBytes - 128 });
    });

    it('gives each message to a receiver that is free, and none to one that is busy', async () => {
      const [busy, free] = [await open(), await open()];
      for (const i of range(6)) await send(null, i);
      expect(await headerFrom(busy)).to.equal(0);
      for (const i of [1, 2, 3, 4]) expect(await headerFrom(free)).to.equal(i);
      expect(await headerFrom(busy)).to.equal(5);
    });

    it("takes back a lone receiver's queue when a second one joins", async () => {
      const first = await open();
      for (const i of range(3)) await send(null, i);
      expect(await headerFrom(first)).to.equal(0);
      expect(await headerFrom(await open())).to.equal(1);
      expect(await headerFrom(first)).to.equal(2);
    });

    it('takes back what a receiver has prefetched, if it stays busy', async () => {
      const [greedy, other] = [await open({ prefetch: 2 }), await open()];
      for (const i of range(3)) await send(null, i);
      const headers = [await headerFrom(other), await headerFrom(other), await headerFrom(other)];
      expect(headers).to.have.members([0, 1, 2]);
      await send(null, 3);
      expect(await headerFrom(greedy)).to.equal(3);
    });

    it('gives each message to all present receivers, and frees it after the last', async () => {
      await create({ delivery: 'all' });
      await send(pattern(64), 'nobody');
      const inboxes = [await open(), await open()];
      await send(pattern(640, 1), 'both');
      await expectStats({ queued: 2, freeBytes: poolBytes - 640 });
      for (const inbox of inboxes) {
        await expectStats({ freeBytes: poolBytes - 640 });
        const { header, bytes, message } = await receiver.call('receive', inbox);
        expect(header).to.equal('both');
        expectBytes(bytes, pattern(640, 1));
        await receiver.call('release', message);
      }
      await expectStats({ freeBytes: poolBytes });
      await expectRejection(owner.call('request', channel), 'UNSUPPORTED', 'no requests');
    });

    for (const [how, thingOf] of Object.entries({
      'releases it unanswered': ({ message }) => message,
      leaves: ({ inbox }) => inbox,
    })) {
      it(`fails a request whose receiver ${how}`, async () => {
        const inbox = await open();
        const request = await owner.start('request', channel, pattern(100));
        await receiver.call(
          'release',
          thingOf({ inbox, ...(await receiver.call('receive', inbox)) }),
        );
        await expectRejection(request.result(), 'PEER_GONE', 'without replying');
        await expectStats({ held: 0, freeBytes: poolBytes });
      });
    }

    it('withdraws an aborted request, or tells the receiver that has taken it', async () => {
      const inbox = await open({ replyBytes: 4096 });
      const taken = await owner.start('request', channel, pattern(64), 'taken');
      const { message } = await receiver.call('receive', inbox);
      const queued = await owner.start('request', channel, pattern(64), 'queued');
      await expectStats({ queued: 1 });
      await queued.cancel();
      await expectStats({ queued: 0, freeBytes: poolBytes - 64 });

      expect(await receiver.call('aborted', message)).to.equal(false);
      await taken.cancel();
      await eventually(async () => expect(await receiver.call('aborted', message)).to.equal(true));
      await expectStats({ held: 1, freeBytes: poolBytes - 64 });
      // The reply that nobody awaits gives its slot back.
      await receiver.call('reply', inbox, message, pattern(4096));
      await receiver.call('reserve', inbox, 4096);
      await send(null, 'next');
      expect(await headerFrom(inbox)).to.equal('next');
    });

    it('makes a sender wait once 256 KiB of records are queued', async () => {
      const sending = await owner.start('sendNumbers', channel, 10_000);
      await expectStats({ queued: 4096 });
      expect(await sending.isPending()).to.equal(true);
      const draining = await receiver.start('drain', await open());
      await sending.result();
      await owner.call('release', channel);
      expect(await draining.result()).to.deep.equal(range(10_000));
    });

    it('ends its inboxes after all that was queued, even if they were busy', async () => {
      const inboxes = [await open(), await open()];
      await owner.call('sendNumbers', channel, 4096);
      await owner.call('release', channel);
      const [first, second] = [
        await receiver.call('drain', inboxes[0]),
        await receiver.call('drain', inboxes[1]),
      ];
      expect([...first, ...second].sort((a, b) => a - b)).to.deep.equal(range(4096));
      expect(await receiver.call('receive', inboxes[0])).to.equal(null);
      await expectRejection(open(), 'STALE_KEY');
    });

    it('fails what is pending when it is released, and leaves a taken message readable', async () => {
      const inbox = await open();
      const request = await owner.start('request', channel, pattern(poolBytes, 3));
      const { message } = await receiver.call('receive', inbox);
      const pending = [
        request,
        await owner.start('request', channel),
        await owner.start('reserve', channel, 1),
      ];
      await owner.call('release', channel);
      for (const each of pending) await expectRejection(each.result(), 'RELEASED');
      expect(await receiver.call('receive', inbox)).to.equal(null);
      await eventually(async () => expect(await receiver.call('aborted', message)).to.equal(true));
      expectBytes(await receiver.call('read', message), pattern(poolBytes, 3));
      await receiver.call('reply', inbox, message);
    });

    it('keeps a reply after its receiver has left, and holds nothing once all is released', async () => {
      const inbox = await open({ replyBytes: 4096 });
      const request = await owner.start('request', channel);
      await receiver.call(
        'reply',
        inbox,
        (await receiver.call('receive', inbox)).message,
        pattern(99, 5),
      );
      await receiver.call('release', inbox);
      const { reply } = await request.result();
      await expectStats({ receivers: 0 });
      expectBytes(await owner.call('read', reply), pattern(99, 5));

      expect(hostHolds(owner.pid)).to.be.above(0);
      await owner.call('release', channel);
      await expectRejection(owner.call('read', reply), 'RELEASED');
      await owner.call('release', reply);
      await eventually(() =>
        expect([hostHolds(owner.pid), hostHolds(receiver.pid)]).to.deep.equal([0, 0]),
      );
    });
  });
}
