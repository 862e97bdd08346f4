// What the trials need of a channel or a socket, so that both do the same job.
import { spawn, type ChildProcess } from 'node:child_process';
import type { IncomingMessage } from 'node:http';
import { fromRoot, pythonEnv } from '../programs.js';

export type Language = 'node' | 'python';

/** A worker answers with the request's `id`, and the sum of every `sampleStride`th byte. */
export interface Answer {
  readonly id: number;
  readonly sum: number;
}

const sampleStride = 4096;

export function sampleSum(bytes: Uint8Array): number {
  let sum = 0;
  for (let i = 0; i < bytes.length; i += sampleStride) sum += bytes[i];
  return sum;
}

export interface Carrier {
  /** Sends a header alone. */
  ask(id: number): Promise<Answer>;
  /** Sends an HTTP request's body. */
  forward(id: number, body: IncomingMessage, byteLength: number): Promise<Answer>;
  /** Returns a function that sends these bytes, and resolves to the length of a reply as long. */
  prepareRoundTrip(bytes: Uint8Array): Promise<() => Promise<number>>;
}

/** Starts a worker, which ends with its carrier. `address` is a key or a socket's path. */
export function startWorker(language: Language, role: string, address: string): ChildProcess {
  const [program, script] =
    language === 'node'
      ? [process.execPath, 'bench/dist/channels/worker.js']
      : ['python3', 'bench/python/channel_worker.py'];
  const worker = spawn(program, [fromRoot(script), role, address], {
    env: pythonEnv(),
    stdio: ['ignore', 'inherit', 'inherit'],
  });
  process.on('exit', () => worker.kill('SIGKILL'));
  return worker.on('exit', (code) => {
    throw new Error(`a worker exited with ${String(code)}`);
  });
}
