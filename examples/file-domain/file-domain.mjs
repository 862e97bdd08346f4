import { randomUUID } from 'node:crypto';
import { closeSync, ftruncateSync, openSync, read, rmSync, write } from 'node:fs';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { MemlaneError } from 'memlane/topology';
import { declareOps, Mapping, MemoryDomain, notifyAfter } from 'memlane/transport';

/** @import { Extent, MappingAttributes, Side, TransferOptions } from 'memlane/transport' */

class FileMapping extends Mapping {
  /**
   * @param {FileDomain} domain
   * @param {string} path
   * @param {Pick<MappingAttributes, 'byteLength' | 'access' | 'origin'>} attributes
   */
  constructor(domain, path, attributes) {
    const isNew = attributes.origin === 'allocated';
    const file = openSync(path, isNew ? 'wx+' : attributes.access === 'read' ? 'r' : 'r+', 0o600);
    super(domain, { ...attributes, type: 'file', device: null, address: null });
    this.path = path;
    this.file = file;
    // Cleanups run when the last holder in this process has left.
    this.defer(() => closeSync(file));
    if (isNew) this.defer(() => rmSync(path));
  }
}

/** Memory of the type `'file'`, which lives in a folder. */
export class FileDomain extends MemoryDomain {
  name = 'file';
  capabilities = declareOps(this, {
    allocator: { types: ['file'], allocate: (byteLength) => this.#create(byteLength) },
    sharing: {
      types: ['file'],
      packKey(mapping, access) {
        const { type, byteLength, path } = /** @type {FileMapping} */ (mapping);
        // With needsOwner, the file stays until its importers have left.
        return { type, byteLength, access, needsOwner: true, details: { path }, descriptors: [] };
      },
      unpackKey: async ({ byteLength, access, details }) =>
        new FileMapping(this, String(details.path), { byteLength, access, origin: 'opened' }),
    },
  });
  #folder;

  /** @param {string} folder */
  constructor(folder) {
    super();
    this.#folder = folder;
  }

  /** @param {number} byteLength */
  #create(byteLength) {
    const path = resolve(this.#folder, randomUUID());
    const mapping = new FileMapping(this, path, {
      byteLength,
      access: 'read-write',
      origin: 'allocated',
    });
    mapping.releaseOnError(() => ftruncateSync(mapping.file, byteLength));
    return mapping;
  }

  /** @param {Mapping} mapping */
  reaches(mapping) {
    return mapping instanceof FileMapping;
  }

  /**
   * @param {Side} source
   * @param {Side} target
   * @param {TransferOptions} options
   */
  startCopy(source, target, options) {
    return notifyAfter(move(source, target), options);
  }
}

/**
 * @param {Side} source
 * @param {Side} target
 */
async function move(source, target) {
  const view = [source, target].find((side) => ArrayBuffer.isView(side));
  const bytes = view
    ? new Uint8Array(view.buffer, view.byteOffset, view.byteLength)
    : new Uint8Array(source.byteLength);
  if (!ArrayBuffer.isView(source)) await transfer('read', source, bytes);
  if (!ArrayBuffer.isView(target)) await transfer('write', target, bytes);
}

/**
 * @param {'read' | 'write'} direction
 * @param {Extent} extent
 * @param {Uint8Array} bytes
 */
async function transfer(direction, { mapping, offset }, bytes) {
  const { file, path } = /** @type {FileMapping} */ (mapping);
  for (let done = 0; done < bytes.length;) {
    const length = Math.min(bytes.length - done, 1 << 30);
    const moved =
      direction === 'read'
        ? (await promisify(read)(file, bytes, done, length, offset + done)).bytesRead
        : (await promisify(write)(file, bytes, done, length, offset + done)).bytesWritten;
    if (moved === 0) throw new MemlaneError('DRIVER', `${path} was cut short; allocate anew`);
    done += moved;
  }
}
