// The connection of a channel's key, after the grant. `docs/wire-format.md` has the messages.
import type { Connection, Fd, Message, Watch } from '@memlane/native';
import { errorCodes, log, MemlaneError } from '@memlane/topology';
import { addon, nativeCode } from '../base/addon.js';
import { Resource } from '../base/resource.js';
import { decodeText, kinds, malformedGrant, withHeader } from './messages.js';

/** What the other end has sent or done. */
export interface ChannelSocketListener {
  /** A receiver asks to join. `replyKey` is empty if it has no pool for replies. */
  join?(replyKey: string): void;
  /** The owner has accepted this receiver, and these are their rings. */
  accept?(rings: ArrayBuffer): void;
  /** The owner has rejected this receiver, or the rings could not be mapped. */
  reject?(error: unknown): void;
  wake(): void;
  /** It will use the rings no more. It may still have the pools mapped. */
  hangUp(): void;
  /** It has closed the connection, or died. This follows `hangUp`. */
  close?(): void;
}

const wakeMessage = withHeader(kinds.wake);

/** One end of the connection. It owns the mapping of the rings, and never keeps the process running. */
export class ChannelSocket extends Resource {
  readonly #connection: Connection;
  #listener: ChannelSocketListener | undefined;
  #watch: Watch | undefined;
  #ringBytes = 0;
  #hasRings = false;

  /** The owner's end, which owns its fd. */
  static accepted(connection: Connection): ChannelSocket {
    const socket = new ChannelSocket(connection);
    socket.own(connection);
    return socket;
  }

  constructor(connection: Connection) {
    super('channel');
    this.#connection = connection;
    this.onRelease(() => this.#stopReading());
  }

  /** Starts to read the connection. `ringBytes` is the size of the memory that holds the rings. */
  listen(listener: ChannelSocketListener, ringBytes: number): void {
    this.#listener = listener;
    this.#ringBytes = ringBytes;
    this.#watch = addon.watchReadable(this.#connection, () => this.check());
  }

  join(replyKey: string): void {
    addon.send(this.#connection, withHeader(kinds.join, Buffer.from(replyKey)));
  }

  /** Creates the rings, and passes them to the receiver. */
  accept(): ArrayBuffer {
    const fd = addon.createSharedMemory(this.#ringBytes);
    try {
      const rings = this.#map(fd);
      addon.send(this.#connection, withHeader(kinds.accept), [fd]);
      return rings;
    } finally {
      void addon.release(fd);
    }
  }

  reject(error: unknown): void {
    const [code, message] =
      error instanceof MemlaneError ? [error.code, error.message] : ['DRIVER', String(error)];
    this.#signal(withHeader(kinds.reject, Buffer.from(`${code} ${message}`)));
  }

  wake(): void {
    this.#signal(wakeMessage);
  }

  hangUp(): void {
    this.#signal(withHeader(kinds.ownerGone));
  }

  /** The connection fills only if the other end has stopped reading, and then it is awake anyway. */
  #signal(message: Uint8Array): void {
    try {
      if (this.#watch) addon.send(this.#connection, message);
    } catch (error) {
      if (nativeCode(error) !== 'EAGAIN')
        log.warn(`signalling a channel's peer failed: ${String(error)}`);
    }
  }

  #map(fd: Fd): ArrayBuffer {
    const pages = this.own(addon.mapHost(fd, this.#ringBytes, 'read-write'));
    this.#hasRings = true;
    return addon.mappingBuffer(pages, 0, this.#ringBytes);
  }

  #stopReading(): void {
    if (this.#watch) void addon.release(this.#watch);
    this.#watch = this.#listener = undefined;
  }

  /** Reads one message. If there are more, the event loop calls this again. */
  check(): void {
    const listener = this.#listener;
    if (!listener) return;
    let message: Message | undefined;
    try {
      message = addon.receive(this.#connection);
      if (message) this.#handle(listener, message);
    } catch (error) {
      listener.reject?.(error);
      listener.hangUp();
    } finally {
      for (const fd of message?.descriptors ?? []) void addon.release(fd);
    }
  }

  #handle(listener: ChannelSocketListener, { bytes, descriptors: fds }: Message): void {
    const { kind, text } = decodeText(bytes);
    if (kind === kinds.wake) {
      listener.wake();
    } else if (kind === kinds.join && listener.join) {
      listener.join(text);
    } else if (kind === kinds.accept && listener.accept && !this.#hasRings) {
      if (fds.length !== 1) throw malformedGrant('has no file descriptor of rings');
      listener.accept(this.#map(fds[0]));
    } else if (kind === kinds.reject) {
      throw rejection(text);
    } else {
      const isClosed = bytes.length === 0;
      if (isClosed) this.#stopReading();
      listener.hangUp();
      if (isClosed) listener.close?.();
    }
  }
}

function rejection(text: string): MemlaneError {
  const code = errorCodes.find((each) => text.startsWith(`${each} `)) ?? 'UNSUPPORTED';
  const cause = text.slice(text.indexOf(' ') + 1);
  return new MemlaneError(code, `The channel's owner could not add this receiver: ${cause}`);
}
