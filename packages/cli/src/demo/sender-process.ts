import { fork, type ChildProcess } from 'node:child_process';
import { errnoText } from '../error-text.js';
import type { Reply, Request, Step } from './messages.js';
import type { Sender } from './sender.js';

/** The owner's handle on the demo's second process. */
export class SenderProcess {
  readonly #child: ChildProcess;
  readonly #exitController = new AbortController();
  readonly #ended: Promise<void>;

  /** The child inherits the file's `fd`, so that both processes read the same file. */
  constructor(fd: number | undefined) {
    this.#child = fork(new URL('demo/sender-main.js', import.meta.url), {
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'inherit', 'ipc', fd ?? 'ignore'],
    });
    this.#ended = new Promise((resolve) => {
      const end = (how: string): void => {
        this.#exitController.abort(new Error(`the sender process ${how}, so the demo stops`));
        resolve();
      };
      this.#child.on('error', (error) => end(`could not run (${errnoText(error)})`));
      this.#child.on('exit', (status, signal) =>
        end(`died (${signal ?? `status ${String(status)}`})`),
      );
    });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** Aborted when the process exits. */
  get exited(): AbortSignal {
    return this.#exitController.signal;
  }

  call<S extends Step>(
    step: S,
    ...args: Parameters<Sender[S]>
  ): Promise<Awaited<ReturnType<Sender[S]>>> {
    return new Promise((resolve, reject) => {
      void this.#ended.then(() => reject(this.exited.reason));
      if (this.pid === undefined) return;
      this.#child.once('message', (reply: Reply) => {
        if ('failure' in reply) reject(new Error(`the sender failed: ${reply.failure}`));
        else resolve(reply.result as Awaited<ReturnType<Sender[S]>>);
      });
      // A failed send means that the process has died. The exit handler reports the cause.
      this.#child.send({ step, args } satisfies Request, () => undefined);
    });
  }

  kill(): Promise<void> {
    this.#child.kill('SIGKILL');
    return this.#ended;
  }
}
