import { setTimeout as sleep } from 'node:timers/promises';
import { createContext, type Balance, type Channel, type ChannelOptions } from '@memlane/protocol';
import { startWorker, type Answer, type Carrier, type Language } from './carrier.js';

export const context = createContext();

export async function channelWithWorkers(
  language: Language,
  role: string,
  count: number,
  options?: ChannelOptions,
): Promise<Channel> {
  const channel = context.createChannel(128 << 20, { type: 'host', ...options });
  for (let i = 0; i < count; i++) startWorker(language, role, channel.share());
  while (channel.stats().receivers < count) await sleep(10);
  return channel;
}

export async function overChannel(
  language: Language,
  workers: number,
  balance?: Balance,
): Promise<Carrier> {
  const channel = await channelWithWorkers(language, 'channel', workers, { balance });
  return {
    async ask(id) {
      const reply = await channel.request(null, { header: { id } });
      reply.release();
      return reply.header as unknown as Answer;
    },
    async forward(id, body, byteLength) {
      const slot = await channel.reserve(byteLength);
      await slot.fill(body, { detach: true });
      const reply = await channel.request(slot, { header: { id } });
      slot.release();
      reply.release();
      return reply.header as unknown as Answer;
    },
    async prepareRoundTrip(bytes) {
      const slot = await channel.reserve(bytes.length);
      slot.bytes.set(bytes);
      return async () => {
        const reply = await channel.request(slot, { header: { echo: true } });
        const { length } = reply.bytes;
        reply.release();
        return length;
      };
    },
  };
}
