// The publisher's side of names. Each is one more socket of the key service, whose thread answers
// with the key even while JavaScript is busy.
import { rmSync } from 'node:fs';
import type { Handle } from '@memlane/native';
import { MemlaneError } from '@memlane/topology';
import { addon, nativeCode, withErrorMapping } from '../base/addon.js';
import { Resource } from '../base/resource.js';
import type { KeyService } from '../keys/key-service.js';
import { SocketFile } from '../keys/socket-file.js';
import { addressOf } from './address.js';

/** A publisher holds the folder's lock for microseconds. This many tries, 1 ms apart, outlast it. */
const maxLockAttempts = 1000;

/** The names that one context has published. */
export class NameTable {
  readonly #keys: KeyService;
  readonly #socketDir: string | null;
  readonly #published = new Map<string, { socket: NameSocket; publication: Resource }>();

  constructor(keys: KeyService, socketDir: string | null) {
    this.#keys = keys;
    this.#socketDir = socketDir;
  }

  /** The key stays under the name until the result is released. Publishing again releases it. */
  publish(name: string, key: string): Resource {
    const known = this.#published.get(name);
    if (known && !known.socket.isInPlace) known.publication.release();
    const earlier = this.#published.get(name);
    const socket = earlier?.socket ?? new NameSocket(this.#keys, name, this.#socketDir);
    const publication = new Resource('publication');
    publication.hold(socket);
    socket.release(); // From now on, only publications hold it.
    earlier?.publication.release();

    publication.defer(publication.releaseOnError(() => socket.offer(key)));
    this.#published.set(name, { socket, publication });
    publication.defer(() => this.#published.delete(name));
    return publication;
  }
}

/** Whoever listens on a name's socket holds the name. */
class NameSocket extends Resource {
  readonly #keys: KeyService;
  readonly #name: string;
  readonly #address: string;
  readonly #secret: Uint8Array;
  readonly #file: SocketFile | undefined;
  #id = 0;

  constructor(keys: KeyService, name: string, folder: string | null) {
    super('name');
    this.#keys = keys;
    this.#name = name;
    ({ address: this.#address, secret: this.#secret } = addressOf(name, folder));
    const { server } = keys;
    this.hold(keys);
    this.defer(() => addon.removeKeySocket(server, this.#id));
    this.#file = this.releaseOnError(() => {
      if (folder !== null) return this.#listenInFolder(folder);
      this.#listen();
      return undefined;
    });
  }

  get isInPlace(): boolean {
    return this.#file?.isInPlace ?? true;
  }

  /** Answers readers with the key. Returns a function that stops that, and tells them. */
  offer(key: string): () => void {
    const { server } = this.#keys;
    const id = addon.offerKey(server, this.#secret, Buffer.from(key), [], false, undefined, true);
    return () => {
      addon.withdrawKey(server, id);
      addon.announceOwnerGone(server, id);
    };
  }

  #listen(): void {
    const { server } = this.#keys;
    try {
      const id = addon.addKeySocket(server, this.#address);
      addon.removeKeySocket(server, this.#id);
      this.#id = id;
    } catch (error) {
      if (nativeCode(error) !== 'EADDRINUSE') throw error;
      const message = `Another process or context has published ${JSON.stringify(this.#name)}; stop it, or choose another name`;
      throw new MemlaneError('NAME_TAKEN', message);
    }
  }

  #listenInFolder(folder: string): SocketFile {
    const claim = (): void => {
      // Without the lock, two publishers could each find the file stale, and both replace it.
      const lock = lockFolder(folder);
      try {
        if (isStale(this.#address)) withErrorMapping(() => rmSync(this.#address, { force: true }));
        this.#listen();
      } finally {
        void addon.release(lock);
      }
    };
    claim();
    const file = new SocketFile(folder, this.#address, claim);
    this.defer(() => file.remove());
    return file;
  }
}

/** A killed publisher leaves a file on which nothing listens. */
function isStale(path: string): boolean {
  try {
    void addon.release(addon.connect(path));
    return false;
  } catch (error) {
    return nativeCode(error) === 'ECONNREFUSED';
  }
}

function lockFolder(folder: string): Handle {
  for (let attempt = 0; attempt < maxLockAttempts; attempt++) {
    try {
      return addon.lockFolder(folder);
    } catch (error) {
      if (nativeCode(error) !== 'EAGAIN') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
  const message = `Another process keeps ${folder} locked; resume it if it is stopped, or choose another socketDir`;
  throw new MemlaneError('TIMED_OUT', message);
}
