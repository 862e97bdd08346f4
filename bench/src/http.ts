// Measures what spinning costs when the CPUs are contended. A node:http server passes each request
// to a worker process through host memory and counters. Both share two cores with the client.
// Usage: node bench/dist/http.js [CONNECTIONS]
import { fork } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer, request, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { createContext, type Counter, type Memory } from '@memlane/protocol';
import { run, twoCpus } from './programs.js';

const self = fileURLToPath(import.meta.url);
const bodyBytes = 4096;
const slotCount = 256;
const runs = 5;
const [warmUpTime, runTime] = [1500, 800];

const digestOf = (body: Uint8Array): Buffer => createHash('sha256').update(body).digest();

/** Two counters, and a ring of slots. A slot holds a request's body, and then its digest. */
interface Ring {
  readonly requests: Counter;
  readonly replies: Counter;
  readonly slot: (id: bigint) => Buffer;
}

const ringIn = (memory: Memory): Ring => ({
  requests: memory.counter(0),
  replies: memory.counter(64),
  slot: (id) =>
    Buffer.from(memory.arrayBuffer, (1 + (Number(id) % slotCount)) * bodyBytes, bodyBytes),
});

async function work(key: string): Promise<void> {
  const memory = await createContext().open(key);
  memory.ownerGone.addEventListener('abort', () => process.exit());
  const { requests, replies, slot } = ringIn(memory);
  for (let id = 1n; ; id++) {
    await requests.wait(id);
    slot(id).set(digestOf(slot(id)));
    await replies.add(1n);
  }
}

async function serve(): Promise<void> {
  const memory = createContext().allocate((1 + slotCount) * bodyBytes, { type: 'host' });
  const { requests, replies, slot } = ringIn(memory);
  const worker = fork(self, ['--work', memory.share()]);
  let lastId = 0n;
  const answer = async (incoming: IncomingMessage): Promise<string> => {
    const body = await buffer(incoming);
    const id = ++lastId;
    slot(id).set(body);
    await requests.add(1n);
    await replies.wait(id);
    return slot(id).toString('hex', 0, 32);
  };
  const server = createServer((incoming, response) => {
    void answer(incoming).then((digest) => response.end(digest));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  process.send?.({ port: (server.address() as AddressInfo).port, pids: [process.pid, worker.pid] });
}

interface Server {
  readonly port: number;
  readonly pids: readonly number[];
}

interface Sample {
  /** Requests a second. */
  readonly rate: number;
  /** In µs for each request. */
  readonly cpuTime: number;
}

/** The CPU time that the processes have used, in µs. Linux reports it in ticks of 10 ms. */
const cpuTimeOf = (pids: readonly number[]): number =>
  pids
    .flatMap((pid) =>
      readFileSync(`/proc/${pid}/stat`, 'ascii').split(') ')[1].split(' ').slice(11, 13),
    )
    .reduce((sum, ticks) => sum + Number(ticks) * 10_000, 0);

/** Sends requests for `duration` milliseconds, one at a time on each connection. */
async function load(
  { port, pids }: Server,
  connections: number,
  duration: number,
): Promise<Sample> {
  const agent = new Agent({ keepAlive: true });
  const [start, cpuTime] = [performance.now(), cpuTimeOf(pids)];
  let count = 0;
  const client = async (): Promise<void> => {
    const body = randomBytes(bodyBytes);
    const expected = digestOf(body).toString('hex');
    for (; performance.now() < start + duration; count++) {
      const sent = request({ host: '127.0.0.1', port, agent, method: 'POST' }).end(body);
      const [response] = (await once(sent, 'response')) as [IncomingMessage];
      if ((await text(response)) !== expected) throw new Error('a reply has the wrong digest');
    }
  };
  await Promise.all(Array.from({ length: connections }, client));
  agent.destroy();
  return {
    rate: (1000 * count) / (performance.now() - start),
    cpuTime: (cpuTimeOf(pids) - cpuTime) / count,
  };
}

function medianAndRange(values: readonly number[]): string {
  const sorted = [...values].sort((a, b) => a - b).map(Math.round);
  return `${sorted[sorted.length >> 1]} (${sorted[0]} to ${sorted[sorted.length - 1]})`;
}

async function compare(connections: number): Promise<void> {
  const cases = await Promise.all(
    [undefined, '0'].map(async (spinTime) => {
      const child = fork(self, ['--serve'], {
        env: { ...process.env, MEMLANE_SPIN_TIME: spinTime },
      });
      const [server] = (await once(child, 'message')) as [Server];
      return { name: spinTime ?? 'default', child, server, samples: new Array<Sample>() };
    }),
  );
  for (const { server } of cases) await load(server, connections, warmUpTime);
  for (let i = 0; i < runs; i++)
    for (const { server, samples } of cases) samples.push(await load(server, connections, runTime));

  console.log(
    `| spinTime | Requests a second, on ${connections} connections | Server's and worker's CPU time for each, µs |`,
  );
  console.log('|---|---|---|');
  for (const { name, child, samples } of cases) {
    const rates = medianAndRange(samples.map(({ rate }) => rate));
    console.log(
      `| ${name} | ${rates} | ${medianAndRange(samples.map(({ cpuTime }) => cpuTime))} |`,
    );
    child.disconnect();
  }
}

const [role = '16', argument] = process.argv.slice(2);
process.on('disconnect', () => process.exit());
if (role === '--work') await work(argument);
else if (role === '--serve') await serve();
else if (role === '--compare') await compare(Number(argument));
else
  process.stdout.write(
    await run('taskset', ['-c', twoCpus(), process.execPath, self, '--compare', role]),
  );
