import type { Connection, Message, Watch } from '@memlane/native';
import { MemlaneError, type Config, type SysDevice } from '@memlane/topology';
import { onAbort } from '../base/abort.js';
import { addon } from '../base/addon.js';
import { spinWhile } from '../base/polling.js';
import { allCompleted, Deferred, type Completion } from '../base/promises.js';
import { Resource } from '../base/resource.js';
import { startTimeout } from '../base/timeout.js';
import { clearTimeout, setTimeout } from '../base/timers.js';
import type { PackedKey } from '../domain/contract.js';
import { requireOps } from '../domain/declare-ops.js';
import type { Mapping } from '../domain/mapping.js';
import type { MemoryDomain } from '../domain/memory-domain.js';
import type { OwnerConnection, Ticket } from '../domain/network.js';
import { ChannelSocket } from './channel-socket.js';
import { connectToOwner } from './connect.js';
import {
  decodeAnswer,
  decodeBatch,
  decodeGrantJson,
  encodeNextBatch,
  encodeOpen,
  ownerGoneError,
  type Grant,
} from './messages.js';
import { ticketSizes } from './ticket.js';

export type LeaseConfig = Pick<Config, 'socketDir' | 'openTimeout'> &
  Partial<Pick<Config, 'spinTime'>>;

/** Milliseconds between attempts to connect to an owner whose listen backlog is full. */
const retryInterval = 5;

/** An importer's connection to a key's owner. While it is open, the owner counts one importer. */
export class Lease extends Resource implements OwnerConnection {
  /** Resolves with the owner's answer. If it rejects, the lease has been released. */
  readonly granted: Promise<Grant>;
  /** Called once, when the owner releases the memory or dies. */
  onOwnerGone: (() => void) | undefined;

  readonly #ticket: Ticket;
  readonly #config: LeaseConfig;
  readonly #signal: AbortSignal | undefined;
  readonly #answer = new Deferred<Grant>();
  /** Set while a request for a batch awaits its answer. */
  #batch: Deferred<Message> | undefined;
  #connection: Connection | undefined;
  #watch: Watch | undefined;
  #fds: Message['descriptors'] = [];
  #state: 'asking' | 'granted' | 'owner-released' | 'disconnected' = 'asking';
  #wasAnswered = false;
  #wasMisdirected = false;
  readonly #requestCleanups: (() => void)[] = [];

