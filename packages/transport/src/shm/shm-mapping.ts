import { markAsUntransferable } from 'node:worker_threads';
import type { Fd, HostMapping } from '@memlane/native';
import { addon } from '../base/addon.js';
import { Mapping, type Access } from '../domain/mapping.js';
import type { MemoryDomain } from '../domain/memory-domain.js';

const copyOnWriteBuffers = new WeakSet<ArrayBufferLike>();

/**
 * Whether a view is of the copy-on-write pages of read-only memory. A driver must never pin those:
 * the kernel would copy them, and the view would stop showing the owner's writes.
 */
export const isCopyOnWrite = (view: ArrayBufferView): boolean =>
  copyOnWriteBuffers.has(view.buffer);

const readOnlyBuffers = new WeakSet<ArrayBufferLike>();

/** Whether a view is of read-only memory, be it copy-on-write or write-protected. */
export const isReadOnlyView = (view: ArrayBufferView): boolean => readOnlyBuffers.has(view.buffer);

/** A mapping of a sealed `memfd`. */
export class ShmMapping extends Mapping {
  /** Only the owner keeps the fd. An importer needs none once it has mapped the memory. */
  readonly fd: Fd | undefined;
  readonly #shared: HostMapping;
  /** The pages that JavaScript sees by default. */
  readonly #visible: HostMapping;
  /** Where in the file the memory starts. */
  readonly #offset: number;

  /** If `origin` is `'allocated'`, it takes ownership of the fd. */
  constructor(
    domain: MemoryDomain,
    fd: Fd,
    attributes: { byteLength: number; access: Access; origin: 'allocated' | 'opened' },
    offset = 0,
  ) {
    // An empty tensor has no bytes, and mmap refuses a length of 0.
    const end = Math.max(offset + attributes.byteLength, 1);
    const pages = addon.mapHost(fd, end, attributes.access);
    const address = pages.address + BigInt(offset);
    super(domain, { ...attributes, type: 'host', device: null, address });
    this.#offset = offset;
    this.#shared = this.own(pages);
    // A store to read-only pages would crash the process, so JavaScript gets copy-on-write pages.
    this.#visible =
      attributes.access === 'read'
        ? this.releaseOnError(() => this.own(addon.mapHost(fd, end, 'copy-on-write')))
        : pages;
    this.fd = attributes.origin === 'allocated' ? this.own(fd) : undefined;
  }

  /** It is detached by `release()`. */
  override createArrayBuffer({ strict = false } = {}): ArrayBuffer {
    this.checkNotReleased();
    const pages = strict ? this.#shared : this.#visible;
    const buffer = addon.mappingBuffer(pages, this.#offset, this.byteLength, strict);
    if (pages !== this.#shared) copyOnWriteBuffers.add(buffer);
    if (this.access === 'read') readOnlyBuffers.add(buffer);
    markAsUntransferable(buffer);
    // A strong reference would keep the buffer, and its `Memory`, from ever being collected.
    const reference = new WeakRef(buffer);
    this.onRelease(detacherOf(reference));
    return buffer;
  }
}

function detacherOf(reference: WeakRef<ArrayBuffer>): () => void {
  return () => {
    const buffer = reference.deref();
    if (buffer) addon.detach(buffer);
  };
}
