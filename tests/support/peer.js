import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { afterTest } from './cleanup.js';
import './driver.js';
import { eventually } from './expectations.js';
import { readThreads } from './proc.js';

/** Sends SIGSTOP to a child, and resolves once every thread has stopped. */
export function stopProcess(child) {
  child.kill('SIGSTOP');
  return eventually(() => {
    const states = readThreads(child.pid, (path) => readFileSync(`${path}/stat`, 'utf8'));
    for (const state of states) expect(state).to.include(') T ');
  });
}

/** Another Node process, which runs the functions that a test sends it. It ends with the test. */
export class Peer {
  #calls = new Map();
  #lastId = 0;

  /** `options` are those of `fork`; `env` adds to this process's. */
  constructor({ env, ...options } = {}) {
    this.process = fork(new URL('peer-main.js', import.meta.url), {
      env: { ...process.env, ...env },
      execArgv: ['--expose-gc'],
      serialization: 'advanced',
      ...options,
    });
    /** Resolves with `[code, signal]`. */
    this.exited = once(this.process, 'exit');
    this.process.on('message', ({ id, result, error }) => {
      const { resolve, reject } = this.#calls.get(id);
      this.#calls.delete(id);
      if (error) reject(Object.assign(new Error(), error));
      else resolve(result);
    });
    this.process.on('disconnect', async () => {
      const [code, signal] = await this.exited;
      for (const { reject } of this.#calls.values())
        reject(new Error(`the peer ended with ${signal ?? code}`));
    });
    afterTest(() => this.kill());
  }

  /**
   * Runs `action(scope, ...args)` there, and gives its result. It is sent as text, so it can use
   * nothing from around it. `scope` has `memlane`, `transport`, the exports of `bytes.js`, a
   * `context` that is made on first use, `load(path)` for modules under `tests/`, and whatever
   * earlier actions have stored in it.
   */
  run(action, ...args) {
    return new Promise((resolve, reject) => {
      const id = ++this.#lastId;
      this.#calls.set(id, { resolve, reject });
      this.process.send({ id, source: String(action), args }, (error) => error && reject(error));
    });
  }

  stop() {
    return stopProcess(this.process);
  }

  kill() {
    this.process.kill('SIGKILL');
    return this.exited;
  }

  /** Closes the channel, after which the process ends unless something keeps it running. */
  finish() {
    this.process.disconnect();
    return this.exited;
  }
}
