// A file of a checkpoint. Every failure to read it names it.
import { constants, type Stats } from 'node:fs';
import { open, type FileHandle } from 'node:fs/promises';
// Bun and Deno lack getSystemErrorMap. A named import would fail before the loader can refuse them.
import util from 'node:util';
import { MemlaneError, type ErrorCode } from '@memlane/topology';
import { readSegments, type Segments } from '@memlane/transport/internal';

const codeByErrno = new Map<string | undefined, ErrorCode>([
  ['EACCES', 'ACCESS_DENIED'],
  ['EPERM', 'ACCESS_DENIED'],
  ['EMFILE', 'LIMIT'],
  ['ENFILE', 'LIMIT'],
  ['ENOMEM', 'NO_MEMORY'],
  ['EIO', 'DRIVER'],
]);

export const fileError = (
  path: string,
  problem: string,
  code: ErrorCode = 'INVALID_PARAM',
): MemlaneError => new MemlaneError(code, `${JSON.stringify(path)} ${problem}`);

/** Runs a file operation, and converts its failure. */
export async function reading<T>(path: string, operation: () => Promise<T>): Promise<T> {
  try {
    return await operation();
  } catch (error) {
    const cause = (error instanceof MemlaneError ? error.cause : error) as NodeJS.ErrnoException;
    const known = [...util.getSystemErrorMap().values()].find(([name]) => name === cause.code);
    const message = `${JSON.stringify(path)} cannot be read: ${known?.[1] ?? cause.message}`;
    throw new MemlaneError(codeByErrno.get(cause.code) ?? 'INVALID_PARAM', message, { cause });
  }
}

const versionOf = ({ dev, ino, size, mtimeMs }: Stats): string => [dev, ino, size, mtimeMs].join();

export class SourceFile {
  readonly path: string;
  readonly size: number;
  /** Changes when the file is replaced or written to. */
  readonly version: string;
  readonly #handle: FileHandle;

  /** Keeps the file open until `use` has settled. */
  static async using<T>(path: string, use: (file: SourceFile) => Promise<T>): Promise<T> {
    // Without O_NONBLOCK, opening a named pipe waits for a writer.
    const handle = await reading(path, () => open(path, constants.O_RDONLY | constants.O_NONBLOCK));
    try {
      const stats = await reading(path, () => handle.stat());
      if (!stats.isFile()) throw fileError(path, 'is not a regular file; save it to one first');
      return await use(new SourceFile(path, handle, stats));
    } finally {
      await handle.close();
    }
  }

  private constructor(path: string, handle: FileHandle, stats: Stats) {
    this.path = path;
    this.size = stats.size;
    this.version = versionOf(stats);
    this.#handle = handle;
  }

  error(problem: string, code?: ErrorCode): MemlaneError {
    return fileError(this.path, problem, code);
  }

  async read(position: number, byteLength: number): Promise<Buffer> {
    const bytes = Buffer.alloc(byteLength);
    for (let done = 0; done < byteLength;) {
      const { bytesRead } = await reading(this.path, () =>
        this.#handle.read(bytes, done, byteLength - done, position + done),
      );
      if (bytesRead === 0) throw this.#changed();
      done += bytesRead;
    }
    return bytes;
  }

  /** Each segment goes from a position in the file to a host address. */
  async readSegments(segments: Segments): Promise<void> {
    if (!(await reading(this.path, () => readSegments(this.#handle.fd, segments))))
      throw this.#changed();
  }

  /** Throws unless it is still as it was when `version` was read. */
  async checkVersion(version: string): Promise<void> {
    if (versionOf(await reading(this.path, () => this.#handle.stat())) !== version)
      throw this.#changed();
  }

  #changed(): MemlaneError {
    return this.error('changed while it was being read; load it once it has been written');
  }
}
