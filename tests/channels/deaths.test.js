// Either end is stopped or killed, at a chosen step or at a random one.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { activity } from '../guarantees/support/activity.js';
import { hostHolds } from '../guarantees/support/holds.js';
import { draw, sized } from '../guarantees/support/sizes.js';
import { scratchFolder } from '../python/support/scratch.js';
import { pattern } from '../support/bytes.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { newEnd, pairs } from './support/end.js';

const poolBytes = 1 << 17;

for (const [ownerLanguage, receiverLanguage] of pairs) {
  describe(`a channel from ${ownerLanguage} to ${receiverLanguage}`, () => {
    it("gives a stopped or dead receiver's untaken messages to another, and sleeps when idle", async () => {
      const [owner, victim, survivor] = [ownerLanguage, receiverLanguage, receiverLanguage].map(
        newEnd,
      );
      const { channel, key } = await owner.call('create', poolBytes);
      const [doomed, inbox] = await Promise.all([
        victim.call('open', key),
        survivor.call('open', key),
      ]);
      const taken = await owner.start('request', channel, pattern(640), 'taken');
      await victim.call('receive', doomed);

      // Both ends now wait: for a reply, and for a message.
      const waiting = await victim.start('receive', doomed);
      const activities = () =>
        [owner, victim].map(({ pid }) => activity(pid, { ofAllThreads: true }));
      await eventually(async () => {
        const before = activities();
        await sleep(300);
        expect(activities()).to.deep.equal(before);
      });
      expect(await waiting.isPending()).to.equal(true);

      await victim.stop();
      await owner.call('send', channel, null, 'offered to a stopped receiver');
      expect((await survivor.call('receive', inbox)).header).to.equal(
        'offered to a stopped receiver',
      );
      expect(await taken.isPending()).to.equal(true);
      victim.resume();
      await owner.call('send', channel, null, 'later');
      expect((await waiting.result()).header).to.equal('later');

      await survivor.call('release', inbox);
      await owner.expectStats(channel, { receivers: 1 });
      await owner.call('send', channel, pattern(100, 1), 'offered to a dead receiver');
      await victim.kill();
      await expectRejection(taken.result(), 'PEER_GONE', 'died');
      await owner.expectStats(channel, { queued: 1, held: 0, freeBytes: poolBytes - 128 });

      // What is in a ring outlives the owner.
      const last = await survivor.call('open', key);
      await owner.call('stats', channel);
      await owner.kill();
      expectBytes((await survivor.call('receive', last)).bytes, pattern(100, 1));
      await expectRejection(survivor.call('receive', last), 'PEER_GONE', 'died');
    });
  });
}

const languages = ['node', 'python'];
const owners = languages.flatMap((name) => ['spread', 'pack'].map((balance) => [name, balance]));
/** There are six tests, and each kills this many times. */
const rounds = sized({ quick: 2, full: 250, realGpu: 13 });
const typeOf = (name) =>
  sized({ quick: 'host', full: name === 'node' ? 'cuda' : 'host', realGpu: 'cuda' });

/** Up to 40 ms, and often under 2, which is during the handshake. */
function killDelay(name) {
  const [first, second] = draw(name);
  return first % 3 === 0 ? second % 3 : second % 40;
}

function newLog() {
  const path = join(scratchFolder(), 'taken');
  writeFileSync(path, '');
  return { path, ids: () => readFileSync(path, 'ascii').split('\n').slice(0, -1).map(Number) };
}

function expectNoRepeats(ids) {
  expect(ids.length - new Set(ids).size, 'messages that were delivered twice').to.equal(0);
}

describe('a channel whose ends are killed at random', function () {
  this.timeout(60_000 + 3000 * rounds);

  for (const [ownerLanguage, balance] of owners) {
    it(`outlives ${rounds} receivers, with its owner in ${ownerLanguage} and "${balance}"`, async () => {
      const [owner, steady, log] = [newEnd(ownerLanguage), newEnd('node'), newLog()];
      const { channel, key } = await owner.call('create', poolBytes, {
        type: typeOf(ownerLanguage),
        balance,
      });
      const traffic = await owner.start('traffic', channel);
      let working;
      for (let round = 0; round < rounds; round++) {
        // In the first half each victim is alone, and so is offered messages ahead of time.
        if (round >= rounds / 2) working ??= await steady.start('work', key, log.path);
        const victim = newEnd(languages[round % 2]);
        // On a GPU, starting the driver would take all of the delay.
        await victim.call('create', 1, { type: typeOf(ownerLanguage) });
        const work = await victim.start('work', key, log.path);
        if (!(await work.isPending(killDelay(`receiver ${round}`)))) await work.result();
        await victim.kill();
      }
      await owner.call('calm');
      const { sent, answered, failed } = await traffic.result();
      await owner.expectStats(channel, { queued: 0, held: 0, freeBytes: poolBytes, receivers: 1 });
      await owner.call('release', channel);
      await working.result();

      const taken = log.ids();
      expectNoRepeats(taken);
      const wasTaken = new Set(taken);
      expect(answered).to.have.lengthOf.above(0);
      expect(answered.filter((id) => !wasTaken.has(id))).to.deep.equal([]);
      // A receiver takes one message at a time, so each death costs at most that one.
      const lost = sent.filter((id) => !wasTaken.has(id));
      expect(lost.length + failed.length).to.be.at.most(rounds);
      await eventually(() => expect([owner.pid, steady.pid].map(hostHolds)).to.deep.equal([0, 0]));
    });
  }

  for (const receiverLanguage of languages) {
    it(`outlives ${rounds} owners, with its receiver in ${receiverLanguage}`, async () => {
      const receiver = newEnd(receiverLanguage);
      await receiver.call('releaseAll');
      for (let round = 0; round < rounds; round++) {
        const [owner, log] = [newEnd(languages[round % 2]), newLog()];
        const { channel, key } = await owner.call('create', poolBytes, {
          type: typeOf(receiverLanguage),
        });
        const traffic = await owner.start('traffic', channel);
        const working = await receiver.start('work', key, log.path);
        if (!(await traffic.isPending(killDelay(`owner ${round}`)))) await traffic.result();
        await owner.kill();
        const error = await working.result().catch((reason) => reason);
        expect(error?.code, error?.stack).to.be.oneOf(['PEER_GONE', 'STALE_KEY']);
        expectNoRepeats(log.ids());
        await eventually(() => expect(hostHolds(receiver.pid)).to.equal(0));
      }
    });
  }
});
