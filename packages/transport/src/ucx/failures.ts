// Converts a link's native errors to `MemlaneError`s.
import type { NativeError } from '@memlane/native';
import { MemlaneError } from '@memlane/topology';
import { toMemlaneError } from '../base/addon.js';
import { ownerGoneError, type Grant } from '../keys/messages.js';
import { userVariables } from './library.js';

const isLocalExhaustion = ({ code }: NativeError): boolean =>
  /^(EMFILE|ENFILE|ENOMEM|ENOBUFS|EAGAIN)$/.test(code);

/** What to do when UCX does not connect. A user's own settings, at either end, are the first suspects. */
function connectionCure(grant: Grant | undefined): string {
  const theirs = grant?.key.details.ucxVariables;
  const suspects = [
    userVariables() && `${userVariables()} here`,
    typeof theirs === 'string' && `${theirs} at the owner`,
  ].filter(Boolean);
  return suspects.length > 0
    ? `check or unset ${suspects.join(', and ')}`
    : "open UCX's ports in both directions";
}

/**
 * @param owner The owner's host and port.
 * @param grant Its answer, if it has given one.
 */
export function openError(cause: NativeError, owner: string, grant: Grant | undefined): unknown {
  const { source, code, message } = cause;
  if (isLocalExhaustion(cause)) return toMemlaneError(cause);
  if (code === 'CLOSED') return ownerGoneError();
  if (code === 'ECONNREFUSED') {
    const text = `Nothing listens at ${owner}: this key's owner has exited, or a firewall refuses; ask for a new key`;
    return new MemlaneError('STALE_KEY', text, { cause });
  }
  const reason = `${source === 'peer' ? 'there: ' : ''}${message}`;
  if (message.startsWith("UCX's ports cannot be guarded")) {
    const text = `The link to ${owner} was refused, since a stranger could have written to the process (${reason}); use a version of UCX that memlane supports`;
    return new MemlaneError('UNSUPPORTED', text, { cause });
  }
  const problem =
    source === 'system'
      ? `cannot be reached (${message}); check the route, and the owner's listen.advertise`
      : `answered, but UCX did not connect (${reason}); ${connectionCure(grant)}, and see why with UCX_LOG_LEVEL=info`;
  return new MemlaneError('UNREACHABLE', `This key's owner at ${owner} ${problem}`, { cause });
}

export function timedOutError(
  owner: string,
  timeout: number,
  grant: Grant | undefined,
): MemlaneError {
  const problem = grant
    ? `answered, but UCX did not connect in ${timeout} ms; ${connectionCure(grant)}`
    : `did not answer in ${timeout} ms; check the route and the firewall`;
  return new MemlaneError(
    'TIMED_OUT',
    `The key's owner at ${owner} ${problem}, or raise openTimeout`,
  );
}

function peerGoneError(owner: string, what: string, cause?: NativeError): MemlaneError {
  const message = `This memory's owner at ${owner} ${what}, so the memory is no longer accessible; open a new key`;
  return new MemlaneError('PEER_GONE', message, cause && { cause });
}

export const releasedError = (owner: string, cause?: NativeError): MemlaneError =>
  peerGoneError(owner, 'has released it', cause);

export function linkLostError(cause: NativeError, owner: string): MemlaneError {
  if (cause.code === 'RELEASED') return releasedError(owner, cause);
  const what = /^(SILENT|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH)$/.test(cause.code)
    ? 'has not answered within peerTimeout'
    : `has died or is cut off (${cause.message})`;
  return peerGoneError(owner, what, cause);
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
