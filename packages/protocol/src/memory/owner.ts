import { MemlaneError } from '@memlane/topology';
import type { OwnerConnection } from '@memlane/transport';

export function peerGone(): MemlaneError {
  const message =
    "This memory's owner has released it or died; its bytes stay usable, but the owner will no longer add to its counters";
  return new MemlaneError('PEER_GONE', message);
}

const owners = new WeakMap<OwnerConnection, Owner>();

/** Tracks whether a memory's owner is gone. With no connection, the owner is this process. */
export class Owner {
  readonly #connection: OwnerConnection | undefined;
  #listeners: Set<() => void> | undefined;
  #controller: AbortController | undefined;

  /** The allocations of a tensor set have one connection, and so one `Owner`. */
  static of(connection: OwnerConnection | undefined): Owner {
    const owner = (connection && owners.get(connection)) ?? new Owner(connection);
    if (connection) owners.set(connection, owner);
    return owner;
  }

  private constructor(connection: OwnerConnection | undefined) {
    this.#connection = connection;
    if (!connection) return;
    connection.onOwnerGone = () => {
      for (const listener of this.#listeners ?? []) listener();
      this.#controller?.abort(connection.loss ?? peerGone());
    };
  }

  get isGone(): boolean {
    return this.#connection?.ownerIsGone ?? false;
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.isGone) this.#controller.abort(this.#connection?.loss ?? peerGone());
    }
    return this.#controller.signal;
  }

  /** Polls the connection, for callers that are blocking the event loop. */
  check(): void {
    this.#connection?.check();
  }

  /** Returns a function that removes the listener. */
  onGone(listener: () => void): () => void {
    const listeners = (this.#listeners ??= new Set()).add(listener);
    return () => listeners.delete(listener);
  }
}
