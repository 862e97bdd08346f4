import type { LinkEvent, NativeError, UcxLink, UcxSettings } from '@memlane/native';
import { addon } from '../base/addon.js';
import { Deferred } from '../base/promises.js';
import { Resource } from '../base/resource.js';
import type { Listener, Ticket } from '../domain/network.js';
import { decodeAnswer, encodeOpen, startOfGrant, type Grant } from '../keys/messages.js';
import { formatListener } from '../keys/ticket.js';
import { openError } from './failures.js';

type DoneEvent = Extract<LinkEvent, { event: 'done' }>;

/** What a link tells one of its keys. */
export interface KeyListener {
  done(event: DoneEvent): void;
  /** The owner has released the key's memory. Operations that are in flight still complete. */
  releasedByOwner(): void;
  /** No operation completes after this. */
  ended(cause: NativeError): void;
}

/** The connection between this context and one on another machine. Its keys hold it. */
export class Link extends Resource {
  /** The grant of the key that the link was made for. It resolves once UCX has connected. */
  readonly firstGrant: Promise<Grant>;
  /** The owner's host and port. */
  readonly owner: string;
  readonly handle: UcxLink;

  readonly #ticket: Ticket;
  readonly #ready = new Deferred<Grant>();
  readonly #keys = new Map<number, KeyListener>();
  readonly #operations = new Map<number, KeyListener>();
  #nextKey = 0;
  #grant: Grant | undefined;
  #version = 0;
  #endedBy: NativeError | undefined;

  /** @param ip The resolved address of the listener's host. */
  constructor(settings: UcxSettings, ticket: Ticket, listener: Listener, ip: string) {
    super('link');
    this.#ticket = ticket;
    this.owner = formatListener(listener);
    this.firstGrant = this.#ready.promise;
    const [request, expected] = [encodeOpen(ticket.secret), startOfGrant(ticket.seal)];
    this.handle = this.own(
      addon.ucxConnect(settings, ip, listener.port, request, expected, (event) => {
        this.#handleEvent(event);
      }),
    );
  }

  /** Set once the owner has granted the first key, so that what remains is for UCX to connect. */
  get answer(): Grant | undefined {
    return this.#grant;
  }

  /** An owner of version 1 needs a link for each key. */
  get takesMoreKeys(): boolean {
    return this.#version > 1 && this.isAlive && !this.#endedBy;
  }

  /** Whether it failed for a reason that any other key of this owner would meet too. */
  get isUnreachable(): boolean {
    return this.#endedBy !== undefined && this.#endedBy.code !== 'CLOSED';
  }

  /** Returns the key's number. The first is that of the key that the link was made for. */
  addKey(listener: KeyListener): number {
    this.#keys.set(this.#nextKey, listener);
    return this.#nextKey++;
  }

  closeKey(key: number): void {
    this.#keys.delete(key);
    addon.ucxCloseKey(this.handle, key);
  }

  /** Sends the operation's result to `listener`, and keeps the process running until then. */
  track(id: number, listener: KeyListener): void {
    if (this.#operations.set(id, listener).size === 1) addon.keepAlive(this.handle, true);
  }

  untrack(id: number): void {
    if (this.#operations.delete(id) && this.#operations.size === 0)
      addon.keepAlive(this.handle, false);
  }

  #handleEvent(event: LinkEvent): void {
    if (event.event === 'done') {
      this.#operations.get(event.id)?.done(event);
    } else if (event.event === 'released') {
      this.#keys.get(event.key)?.releasedByOwner();
    } else if (event.event === 'answer') {
      try {
        this.#grant = decodeAnswer({ bytes: event.bytes, descriptors: [] }, this.#ticket);
      } catch (error) {
        this.#ready.reject(error);
      }
    } else if (event.event === 'ready') {
      this.#version = event.version;
      if (this.#grant) this.#ready.resolve(this.#grant);
    } else {
      this.#endedBy = event.error;
      this.#ready.reject(openError(event.error, this.owner, this.#grant));
      for (const key of [...this.#keys.values()]) key.ended(event.error);
    }
  }
}
