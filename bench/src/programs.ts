import { spawn, type ChildProcessByStdio, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { log } from './progress.js';

/** Resolves a path relative to the repository's root. */
export const fromRoot = (path: string): string =>
  fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** A folder that is removed at exit. */
export const scratch = mkdtempSync(join(tmpdir(), 'memlane-bench-'));
process.on('exit', () => {
  rmSync(scratch, { recursive: true });
});

/**
 * Runs a program and returns its stdout. By default it is killed after five minutes. If it fails
 * after it has printed something, that is returned too, so that its earlier results count.
 */
export async function run(
  program: string,
  args: readonly string[],
  options: SpawnOptions = {},
): Promise<string> {
  const child = spawn(program, args, { timeout: 300_000, ...options, stdio: 'pipe' });
  createInterface(child.stderr).on('line', log);
  const [output] = await Promise.all([text(child.stdout), once(child, 'close')]);
  if (child.exitCode !== 0) {
    const message = `${program} exited with ${String(child.signalCode ?? child.exitCode)}`;
    if (output === '') throw new Error(message);
    log(message);
    process.exitCode = 1;
  }
  return output;
}

/** The first two CPUs that this process may use, as a list for `taskset`. */
export function twoCpus(): string {
  const status = readFileSync('/proc/self/status', 'ascii');
  const [, first, second] = /Cpus_allowed_list:\s*(\d+)(,\d+)?/.exec(status) ?? [];
  return first + (second || `,${Number(first) + 1}`);
}

/** The environment in which Python finds this checkout's memlane. */
export function pythonEnv(): NodeJS.ProcessEnv {
  const folders = [fromRoot('packages/python/src'), process.env.PYTHONPATH ?? []].flat();
  return { ...process.env, PYTHONPATH: folders.join(delimiter) };
}

/** A process that answers each line `[action, ...args]` with a line `{ result }` or `{ error }`. */
export class Worker {
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;
  readonly #replies: AsyncIterator<string, undefined>;

  /** Starts a script in `bench/python`. */
  static python(script: string, ...args: string[]): Worker {
    return new Worker('python3', [fromRoot(`bench/python/${script}`), ...args], pythonEnv());
  }

  constructor(program: string, args: readonly string[], env = process.env) {
    this.#child = spawn(program, args, { env, stdio: ['pipe', 'pipe', 'inherit'] });
    this.#replies = createInterface(this.#child.stdout)[Symbol.asyncIterator]();
    // Either error also ends stdout, which fails the call.
    for (const emitter of [this.#child, this.#child.stdin]) emitter.on('error', () => undefined);
  }

  /** Only one call may be in flight. The process is killed if it takes more than 90 seconds. */
  async call<Result = void>(action: string, ...args: unknown[]): Promise<Result> {
    this.#child.stdin.write(`${JSON.stringify([action, ...args])}\n`);
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), 90_000);
    const { value } = await this.#replies.next();
    clearTimeout(timer);
    if (value === undefined) throw new Error(`${this.#child.spawnargs.join(' ')} has exited`);
    const { result, error } = JSON.parse(value) as { result: Result; error?: string };
    if (error !== undefined) throw new Error(error);
    return result;
  }

  /** Ends its input, and waits for it to exit. */
  async close(): Promise<void> {
    this.#child.stdin.end();
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), 10_000);
    await this.#replies.next();
    clearTimeout(timer);
  }
}
