// The capability of a domain that reaches other machines.
import type { Exposure } from '@memlane/native';
import type { MemoryType } from '@memlane/topology';
import type { Access, Mapping } from './mapping.js';

/** Where an owner accepts connections from other machines. */
export interface Listener {
  readonly host: string;
  readonly port: number;
}

/** Where an owner is, and how the two ends authenticate. `docs/wire-format.md` has the layout. */
export interface Ticket {
  /** A hash of the owner's boot id, and the inode of its network namespace. 0 if unknown. */
  readonly machine: number;
  readonly network: number;
  /** A random id, which is part of the name of the owner's socket. */
  readonly service: Uint8Array;
  /** The folder of that socket; `null` if it is abstract. */
  readonly socketDir: string | null;
  /** The importer sends this, to prove its right to the memory. */
  readonly secret: Uint8Array;
  /** Only the owner sends this, so no other process can pose as the owner. */
  readonly seal: Uint8Array;
  /** Present if the owner's context listens. */
  readonly listener?: Listener | undefined;
}

/** An importer's connection to its memory's owner. */
export interface OwnerConnection {
  readonly ownerIsGone: boolean;
  /** Called once, when the owner releases the memory or dies. */
  onOwnerGone: (() => void) | undefined;
  /** Set if the memory was lost with its owner: the error that operations on it now fail with. */
  readonly loss?: Error | undefined;
  /** Polls the connection, for callers that are blocking the event loop. */
  check(): void;
}

export interface Opened {
  readonly mapping: Mapping;
  /** The connection to the owner, which lasts as long as the mapping. */
  readonly tenancy: OwnerConnection;
  /** The owner's description of the tensor that the key was made from. It has not been checked. */
  readonly tensor?: unknown;
  /** Opens the next allocation of the tensor set whose manifest `mapping` is. @internal */
  readonly openMember?: (listed: ListedMember) => Promise<Mapping>;
}

/** What a tensor set's manifest says of one of its allocations. @internal */
export type ListedMember = Pick<Mapping, 'type' | 'byteLength' | 'access'>;

export interface Network {
  /** The types of memory that it serves. */
  readonly types?: readonly MemoryType[];
  /**
   * Prepares memory for importers on other machines. Returns `undefined` if it cannot be served.
   * `tensor` is for their `Opened`.
   */
  expose(
    mapping: Mapping,
    access: Access,
    seal: Uint8Array,
    tensor?: unknown,
  ): Exposure | undefined;
  open(ticket: Ticket, signal?: AbortSignal): Promise<Opened>;
}
