import { native, type Addon, type NativeError } from '@memlane/native';
import { MemlaneError } from '@memlane/topology';
import { lookUpError } from './error-map.js';
import { logReleaseFailures } from './release-failures.js';

logReleaseFailures();

/** Converts an error from the addon or from a Node system call. Other errors pass unchanged. */
export function toMemlaneError(error: unknown): unknown {
  // Not `instanceof`: in a test runner's sandbox, the addon's errors belong to another realm.
  if (typeof error !== 'object' || error === null) return error;
  const { message } = error as Error;
  const isHeapFull = message === 'Array buffer allocation failed';
  if (!isHeapFull && !('source' in error) && !('syscall' in error)) return error;
  const mapped = lookUpError(isHeapFull ? 'ENOMEM' : (error as NativeError).code);
  const [call, ...log] = message.trimEnd().split('\n');
  const text = [`${mapped.cause} (${call}); ${mapped.cure}`, ...log].join('\n');
  return new MemlaneError(mapped.code, text, { cause: error });
}

/** The driver's or the system's own name for what caused an error, such as `ENOENT`. */
export function nativeCode(error: unknown): string | undefined {
  return error instanceof MemlaneError ? (error.cause as NativeError | undefined)?.code : undefined;
}

function rethrow(error: unknown): never {
  throw toMemlaneError(error);
}

/** Runs a file operation or a large allocation, and converts its failure to a `MemlaneError`. */
export function withErrorMapping<T>(action: () => T): T {
  try {
    return action();
  } catch (error) {
    return rethrow(error);
  }
}

/**
 * Without a retry, a transient driver error would end the wait for work that is still running. A
 * real GPU fault is sticky, and fails both times.
 */
export function retryOnce<T>(call: () => T): T {
  try {
    return call();
  } catch {
    return call();
  }
}

function wrapCall(name: string, call: (...args: unknown[]) => unknown): typeof call {
  if (name.endsWith('Async')) {
    return async (...args) => {
      try {
        return await call(...args);
      } catch (error) {
        return rethrow(error);
      }
    };
  }
  return (...args) => {
    try {
      return call(...args);
    } catch (error) {
      return rethrow(error);
    }
  };
}

/** The addon, with every error converted to a `MemlaneError`. */
export const addon = Object.fromEntries(
  Object.entries(native).map(([name, call]) => [name, wrapCall(name, call as () => unknown)]),
) as unknown as Addon;
