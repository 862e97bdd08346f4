// Runs `ucx_perftest`. A test's name is `ucx/TEST/MEMORY/BYTES`, plus `/tcp` for loopback TCP.
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Figures } from './figures.js';
import { run, scratch } from './programs.js';
import { attempt, logFailure } from './progress.js';

/** Starting CUDA takes longer than a test, so tests of one memory type and transport share a batch. */
export async function measureUcx(names: readonly string[]): Promise<Figures> {
  const batchOf = (name: string): string => name.replace(/\/[^/]+(\/\w+)\/\d+/, '$1');
  const figures: Figures = {};
  for (const batch of new Set(names.map(batchOf))) {
    const tests = names.filter((name) => batchOf(name) === batch);
    const output = await attempt(batch, () => runBatch(tests, batch.endsWith('/tcp')));
    if (output === undefined) continue;
    for (const name of tests) {
      const columns = new RegExp(`^${name},(.*)`, 'm').exec(output)?.[1].split(',').map(Number);
      const [, medianMicroseconds, , overallMicroseconds] = columns ?? [];
      const microseconds = name.includes('_lat/') ? medianMicroseconds : overallMicroseconds;
      if (columns) figures[name] = { seconds: microseconds / 1e6 };
      else logFailure(name, `ucx_perftest printed no result:\n${output}`);
    }
  }
  return figures;
}

/** A test's line in the batch file. Its iterations take from about 0.1 to 1 s. */
function batchLine(name: string): string {
  const [, test, memory, bytes, tcp] = name.split('/');
  const isLatency = test.endsWith('_lat');
  const [maxIterations, maxBytes] =
    memory === 'host'
      ? [tcp ? 30_000 : 500_000, 2 ** 31]
      : [isLatency ? 500 : 10_000, 2 ** (tcp ? 29 : 38)];
  const iterations = Math.min(maxIterations, Math.ceil(maxBytes / Number(bytes)));
  const flags = `-t ${test} -m ${memory} -s ${bytes} -n ${iterations} -w ${Math.ceil(iterations / 10)}`;
  return `${name} ${flags}${isLatency ? '' : ' -O 64'}\n`;
}

async function runBatch(names: readonly string[], isTcp: boolean): Promise<string> {
  const file = join(scratch, 'ucx-batch');
  await writeFile(file, names.map(batchLine).join(''));
  const port = await freePort();
  const controller = new AbortController();
  const { signal } = controller;
  const env = { ...process.env, ...(isTcp && { UCX_TLS: 'tcp,cuda_copy', UCX_NET_DEVICES: 'lo' }) };
  const perftest = (...flags: string[]): Promise<string> =>
    run('ucx_perftest', ['-p', String(port), '-b', file, ...flags], {
      env,
      signal,
      timeout: 45_000,
    });
  const client = async (): Promise<string> => {
    while (!(await isListening(port))) await sleep(20, undefined, { signal });
    return perftest('127.0.0.1', '-f', '-v');
  };
  try {
    // A server that exits without ever listening must not leave the client waiting.
    const server = perftest().finally(() =>
      setTimeout(() => {
        controller.abort();
      }, 2000).unref(),
    );
    const [output] = await Promise.all([client(), server]);
    return output;
  } finally {
    controller.abort();
  }
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Reads /proc/net/tcp, because the server would mistake a probe connection for its client. */
async function isListening(port: number): Promise<boolean> {
  const digits = port.toString(16).toUpperCase().padStart(4, '0');
  return new RegExp(`:${digits} \\S+ 0A `).test(await readFile('/proc/net/tcp', 'latin1'));
}
