// Measures how the CPU time of an operation grows with the number that are pending.
// Usage: node bench/dist/scaling.js [PATTERN [COUNT...]]
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { createContext, type Context, type Memory } from '@memlane/protocol';
import { openDomains, opsOf } from '@memlane/transport';
import { run } from './programs.js';

/** Prepares `count` operations, and returns the part that is measured. */
type Case = (context: Context, count: number) => Promise<Measured> | Measured;
/** It may return the number of operations that it did, if that is not `count`. */
type Measured = () => Promise<number | undefined>;

const times = <T>(count: number, make: (i: number) => T): T[] =>
  Array.from({ length: count }, (_, i) => make(i));

/** Each allocation or open uses fds, so there are at most this many. */
const maxFdUsers = 5000;

/** Returns memory as the waiter sees it, and as its owner does. */
async function counters(place: string, context: Context, count: number): Promise<Memory[]> {
  const type = place.endsWith('GPU') ? 'cuda' : 'host';
  if (!place.startsWith('remote')) {
    const memory = context.allocate(8 * count, { type });
    return [memory, memory];
  }
  const owned = createContext({ listen: { host: '127.0.0.1' } }).allocate(8 * count, { type });
  return [await createContext({ transports: ['ucx'] }).open(owned.share()), owned];
}

const cases: Record<string, Case> = {};

for (const place of ['host', 'GPU', 'remote host', 'remote GPU']) {
  for (const stride of [0, 8]) {
    const name = `${place}, ${stride ? 'a counter each' : 'one counter'}`;

    cases[`wait (${name})`] = async (context, count) => {
      const [memory, owned] = await counters(place, context, count);
      return async () => {
        const waits = [];
        for (let i = 0; i < count; i++) {
          waits.push(memory.counter(stride * i).wait(1n));
          if (i % 100 === 0) await nextTurn();
        }
        await memory.counter(0).read();
        await context.copy(new BigUint64Array(count).fill(1n), owned);
        await Promise.all(waits);
      };
    };

    cases[`wake (${name})`] = async (context, count) => {
      const [memory, owned] = await counters(place, context, count);
      const waits = times(count, (i) =>
        memory.counter(stride * i).wait(stride ? 1n : BigInt(i + 1)),
      );
      await memory.counter(0).read();
      await sleep(1500);
      return async () => {
        const wakes = Math.min(count, 50);
        for (let i = 0; i < wakes; i++) {
          const index = stride ? Math.floor((i * count) / wakes) : i;
          await owned.counter(stride * index).add(1n);
          await waits[index];
        }
        return wakes;
      };
    };
  }
}

cases['wait with a shared signal'] = (context, count) => async () => {
  const counter = context.allocate(8, { type: 'host' }).counter(0);
  const { signal } = new AbortController();
  const waits = times(count, () => counter.wait(1n, { signal }));
  await counter.add(1n);
  await Promise.all(waits);
};

cases['wait that times out'] = (context, count) => async () => {
  const counter = context.allocate(8, { type: 'host' }).counter(0);
  await Promise.allSettled(times(count, (i) => counter.wait(1n, { timeout: 20 + (i % 100) })));
};

for (const type of ['host', 'cuda'] as const) {
  const byteLength = type === 'host' ? 129 << 10 : 8;
  cases[`copy in flight (${type})`] = (context, count) => {
    const [source, target] = times(2, () => context.allocate(byteLength, { type }));
    return async () => {
      const copies = [];
      for (let i = 0; i < count; i++) {
        copies.push(context.copy(source, target));
        // Each copy is then a submission of its own.
        await Promise.resolve();
      }
      await Promise.all(copies);
    };
  };
}

cases['share and revoke'] = (context, count) => async () => {
  const memory = context.allocate(8, { type: 'host' });
  await Promise.all(times(count, () => memory.share()).map((key) => memory.revoke(key)));
};

cases['open and release'] = (context, count) => async () => {
  const key = context.allocate(8, { type: 'host' }).share();
  const { signal } = new AbortController();
  const opens = times(Math.min(count, maxFdUsers), () => context.open(key, { signal }));
  await releaseAll(await Promise.all(opens));
  return opens.length;
};

cases['allocate, wrap and release'] = (context, count) => async () => {
  const allocated = times(Math.min(count, maxFdUsers), () => context.allocate(8, { type: 'host' }));
  await releaseAll([
    ...allocated.map(({ address }) => context.wrap(address ?? 0n, 8)),
    ...allocated,
  ]);
  return allocated.length;
};

cases['create a list, and release it'] = (context, count) => async () => {
  const memory = context.allocate(8, { type: 'host' });
  await releaseAll(times(count, () => context.createLocalMemList([memory])));
};

cases['stats, for each key'] = (context, count) => {
  const memory = context.allocate(8, { type: 'host' });
  times(count, () => memory.share());
  return () => Promise.resolve(void context.stats());
};

cases['close an IPC handle'] = async (context, count) => {
  const { address } = context.allocate(8, { type: 'host' });
  const { ipc } = opsOf(openDomains({ transports: ['shm'] })[0]);
  if (!ipc) throw new Error('The shm domain has no IPC handles');
  const handles = times(Math.min(count, maxFdUsers), () => ipc.get(address ?? 0n));
  const opened = await Promise.all(handles.map((handle) => ipc.open(handle)));
  return () => {
    for (const one of opened) ipc.close(one);
    return Promise.resolve(opened.length);
  };
};

async function releaseAll(all: { release(): void; released: Promise<void> }[]): Promise<void> {
  for (const one of all) one.release();
  await Promise.all(all.map(({ released }) => released));
}

/** Prints the CPU time of all threads and the elapsed time, in microseconds for each operation. */
async function measure(name: string, count: number): Promise<never> {
  const measured = await cases[name](createContext(), count);
  const [cpu, started] = [process.cpuUsage(), performance.now()];
  const done = (await measured()) ?? count;
  const { user, system } = process.cpuUsage(cpu);
  const elapsed = 1000 * (performance.now() - started);
  console.log(`${((user + system) / done).toFixed(1)} (${(elapsed / done).toFixed(0)})`);
  process.exit(0);
}

const [pattern = '', ...rest] = process.argv.slice(2);
if (pattern === '--case') await measure(rest[0], Number(rest[1]));

const counts = rest.length > 0 ? rest : ['1000', '100000'];
const maxSeconds = 30;
console.log(
  `| µs each: CPU (elapsed) | ${counts.join(' | ')} |\n|${'---|'.repeat(counts.length + 1)}`,
);
for (const name of Object.keys(cases).filter((name) => new RegExp(pattern).test(name))) {
  const cells = [];
  for (const count of counts) {
    const args = ['--no-warnings', fileURLToPath(import.meta.url), '--case', name, count];
    const signal = AbortSignal.timeout(1000 * maxSeconds);
    const output = run(process.execPath, args, { signal });
    cells.push(await output.catch(() => (signal.aborted ? `over ${maxSeconds} s` : 'failed')));
  }
  console.log(`| ${name} | ${cells.map((cell) => cell.trim()).join(' | ')} |`);
}
