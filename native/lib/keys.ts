import type { Handle, Watch } from './core.js';
import type { Fd } from './host.js';

export type KeyServer = Handle<'key-server'>;
export type Connection = Handle<'connection'>;
/** Memory that is exposed to importers on other machines. */
export type Exposure = Handle<'exposure'>;
/** The part of a key that does not fit in its grant. Each batch is made on request. */
export type Batches = Handle<'batches'>;

/**
 * `address` is empty for an importer on this machine. `drained` comes last: the offer was withdrawn
 * and has no importer left. `connection` comes only with the `open` of an offer that has `handsOver`.
 */
export type KeyEvent =
  | {
      offer: number;
      event: 'open' | 'close';
      pid: number;
      uid: number;
      address: string;
      connection?: Connection;
    }
  | { offer: number; event: 'drained' };

export interface Message {
  /** Empty when the peer has closed the connection. */
  bytes: Uint8Array;
  descriptors: Fd[];
}

/** A socket's address is a path, or an abstract name if it starts with `\0`. */
export interface KeyFunctions {
  /**
   * Starts a thread that answers requests to open keys. It closes a connection that sends no
   * request within `requestTimeout` milliseconds. While its grants are less than `spinTime`
   * milliseconds apart, it polls for the next request instead of sleeping.
   */
  serveKeys(
    address: string,
    maxConnections: number,
    requestTimeout: number,
    callback: (event: KeyEvent) => void,
    spinTime?: number,
  ): KeyServer;
  /** Creates the server's socket file again, after it has been removed. */
  rebindKeys(server: KeyServer): void;
  /** Also accepts requests on another Unix socket. Returns an id with which to remove it. */
  addKeySocket(server: KeyServer, address: string): number;
  /** Closes that socket, and leaves its file, if it has one. */
  removeKeySocket(server: KeyServer, socket: number): void;
  /** Takes an exclusive `flock` on a folder, or fails with `EAGAIN`. */
  lockFolder(path: string): Handle<'folder-lock'>;
  /**
   * Also accepts requests on a TCP port. Returns the numeric address and the port that it bound.
   */
  listenForKeys(
    server: KeyServer,
    host: string,
    port: number,
    maxLinks: number,
  ): { host: string; port: number };
  stopListeningForKeys(server: KeyServer): void;
  /**
   * Registers a 16-byte secret, and returns the offer's id. A process on this machine that sends
   * the secret is granted `payload` and `fds`, unless `payload` is empty, and may then request
   * `batches`. One that sends it to the TCP port is granted `exposure`. If `isQuiet`, there are no
   * `open` and `close` events until the offer is withdrawn. With `handsOver`, each granted
   * connection comes in an `open` event, for the caller to read and to release.
   */
  offerKey(
    server: KeyServer,
    secret: Uint8Array,
    payload: Uint8Array,
    fds: readonly Fd[],
    anyUser: boolean,
    exposure?: Exposure,
    isQuiet?: boolean,
    batches?: Batches,
    handsOver?: boolean,
  ): number;
  createBatch(payload: Uint8Array, fds: readonly Fd[]): Batches;
  /** The batches of each part in turn. The parts may be released afterwards. */
  joinBatches(parts: readonly Batches[]): Batches;
  /** Refuses further requests for the offer. Existing importers are not affected. */
  withdrawKey(server: KeyServer, offer: number): void;
  /** Tells the offer's importers that the owner has gone, and closes the keys of remote ones. */
  announceOwnerGone(server: KeyServer, offer: number): void;
  countImporters(server: KeyServer, offer: number): number;
  countRemoteImporters(server: KeyServer, offer: number): number;
  /** One for each open. `address` is empty for an importer on this machine. */
  listImporters(server: KeyServer, offer: number): { pid: number; uid: number; address: string }[];

  connect(address: string): Connection;
  /** The effective user id of the process at the other end, by `SO_PEERCRED`. */
  peerUid(connection: Connection): number;
  send(connection: Connection, bytes: Uint8Array, fds?: readonly Fd[]): void;
  /** Never blocks. Returns `undefined` if no message is queued. */
  receive(connection: Connection): Message | undefined;
  watchReadable(connection: Connection, callback: () => void): Watch;
}
