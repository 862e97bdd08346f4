import type { LinkEvent, NativeError, MemoryAccessor, UcxLink, UcxSettings } from '@memlane/native';
import type { MemlaneError } from '@memlane/topology';
import { addon } from '../base/addon.js';
import type { CounterListener } from '../base/counter-watch.js';
import type { Cancel } from '../base/polling.js';
import { Deferred } from '../base/promises.js';
import { Resource } from '../base/resource.js';
import type { Segments } from '../base/segments.js';
import { queueMicrotask } from '../base/timers.js';
import type { Ticket, Listener, OwnerConnection } from '../domain/network.js';
import { decodeAnswer, encodeOpen, startOfGrant, type Grant } from '../keys/messages.js';
import { formatListener } from '../keys/ticket.js';
import { operationError, linkLostError, openError } from './failures.js';

/** An importer's connection to an owner on another machine. The owner counts it as one importer. */
export class Link extends Resource implements OwnerConnection {
  /** Resolves once operations can be started. */
  readonly granted: Promise<Grant>;
  onOwnerGone: (() => void) | undefined;

  readonly #ticket: Ticket;
  readonly #owner: string;
  readonly #handle: UcxLink;
  readonly #ready = new Deferred<Grant>();
  readonly #operations = new Map<number, CounterListener>();
  #grant: Grant | undefined;
  #loss: MemlaneError | undefined;
  #hasBlocked = false;

  /** @param ip The resolved address of the listener's host. */
  constructor(settings: UcxSettings, ticket: Ticket, listener: Listener, ip: string) {
    super('link');
    this.#ticket = ticket;
    this.#owner = formatListener(listener);
    this.granted = this.#ready.promise;
    const [request, expected] = [encodeOpen(ticket.secret), startOfGrant(ticket.seal)];
    this.#handle = this.own(
      addon.ucxConnect(settings, ip, listener.port, request, expected, (event) => {
        this.#handleEvent(event);
      }),
    );
  }

  /** Whether the owner has granted the key, so that what remains is for UCX to connect. */
  get wasAnswered(): boolean {
    return this.#grant !== undefined;
  }

  get ownerIsGone(): boolean {
    return this.#loss !== undefined;
  }

  get loss(): MemlaneError | undefined {
    return this.#loss;
  }

  /** There is nothing to poll: a blocking wait fails by itself when the owner is gone. */
  check(): void {}

  /**
   * Each segment is a local address for `accessor`, an offset in the owner's memory, and a length.
   */
  async transfer(verb: 'put' | 'get', accessor: MemoryAccessor, segments: Segments): Promise<void> {
    await this.#run(() => addon.ucxTransfer(this.#handle, verb, accessor, segments.view()));
  }

  useCounter(verb: 'read' | 'add', offset: number, amount = 0n): Promise<bigint> {
    return this.#run(() => addon.ucxUseCounter(this.#handle, verb, offset, amount));
  }

  watchCounter(offset: number, atLeast: bigint, listener: CounterListener): Cancel {
    const id = this.#start(
      () => addon.ucxUseCounter(this.#handle, 'watch', offset, atLeast),
      listener,
    );
    return () => {
      if (this.#take(id)) addon.ucxCancel(this.#handle, id);
    };
  }

  /**
   * The calls of one wait share a watch, which is cancelled by the next wait or when JavaScript
   * yields.
   */
  waitCounterSync(offset: number, atLeast: bigint, timeout: number, waited: number): bigint {
    if (this.#loss) throw this.#loss;
    if (waited === 0) addon.ucxCancel(this.#handle, 0);
    if (!this.#hasBlocked) queueMicrotask(() => this.#unblock());
    this.#hasBlocked = true;
    try {
      return addon.ucxWait(this.#handle, offset, atLeast, timeout);
    } catch (error) {
      const cause = (error as MemlaneError).cause as NativeError;
      if (cause.source === 'argument') throw error;
      throw cause.code === 'FAILED' ? operationError(cause) : linkLostError(cause, this.#owner);
    }
  }

  #unblock(): void {
    this.#hasBlocked = false;
    if (!this.isReleased) addon.ucxCancel(this.#handle, 0);
  }

  #run(submit: () => number): Promise<bigint> {
    return new Promise((reached, failed) => this.#start(submit, { reached, failed }));
  }

  #start(submit: () => number, listener: CounterListener): number {
    if (this.#loss) throw this.#loss;
    const id = submit();
    if (this.#operations.set(id, listener).size === 1) addon.keepAlive(this.#handle, true);
    return id;
  }

  #take(id: number): CounterListener | undefined {
    const listener = this.#operations.get(id);
    if (this.#operations.delete(id) && this.#operations.size === 0) {
      addon.keepAlive(this.#handle, false);
    }
    return listener;
  }

  #handleEvent(event: LinkEvent): void {
    if (event.event === 'done') {
      const listener = this.#take(event.id);
      if (event.error) listener?.failed(operationError(event.error));
      else listener?.reached(event.value);
    } else if (event.event === 'answer') {
      try {
        this.#grant = decodeAnswer({ bytes: event.bytes, descriptors: [] }, this.#ticket);
      } catch (error) {
        this.#ready.reject(error);
      }
    } else if (event.event === 'ready') {
      if (this.#grant) this.#ready.resolve(this.#grant);
    } else {
      this.#ready.reject(openError(event.error, this.#owner));
      this.#loss = linkLostError(event.error, this.#owner);
      for (const id of this.#operations.keys()) this.#take(id)?.failed(this.#loss);
      this.onOwnerGone?.();
    }
  }
}
