import { chmodSync, existsSync, mkdirSync, rmSync, statSync, watch, type FSWatcher } from 'node:fs';
import { log, MemlaneError } from '@memlane/topology';
import { withErrorMapping } from '../base/addon.js';
import { clearTimeout, setTimeout, type Timer } from '../base/timers.js';
import { maxSocketDirBytes } from './ticket.js';

/** Milliseconds before a removed file is restored, so that `rm -r` can remove its folder first. */
const restoreDelay = 250;

/** `process.exit()` runs no native cleanup, so an exit listener removes these socket files. */
const files = new Set<SocketFile>();

function removeAll(): void {
  for (const file of files) file.remove();
}

export function checkFolderLength(folder: string): void {
  const byteLength = Buffer.byteLength(folder);
  if (byteLength > maxSocketDirBytes) {
    const message = `socketDir has ${byteLength} bytes, and a Unix socket allows ${maxSocketDirBytes}; choose a shorter path`;
    throw new MemlaneError('LIMIT', message);
  }
}

export function prepareFolder(folder: string): void {
  checkFolderLength(folder);
  try {
    mkdirSync(folder, { recursive: true });
  } catch (cause) {
    const message = `socketDir ${folder} cannot be made; choose a folder that this user may write to`;
    throw new MemlaneError('INVALID_PARAM', message, { cause });
  }
}

/** While a socket is open, its file's inode is not reused, even after the file has been removed. */
const identityOf = (path: string): bigint | undefined =>
  statSync(path, { bigint: true, throwIfNoEntry: false })?.ino;

/** Keeps a key service's socket file in place, although a cleaner of old files may remove it. */
export class SocketFile {
  readonly #folder: string;
  readonly #path: string;
  readonly #rebind: () => void;
  #identity: bigint | undefined;
  #watcher: FSWatcher | undefined;
  #timer: Timer | undefined;

  /** The socket is already bound to `path`, and `rebind` binds it there again. */
  constructor(folder: string, path: string, rebind: () => void) {
    this.#folder = folder;
    this.#path = path;
    this.#rebind = rebind;
    this.#publish();
    if (files.add(this).size === 1) process.on('exit', removeAll);
  }

  /** Creates the file and its folder again if they are missing. */
  restore(): void {
    if (existsSync(this.#path)) return;
    prepareFolder(this.#folder);
    this.#rebind();
    this.#publish();
  }

  /** False if the file has been removed, and perhaps replaced by another publisher's. */
  get isInPlace(): boolean {
    return identityOf(this.#path) === this.#identity;
  }

  remove(): void {
    this.close();
    if (this.isInPlace) rmSync(this.#path, { force: true });
  }

  close(): void {
    this.#watcher?.close();
    clearTimeout(this.#timer);
    files.delete(this);
    if (files.size === 0) process.off('exit', removeAll);
  }

  #publish(): void {
    // Any user may connect. The folder's permissions and the service's own check control access.
    withErrorMapping(() => chmodSync(this.#path, 0o666));
    this.#identity = identityOf(this.#path);
    this.#watcher?.close();
    const report = (error: unknown): void =>
      log.info(`if ${this.#path} is removed, only share() will restore it: ${String(error)}`);
    try {
      this.#watcher = watch(this.#path, { persistent: false }, () => {
        clearTimeout(this.#timer);
        this.#timer = setTimeout(() => this.#restoreInFolder(), restoreDelay).unref();
      }).on('error', report);
    } catch (error) {
      report(error); // A user may have only so many inotify instances.
    }
  }

  /** A folder may have been removed on purpose, so only a new key brings it back. */
  #restoreInFolder(): void {
    try {
      if (existsSync(this.#folder)) this.restore();
    } catch (error) {
      log.warn(`${this.#path} was removed, and keys do not open without it: ${String(error)}`);
    }
  }
}
