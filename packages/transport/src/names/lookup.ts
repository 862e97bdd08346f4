// The reader's side of a name.
import type { Connection, Message } from '@memlane/native';
import { MemlaneError } from '@memlane/topology';
import { onAbort } from '../base/abort.js';
import { addon, nativeCode } from '../base/addon.js';
import { Deferred } from '../base/promises.js';
import { Resource } from '../base/resource.js';
import { startTimeout } from '../base/timeout.js';
import { performance } from '../base/timers.js';
import { pollInterval } from '../gpu/poll-interval.js';
import { checkAnswer, decodeText, encodeOpen, kinds } from '../keys/messages.js';
import type { Opener } from '../keys/open-key.js';
import { checkFolderLength } from '../keys/socket-file.js';
import { addressOf, ownUid, type NameAddress } from './address.js';

/** Nothing announces a new socket, so a reader polls for it, at intervals within these limits. */
const pollLimits = { min: 1, max: 100 };

/** Milliseconds that a live publisher has to answer, however short the timeout. */
const minAnswerTime = 1000;

export interface NextKeyOptions {
  /** A key to wait past. */
  readonly previous?: string | undefined;
  readonly timeout?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Resolves to the key under a name, once there is one. Until then it keeps the process running. */
export function nextKey(context: Opener, name: string, options: NextKeyOptions): Promise<string> {
  return new Lookup(context, name, options).key.promise;
}

class Lookup extends Resource {
  readonly key = new Deferred<string>();
  readonly #name: string;
  readonly #where: NameAddress;
  readonly #previous: string | undefined;
  readonly #timeout: number;
  readonly #started = performance.now();
  /** Since when it has been polling for a publisher. `undefined` while it has one. */
  #pollingSince: number | undefined;
  /** A connection to the publisher, or the pause before the next one. */
  #attempt: Resource | undefined;
  /** Reads the current connection, if there is one. */
  #poll: (() => void) | undefined;

  constructor(context: Opener, name: string, options: NextKeyOptions) {
    super('lookup');
    const { previous, timeout = Infinity, signal } = options;
    const { socketDir } = context.config;
    if (socketDir !== null) checkFolderLength(socketDir);
    this.#name = name;
    this.#where = addressOf(name, socketDir);
    this.#previous = previous;
    this.#timeout = timeout;
    this.defer(() => this.#attempt?.release());
    this.defer(context.onRelease(() => this.#fail(context.releasedError())));
    this.defer(onAbort(signal, () => this.#fail(signal?.reason)));
    this.defer(
      startTimeout(Math.max(timeout, minAnswerTime), () => {
        // The answer may have come while this thread was busy.
        this.#step(() => this.#poll?.());
        this.#fail(this.#timedOut(this.#poll !== undefined));
      }),
    );
    this.#step(() => this.#connect());
  }

  #connect(): void {
    const attempt = this.#beginAttempt();
    let connection: Connection;
    try {
      connection = attempt.own(addon.connect(this.#where.address));
    } catch (error) {
      const code = nativeCode(error) ?? '';
      if (code === 'EACCES') throw this.#foreign();
      if (!['ECONNREFUSED', 'ENOENT', 'EAGAIN'].includes(code)) throw error;
      if (code !== 'EAGAIN' && performance.now() - this.#started >= this.#timeout)
        throw this.#timedOut(false);
      this.#retry();
      return;
    }
    if (addon.peerUid(connection) !== ownUid()) throw this.#foreign();
    addon.send(connection, encodeOpen(this.#where.secret));
    this.#poll = () => {
      const message = addon.receive(connection);
      if (message) this.#handle(message);
    };
    attempt.own(addon.watchReadable(connection, () => this.#step(() => this.#poll?.())));
  }

  #handle(message: Message): void {
    for (const fd of message.descriptors) void addon.release(fd);
    const { kind, text } = decodeText(message.bytes);
    const hasChanged = kind === kinds.ownerGone || kind === kinds.unknownSecret;
    if (hasChanged || message.bytes.length === 0) {
      this.#retry();
      return;
    }
    checkAnswer(message, kinds.grant);
    this.#pollingSince = undefined;
    if (text === this.#previous) return;
    this.key.resolve(text);
    this.release();
  }

  #retry(): void {
    const now = performance.now();
    const waited = now - (this.#pollingSince ??= now);
    const left = this.#started + this.#timeout - now;
    const pause = Math.min(pollInterval(waited, pollLimits), Math.max(left, 1));
    this.#beginAttempt().defer(startTimeout(pause, () => this.#step(() => this.#connect())));
  }

  #beginAttempt(): Resource {
    this.#attempt?.release();
    this.#poll = undefined;
    return (this.#attempt = new Resource('attempt'));
  }

  #step(action: () => void): void {
    try {
      if (!this.isReleased) action();
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(reason: unknown): void {
    this.key.reject(reason);
    this.release();
  }

  #timedOut(isConnected: boolean): MemlaneError {
    const name = JSON.stringify(this.#name);
    const message = isConnected
      ? `The publisher of ${name} did not answer in time; resume it if it is stopped`
      : `Nothing published ${name} in ${this.#timeout} ms; start its publisher as this user, with the same socketDir, or allow more time`;
    return new MemlaneError('TIMED_OUT', message);
  }

  #foreign(): MemlaneError {
    const message = `Another user's process holds the socket of ${JSON.stringify(this.#name)}; stop it, or set socketDir to a folder that only this user may write to`;
    return new MemlaneError('ACCESS_DENIED', message);
  }
}
