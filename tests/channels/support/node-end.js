// What an End runs in Node. Channels, inboxes and payloads are known by their index in `things`.
import { createHash, randomBytes, randomInt } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { createContext } from '@memlane/protocol';
import { readBytes } from '../../support/bytes.js';

const context = createContext();
const things = [];
const keep = (thing) => things.push(thing) - 1;
const digest = (bytes) => createHash('md5').update(bytes).digest('hex');
const read = (payload) => readBytes(context, payload.region);

/** Calls `use` with a slot that holds `data`, or with `null`, and then releases the slot. */
async function withSlot(end, data, signal, use) {
  const slot = data && (await end.reserve(data.length, { signal }));
  try {
    await slot?.fill(Readable.from([data]));
    return await use(slot ?? null);
  } finally {
    slot?.release();
  }
}

async function checkDigest(payload) {
  if (digest(await read(payload)) !== payload.header.digest) throw new Error('the bytes are wrong');
}

const someBytes = () => randomBytes(randomInt(3) && randomInt(20_000));
let isBusy = false;

/** Each is called with an `AbortSignal` as its `this`. */
const operations = {
  create(byteLength, options) {
    const channel = context.createChannel(byteLength, { type: 'host', ...options });
    return { channel: keep(channel), key: channel.share() };
  },
  open: async (key, options) => keep(await context.openChannel(key, options)),
  stats: (channel) => things[channel].stats(),
  release: (thing) => things[thing].release(),
  read: (payload) => read(things[payload]),
  aborted: (message) => things[message].signal.aborted,

  async releaseAll() {
    const all = things.splice(0);
    for (const thing of all) thing.release();
    await Promise.all(all.map(({ released }) => released));
  },

  async reserve(end, byteLength) {
    return keep(await things[end].reserve(byteLength, { signal: this }));
  },

  send(channel, data, header) {
    const send = (slot) => things[channel].send(slot, { header, signal: this });
    return withSlot(things[channel], data, this, send);
  },

  async sendNumbers(channel, count) {
    for (let header = 0; header < count; header++) await things[channel].send(null, { header });
  },

  async request(channel, data, header) {
    const request = (slot) => things[channel].request(slot, { header, signal: this });
    const reply = await withSlot(things[channel], data, this, request);
    return { reply: keep(reply), header: reply.header ?? null, bytes: await read(reply) };
  },

  async receive(inbox) {
    const message = await things[inbox].receive({ signal: this });
    if (!message) return null;
    const { header = null, isRequest } = message;
    return { message: keep(message), header, isRequest, bytes: await read(message) };
  },

  /** The headers of all the messages until the channel ends. */
  async drain(inbox) {
    const headers = [];
    for await (const message of things[inbox]) {
      headers.push(message.header);
      message.release();
    }
    return headers;
  },

  reply: (inbox, message, data, header) =>
    withSlot(things[inbox], data, undefined, (slot) => things[message].reply(slot, { header })),

  /** Joins, and answers until the channel ends. It appends each id that it takes to a file. */
  async work(key, log) {
    const inbox = await context.openChannel(key, { replyBytes: 1 << 16, prefetch: randomInt(3) });
    try {
      for await (const message of inbox) {
        const { id } = message.header;
        appendFileSync(log, `${id}\n`);
        if (randomInt(4) === 0) await sleep(1);
        await checkDigest(message);
        const data = someBytes();
        const reply = (slot) => message.reply(slot, { header: { id, digest: digest(data) } });
        if (message.isRequest) await withSlot(inbox, data, undefined, reply);
        message.release();
      }
    } finally {
      inbox.release();
      await inbox.released;
    }
  },

  /** Sends and requests until `calm`. Returns the ids of each outcome. */
  async traffic(channel) {
    const ids = { sent: [], answered: [], failed: [] };
    const end = things[channel];
    let lastId = 0;
    const loop = async () => {
      while (isBusy) {
        const [id, data] = [++lastId, someBytes()];
        const header = { id, digest: digest(data) };
        if (id % 2) {
          await withSlot(end, data, undefined, (slot) => end.send(slot, { header }));
          ids.sent.push(id);
          continue;
        }
        try {
          const reply = await withSlot(end, data, undefined, (slot) =>
            end.request(slot, { header }),
          );
          if (reply.header.id !== id) throw new Error("the reply is another request's");
          await checkDigest(reply);
          reply.release();
          ids.answered.push(id);
        } catch (error) {
          if (error.code !== 'PEER_GONE') throw error;
          ids.failed.push(id);
        }
      }
    };
    isBusy = true;
    await Promise.all([loop(), loop(), loop()]);
    return ids;
  },
  calm: () => void (isBusy = false),
};

const tickets = [];

export function start(name, ...args) {
  const controller = new AbortController();
  const outcome = (async () => operations[name].apply(controller.signal, args))().then(
    (value) => ({ value }),
    ({ name, code, message, stack }) => ({ error: { name, code, message, stack } }),
  );
  return tickets.push({ controller, outcome }) - 1;
}

export async function outcome(ticket, milliseconds) {
  const timer = new AbortController();
  const late = sleep(milliseconds, null, timer).catch(() => {});
  return Promise.race([tickets[ticket].outcome, late]).finally(() => timer.abort());
}

export const cancel = (ticket) => tickets[ticket].controller.abort();
