// Converts a link's native errors to `MemlaneError`s.
import type { NativeError } from '@memlane/native';
import { MemlaneError } from '@memlane/topology';
import { toMemlaneError } from '../base/addon.js';
import { ownerGoneError } from '../keys/messages.js';

const isLocalExhaustion = ({ code }: NativeError): boolean =>
  /^(EMFILE|ENFILE|ENOMEM|ENOBUFS|EAGAIN)$/.test(code);

/** @param owner The owner's host and port. */
export function openError(cause: NativeError, owner: string): unknown {
  const { source, code, message } = cause;
  if (isLocalExhaustion(cause)) return toMemlaneError(cause);
  if (code === 'CLOSED') return ownerGoneError();
  if (code === 'ECONNREFUSED') {
    const text = `Nothing listens at ${owner}: this key's owner has exited, or a firewall refuses; ask for a new key`;
    return new MemlaneError('STALE_KEY', text, { cause });
  }
  const problem =
    source === 'system'
      ? `cannot be reached (${message}); check the route, and the owner's listen.advertise`
      : `answered, but UCX did not connect (${source === 'peer' ? 'there: ' : ''}${message}); ` +
        'open its ports in both directions, and see why with UCX_LOG_LEVEL=info';
  return new MemlaneError('UNREACHABLE', `This key's owner at ${owner} ${problem}`, { cause });
}

export function linkLostError(cause: NativeError, owner: string): MemlaneError {
  const what =
    cause.code === 'RELEASED'
      ? 'has released it'
      : /^(SILENT|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH)$/.test(cause.code)
        ? 'has not answered within peerTimeout'
        : `has died or is cut off (${cause.message})`;
  const message = `This memory's owner at ${owner} ${what}, so the memory is no longer accessible; open a new key`;
  return new MemlaneError('PEER_GONE', message, { cause });
}

/** The error of one failed operation, after which the link is still usable. */
export function operationError(cause: NativeError): unknown {
  if (cause.source !== 'peer') return toMemlaneError(cause);
  const [code, message] = (
    {
      OUT_OF_RANGE: ['OUT_OF_RANGE', 'The owner refused a range that is outside its memory'],
      READ_ONLY: ['ACCESS_DENIED', 'The owner refused a write; open a "read-write" key'],
      FAILED: ['DRIVER', `The owner's driver failed (${cause.message}); it may need a restart`],
    } as const
  )[cause.code] ?? ['INVALID_PARAM', 'The owner refused a malformed request'];
  return new MemlaneError(code, message, { cause });
}
