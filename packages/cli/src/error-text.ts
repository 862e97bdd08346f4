// Bun and Deno lack getSystemErrorMap. A named import would fail before the loader can refuse them.
import util, { types } from 'node:util';

/** An error's message, with its line breaks removed. */
export function oneLineMessage(error: unknown): string {
  const isError = error instanceof Error || types.isNativeError(error);
  return (isError ? error.message : String(error)).trim().replace(/\s*\n\s*/g, ' ');
}

/** The text for an error's errno, like `strerror`: `no such file or directory`. */
export function errnoText(error: unknown): string {
  const { errno = 0 } = error as NodeJS.ErrnoException;
  return util.getSystemErrorMap().get(errno)?.[1] ?? oneLineMessage(error);
}
