// The key service's messages. `docs/wire-format.md` has the layout; the addon's side is `wire.h`.
import type { Message } from '@memlane/native';
import { MemlaneError, type ErrorCode } from '@memlane/topology';
import type { PackedKey } from '../domain/contract.js';
import type { Ticket } from '../domain/network.js';
import { ticketSizes } from './ticket.js';

const magic = 'MLKS';
const version = 1;
/** The version of a grant whose tensor a reader of version 1 would misread. */
const tensorVersion = 2;
const headerBytes = 8;
export const kinds = {
  open: 1,
  grant: 2,
  ownerGone: 3,
  unknownSecret: 4,
  nextBatch: 14,
  batch: 15,
  exportFailed: 16,
  join: 17,
  accept: 18,
  reject: 19,
  wake: 20,
};

const refusals: Readonly<Record<number, readonly [ErrorCode, string] | undefined>> = {
  4: ['STALE_KEY', 'The owner has revoked this key or released its memory; ask it for a new key'],
  5: [
    'ACCESS_DENIED',
    "This key's owner runs as another user; run as that user, or have it share with anyUser",
  ],
  6: [
    'LIMIT',
    "The key's owner has no room for another importer; release some, or raise its `ulimit -n` (across a network, also -u and -v)",
  ],
  9: [
    'UNREACHABLE',
    "This key's owner does not serve it over this transport; give both contexts the same transports, and share only host and CUDA memory across a network",
  ],
};

/** The owner's reply to a valid secret. */
export interface Grant {
  /** The name of the domain that packed the key. */
  readonly domain: string;
  readonly key: PackedKey;
  /** Where in the memory an IPC handle points. */
  readonly offset: number;
  /** The description of the tensor that the key was made from, if any. It is checked on use. */
  readonly tensor?: unknown;
}

export const withHeader = (kind: number, payload: Uint8Array = new Uint8Array()): Uint8Array =>
  Buffer.concat([Buffer.from(magic), Uint8Array.of(version, 0, kind, 0), payload]);

/** The kind of a message of version 1, and its payload as text. Any other message has kind 0. */
export function decodeText(bytes: Uint8Array): { kind: number; text: string } {
  const buffer = Buffer.from(bytes);
  const isKnown =
    buffer.length >= headerBytes &&
    buffer.toString('latin1', 0, 4) === magic &&
    buffer.readUInt16LE(4) === version;
  return { kind: isKnown ? buffer.readUInt16LE(6) : 0, text: buffer.toString('utf8', headerBytes) };
}

export const encodeOpen = (secret: Uint8Array): Uint8Array => withHeader(kinds.open, secret);

export const encodeNextBatch = (): Uint8Array => withHeader(kinds.nextBatch);

/** The bytes that a grant from the real owner starts with. */
export const startOfGrant = (seal: Uint8Array): Uint8Array => withHeader(kinds.grant, seal);

/** The payload of a grant, which follows its header. */
export const encodeGrant = (seal: Uint8Array, grant: Grant): Uint8Array =>
  Buffer.concat([seal, encodeGrantJson(grant)]);

export function encodeGrantJson({ domain, key, offset, tensor }: Grant): Uint8Array {
  const { type, byteLength, access, needsOwner, details } = key;
  const json = JSON.stringify({
    domain,
    type,
    byteLength,
    access,
    needsOwner,
    offset,
    details,
    tensor,
  });
  return Buffer.from(json);
}

/** A reader of version 1 would take any tensor's bytes for a contiguous one that is not empty. */
export function grantVersion(tensor: unknown): number {
  if (tensor === undefined || tensor === null) return version;
  const { shape, strides } = tensor as Record<string, unknown>;
  if (!Array.isArray(shape) || !Array.isArray(strides)) return tensorVersion;
  let elements = 1;
  for (let axis = shape.length - 1; axis >= 0; elements *= Number(shape[axis--]))
    if (shape[axis] !== 1 && strides[axis] !== elements) return tensorVersion;
  return elements > 0 ? version : tensorVersion;
}

export function ownerGoneError(): MemlaneError {
  return new MemlaneError(
    'STALE_KEY',
    "This key's owner has released its memory or exited; ask for a new key",
  );
}

export function malformedGrant(problem: string): MemlaneError {
  const message = `The key's owner sent an answer that ${problem}; use the same version of memlane in both processes`;
  return new MemlaneError('UNSUPPORTED', message);
}

/** Returns the bytes of an answer of the expected kind, and throws the error for any other. */
export function checkAnswer(message: Message, expected: number): Buffer {
  const bytes = Buffer.from(message.bytes.buffer, message.bytes.byteOffset, message.bytes.length);
  if (bytes.length < headerBytes || bytes.toString('latin1', 0, 4) !== magic)
    throw ownerGoneError();
  const [theirs, kind] = [bytes.readUInt16LE(4), bytes.readUInt16LE(6)];
  if (theirs !== version && (theirs !== tensorVersion || kind !== kinds.grant))
    throw malformedGrant(`has version ${theirs}`);

  const refusal = refusals[kind];
  if (refusal) throw new MemlaneError(...refusal);
  if (kind === expected) return bytes;
  if (kind === kinds.ownerGone) throw ownerGoneError();
  if (kind !== kinds.exportFailed) throw malformedGrant(`is of kind ${kind}`);
  const cause = bytes.toString('utf8', headerBytes);
  throw new MemlaneError('DRIVER', `The key's owner could not export its memory: ${cause}`);
}

/** Returns a batch's payload and fds. */
export const decodeBatch = (message: Message): Message => ({
  bytes: checkAnswer(message, kinds.batch).subarray(headerBytes),
  descriptors: message.descriptors,
});

/** Decodes a grant. A refusal or a malformed answer is thrown as the corresponding error. */
export function decodeAnswer(message: Message, { seal }: Ticket): Grant {
  const bytes = checkAnswer(message, kinds.grant);
  const jsonStart = headerBytes + ticketSizes.seal;
  // A wrong seal means that another process has taken the name of the dead owner's socket.
  if (!bytes.subarray(headerBytes, jsonStart).equals(seal)) throw ownerGoneError();
  const json = { bytes: bytes.subarray(jsonStart), descriptors: message.descriptors };
  return decodeGrantJson(json, bytes.readUInt16LE(4) === tensorVersion);
}

export function decodeGrantJson({ bytes, descriptors }: Message, isTensorVersion = false): Grant {
  const { domain, type, byteLength, access, needsOwner, offset, details, tensor } = parseObject(
    Buffer.from(bytes).toString(),
  );
  if (
    typeof domain !== 'string' ||
    typeof type !== 'string' ||
    typeof needsOwner !== 'boolean' ||
    (access !== 'read' && access !== 'read-write') ||
    !isSize(byteLength) ||
    !isSize(offset) ||
    offset >= (isTensorVersion ? 1 : byteLength) ||
    (isTensorVersion && (tensor ?? null) === null) ||
    !isObject(details)
  ) {
    throw malformedGrant('does not describe memory');
  }
  const key: PackedKey = { type, byteLength, access, needsOwner, details, descriptors };
  return { domain, offset, key, tensor };
}

export const isSize = (value: unknown): value is number =>
  Number.isSafeInteger(value) && (value as number) >= 0;

const isObject = (value: unknown): value is PackedKey['details'] =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

function parseObject(json: string): Record<string, unknown> {
  try {
    const value: unknown = JSON.parse(json);
    return isObject(value) ? value : {};
  } catch {
    return {};
  }
}
