// Random sequences of calls, checked after each against a model of who holds what.
import { expect } from 'chai';
import { draw, sized } from '../guarantees/support/sizes.js';
import { pattern } from '../support/bytes.js';
import { expectBytes, expectRejection } from '../support/expectations.js';
import { lastingEnd, pairs } from './support/end.js';

const poolBytes = 1 << 20;
const maxLive = 24;
const steps = sized({ quick: 250, full: 5000 });

class Model {
  queued = [];
  /** What receivers have taken and not released. */
  taken = [];
  inboxes = [];
  #lastId = 0;
  #draws = 0;

  constructor(owner, receiver, { channel, key }) {
    Object.assign(this, { owner, receiver, channel, key });
  }

  below = (limit) => draw(`channel ${this.#draws++}`)[0] % limit;

  /** Removes a random item that `isFit`. */
  #pick(items, isFit = () => true) {
    const fit = items.filter(isFit);
    return fit.length > 0
      ? items.splice(items.indexOf(fit[this.below(fit.length)]), 1)[0]
      : undefined;
  }

  #newMessage() {
    const id = ++this.#lastId;
    return { id, data: pattern(this.below(4) && this.below(10_000), id) };
  }

  async join() {
    if (this.inboxes.length < 3)
      this.inboxes.push(await this.receiver.call('open', this.key, { replyBytes: 4096 }));
  }

  async leave() {
    const inbox = this.#pick(this.inboxes);
    if (inbox === undefined) return;
    await this.receiver.call('release', inbox);
    for (let item; (item = this.#pick(this.taken, (each) => each.inbox === inbox));)
      if (item.request) await expectRejection(item.request.result(), 'PEER_GONE');
  }

  async send() {
    if (this.queued.length + this.taken.length >= maxLive) return;
    const item = this.#newMessage();
    await this.owner.call('send', this.channel, item.data, item.id);
    this.queued.push(item);
  }

  async request() {
    if (this.queued.length + this.taken.length >= maxLive) return;
    const item = this.#newMessage();
    const request = await this.owner.start('request', this.channel, item.data, item.id);
    this.queued.push({ ...item, request });
  }

  async receive() {
    if (this.inboxes.length === 0 || this.queued.length === 0) return;
    const [inbox, item] = [this.inboxes[this.below(this.inboxes.length)], this.queued.shift()];
    const { message, header, isRequest, bytes } = await this.receiver.call('receive', inbox);
    expect({ header, isRequest }).to.deep.equal({ header: item.id, isRequest: !!item.request });
    expectBytes(bytes, item.data);
    this.taken.push({ ...item, inbox, message });
  }

  async reply() {
    const item = this.#pick(this.taken, ({ request }) => request);
    if (!item) return;
    const data = pattern(this.below(4097), -item.id);
    await this.receiver.call('reply', item.inbox, item.message, data, item.id);
    const { reply, header, bytes } = await item.request.result();
    expect(header).to.equal(item.id);
    expectBytes(bytes, data);
    await this.owner.call('release', reply);
    this.taken.push({ ...item, request: undefined });
  }

  async release() {
    const item = this.#pick(this.taken);
    if (!item) return;
    expectBytes(await this.receiver.call('read', item.message), item.data);
    await this.receiver.call('release', item.message);
    if (item.request) await expectRejection(item.request.result(), 'PEER_GONE');
  }

  async abort() {
    const items = this.below(2) ? this.queued : this.taken;
    const item = this.#pick(items, ({ request }) => request);
    await item?.request.cancel();
    if (item && items === this.taken) this.taken.push({ ...item, request: undefined });
  }

  check() {
    const blockOf = ({ data }) => 64 * Math.ceil(data.length / 64);
    return this.owner.expectStats(this.channel, {
      queued: this.queued.length,
      held: this.taken.filter(({ data }) => data.length > 0).length,
      freeBytes: [...this.queued, ...this.taken].reduce(
        (free, item) => free - blockOf(item),
        poolBytes,
      ),
      receivers: this.inboxes.length,
    });
  }
}

const weights = {
  join: 2,
  leave: 1,
  send: 4,
  request: 5,
  receive: 9,
  reply: 3,
  release: 6,
  abort: 2,
};
const moves = Object.entries(weights).flatMap(([move, weight]) => Array(weight).fill(move));

for (const languages of pairs) {
  describe(`a channel from ${languages.join(' to ')}, against a model`, () => {
    const ends = languages.map(lastingEnd);

    it(`agrees with it for ${steps} random steps`, async function () {
      this.timeout(60_000 + 50 * steps);
      const [owner, receiver] = ends.map((end) => end());
      const model = new Model(owner, receiver, await owner.call('create', poolBytes));
      for (let step = 0; step < steps; step++) {
        await model[moves[model.below(moves.length)]]();
        await model.check();
      }
    });
  });
}
