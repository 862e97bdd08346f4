import { fork } from 'node:child_process';
import type { PeerActions } from './peer-actions.js';

export interface Request {
  readonly action: keyof PeerActions;
  readonly args: readonly unknown[];
}

export interface Reply {
  readonly result?: unknown;
  readonly error?: string;
}

/** A handle on the peer process. Only one call may be in flight at a time. */
export class Peer {
  readonly #child = fork(new URL('perf/peer-main.js', import.meta.url), {
    serialization: 'advanced',
  });
  #onReply: ((reply: Reply) => void) | undefined;

  constructor() {
    this.#child.on('message', (reply: Reply) => this.#onReply?.(reply));
    this.#child.on('exit', (code, signal) =>
      this.#onReply?.({ error: `it exited with ${String(signal ?? code)}` }),
    );
  }

  call<Action extends keyof PeerActions>(
    action: Action,
    ...args: Parameters<PeerActions[Action]>
  ): Promise<Awaited<ReturnType<PeerActions[Action]>>> {
    return new Promise((resolve, reject) => {
      this.#onReply = ({ result, error }) => {
        if (error === undefined) resolve(result as Awaited<ReturnType<PeerActions[Action]>>);
        else reject(new Error(`The peer process failed: ${error}`));
      };
      this.#child.send({ action, args } satisfies Request, (error) => {
        if (error) this.#onReply?.({ error: error.message });
      });
    });
  }

  kill(): void {
    this.#onReply = undefined;
    this.#child.kill('SIGKILL');
  }
}