  constructor(ticket: Ticket, config: LeaseConfig, signal?: AbortSignal) {
    super('lease');
    this.#ticket = ticket;
    this.#config = config;
    this.#signal = signal;
    this.granted = this.#answer.promise;
    this.onRelease(() => {
      // Creating an error is slow, because of its stack trace.
      if (this.#state === 'asking' || this.#batch) this.#fail(this.releasedError());
    });
    this.defer(() => {
      this.#stopWatching();
      if (this.#connection) void addon.release(this.#connection);
    });
    this.defer(() => this.#closeFds());

    // The request goes first, so that the owner answers while the rest is set up.
    this.#connect();
    if (this.#state !== 'asking') return;
    this.#beginRequest();
    spinWhile(() => this.#isUnanswered(), config.spinTime ?? 0);
  }

  /**
   * Whether it failed because the owner is not on this machine, or serves the key only by network.
   */
  get wasMisdirected(): boolean {
    return this.#wasMisdirected;
  }

  get ownerIsGone(): boolean {
    return this.#state === 'owner-released' || this.#state === 'disconnected';
  }

  /** Maps the granted memory. The mapping then owns the lease, and ends it after unmapping. */
  async open(domain: MemoryDomain, device?: SysDevice): Promise<Mapping> {
    const mapping = await this.#map(domain, (await this.granted).key, device);
    mapping.deferLast(() => this.release());
    return mapping;
  }

  /** Requests the grant of a tensor set's next allocation. */
  async nextMember(): Promise<Grant> {
    return decodeGrantJson(await this.#requestBatch());
  }

  /** Maps that allocation. The mapping holds the lease until it has been unmapped. */
  async openMember(domain: MemoryDomain, key: PackedKey, device?: SysDevice): Promise<Mapping> {
    this.retain();
    try {
      const mapping = await this.#map(domain, key, device);
      mapping.deferLast(() => this.drop());
      return mapping;
    } catch (error) {
      await this.drop();
      throw error;
    }
  }

  async #map(domain: MemoryDomain, key: PackedKey, device?: SysDevice): Promise<Mapping> {
    const nextBatch = (): Promise<Message> => this.#requestBatch();
    let mapping: Mapping | undefined;
    let isMapping = true;
    this.beginUse();
    try {
      // A GPU driver maps it on another thread.
      spinWhile(() => isMapping, this.#config.spinTime ?? 0);
      mapping = await requireOps(domain, 'sharing').unpackKey({ ...key, nextBatch }, device);
      this.check();
      // A dead owner's handle may have opened an unrelated allocation at the same address.
      if (key.needsOwner && this.#state === 'disconnected') throw ownerGoneError();
      this.checkNotReleased();
    } catch (error) {
      this.check();
      mapping?.release();
      await mapping?.released;
      this.release();
      const mayBeDying = key.needsOwner && (error as MemlaneError).code === 'DRIVER';
      const isDead = this.#state === 'disconnected' || (mayBeDying && (await this.#ownerIsDying()));
      throw isDead ? ownerGoneError() : error;
    } finally {
      isMapping = false;
      this.endUse();
    }
    // The driver does not free the memory while an fd of it is open.
    const closed = this.#closeFds();
    mapping.deferLast(() => closed);
    return mapping;
  }

  /**
   * Reads what the owner has sent. The event loop calls this; so must a caller that blocks the
   * loop.
   */
  check(): void {
    try {
      while (this.#watch && this.#connection) {
        const message = addon.receive(this.#connection);
        if (!message) return;
        this.#fds.push(...message.descriptors);
        if (this.#state === 'asking') this.#accept(message);
        else if (this.#batch) this.#endBatchRequest()?.resolve(message);
        else this.#handleOwnerGone(message.bytes.length === 0);
      }
    } catch (error) {
      if (this.#state === 'asking' || this.#batch) this.#fail(error);
      else this.#handleOwnerGone(true);
    }
  }

  /**
   * Lets a channel read the connection in place of this lease. The lease still closes it, after
   * unmapping, which tells the owner that nothing here can touch the pool any more.
   */
  handOver(): ChannelSocket {
    if (this.ownerIsGone || !this.#connection) throw ownerGoneError();
    this.#stopWatching();
    return new ChannelSocket(this.#connection);
  }

  #isUnanswered(): boolean {
    this.check();
    return this.#state === 'asking';
  }

  #beginRequest(): void {
    const { openTimeout } = this.#config;
    const cancelTimeout = startTimeout(openTimeout, () => {
      // The answer may have come while this thread was busy.
      this.check();
      const message = `The key's owner did not answer in ${openTimeout} ms; resume it if it is stopped, or raise openTimeout`;
      this.#fail(new MemlaneError('TIMED_OUT', message));
    });
    this.#requestCleanups.push(
      cancelTimeout,
      onAbort(this.#signal, () => this.#fail(this.#signal?.reason)),
    );
  }

  async #requestBatch(): Promise<Message> {
    this.#signal?.throwIfAborted();
    this.checkNotReleased();
    if (this.ownerIsGone || !this.#connection) throw ownerGoneError();
    addon.send(this.#connection, encodeNextBatch());
    this.#batch = new Deferred();
    this.#beginRequest();
    return decodeBatch(await this.#batch.promise);
  }

  #endBatchRequest(): Deferred<Message> | undefined {
    const batch = this.#batch;
    this.#batch = undefined;
    if (batch) this.#endRequest('granted');
    return batch;
  }

  #connect(): void {
    try {
      this.#connection = connectToOwner(this.#ticket, this.#config.socketDir);
      if (!this.#connection) {
        const retry = setTimeout(() => this.#connect(), retryInterval);
        this.#requestCleanups.push(() => clearTimeout(retry));
        return;
      }
      addon.send(this.#connection, encodeOpen(this.#ticket.secret));
      this.#watch = addon.watchReadable(this.#connection, () => this.check());
    } catch (error) {
      this.#fail(error);
    }
  }

  /**
   * A dying process loses its GPU memory before its sockets close, and answers no request in
   * between. So a second request tells whether it is dying, with no need for a guessed delay.
   */
  async #ownerIsDying(): Promise<boolean> {
    const probe = new Lease(
      { ...this.#ticket, secret: new Uint8Array(ticketSizes.secret) },
      this.#config,
    );
    const refusal = await probe.granted.catch((error: unknown) => error);
    probe.release();
    return !probe.#wasAnswered && (refusal as MemlaneError).code === 'STALE_KEY';
  }

  #accept(message: Message): void {
    this.#wasAnswered = message.bytes.length > 0;
    this.#answer.resolve(decodeAnswer(message, this.#ticket));
    this.#endRequest('granted');
  }

  #fail(reason: unknown): void {
    this.#endBatchRequest()?.reject(reason);
    if (this.#state !== 'asking') return;
    const code = reason instanceof MemlaneError ? reason.code : undefined;
    this.#wasMisdirected = code === 'UNREACHABLE' || (code === 'STALE_KEY' && !this.#wasAnswered);
    this.#endRequest('disconnected');
    this.#answer.reject(reason);
    this.release();
  }

  #endRequest(state: 'granted' | 'disconnected'): void {
    this.#state = state;
    for (const stop of this.#requestCleanups.splice(0)) stop();
  }

  /** After the grant, any message from the owner means that it has released the memory. */
  #handleOwnerGone(disconnected: boolean): void {
    const isNews = !this.ownerIsGone;
    this.#state = disconnected ? 'disconnected' : 'owner-released';
    if (disconnected) this.#stopWatching();
    if (isNews) this.onOwnerGone?.();
  }

  #stopWatching(): void {
    if (this.#watch) void addon.release(this.#watch);
    this.#watch = undefined;
  }

  #closeFds(): Completion {
    const fds = this.#fds;
    this.#fds = [];
    return allCompleted(fds.map((fd) => addon.release(fd)));
  }
}
