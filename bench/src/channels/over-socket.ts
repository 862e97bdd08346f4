// The peer: a Unix socket to each worker. Requests are pipelined, and spread or packed.
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import type { Balance } from '@memlane/protocol';
import { scratch } from '../programs.js';
import { startWorker, type Answer, type Carrier, type Language } from './carrier.js';
import { readFrames, writeFrame } from './frames.js';

interface Connection {
  readonly socket: Socket;
  readonly pending: ((reply: [unknown, Buffer]) => void)[];
}

/** The `prefetch` of the channel's workers. */
const maxPacked = 16;

export async function overSocket(
  language: Language,
  workers: number,
  balance?: Balance,
): Promise<Carrier> {
  const path = join(scratch, 'workers');
  const server = createServer().listen(path);
  const connections: Connection[] = [];
  while (connections.length < workers) {
    startWorker(language, 'socket', path);
    const [socket] = (await once(server, 'connection')) as [Socket];
    const pending: Connection['pending'] = [];
    readFrames(socket, (...reply) => pending.shift()?.(reply));
    connections.push({ socket, pending });
  }

  const choose = (): Connection =>
    (balance === 'pack' && connections.find(({ pending }) => pending.length < maxPacked)) ||
    connections.reduce((a, b) => (b.pending.length < a.pending.length ? b : a));
  const request = (header: unknown, chunks?: Uint8Array[]): Promise<[unknown, Buffer]> =>
    new Promise((resolve) => {
      const { socket, pending } = choose();
      pending.push(resolve);
      writeFrame(socket, header, chunks);
    });
  return {
    ask: async (id) => (await request({ id }))[0] as Answer,
    async forward(id, body) {
      const chunks: Buffer[] = [];
      await new Promise((resolve) =>
        body.on('data', (chunk: Buffer) => chunks.push(chunk)).on('end', resolve),
      );
      return (await request({ id }, chunks))[0] as Answer;
    },
    prepareRoundTrip: (bytes) =>
      Promise.resolve(async () => (await request({ echo: true }, [bytes]))[1].length),
  };
}
