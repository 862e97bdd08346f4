// Encodes and decodes tickets. `docs/wire-format.md` has the layout.
import { createHash } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import type { Listener, Ticket } from '../domain/network.js';

export const ticketSizes = { service: 8, secret: 16, seal: 8 } as const;

/** The size without the folder. The last of these bytes is the folder's length. */
const fixedBytes = 41;

/** A Unix socket's path has at most 107 bytes, which leaves this many for the folder. */
export const maxSocketDirBytes = 82;

export const maxHostBytes = 255;

/** Starts the optional listener field. It is not 0, which is the padding in an IPC handle. */
const listenerTag = 1;

export const formatListener = ({ host, port }: Listener): string =>
  `${host.includes(':') ? `[${host}]` : host}:${port}`;

/** A lookup key for the ticket. It is the secret, so it must never be shown. */
export const ticketId = (ticket: Ticket): string => Buffer.from(ticket.secret).toString('hex');

export function socketAddress(service: Uint8Array, socketDir: string | null): string {
  const name = `memlane-${Buffer.from(service).toString('hex')}`;
  return socketDir === null ? `\0${name}` : `${socketDir}/${name}`;
}

export function encodeTicket(ticket: Ticket): Uint8Array {
  const folder = Buffer.from(ticket.socketDir ?? '');
  const ids = Buffer.alloc(8);
  ids.writeUInt32LE(ticket.machine, 0);
  ids.writeUInt32LE(ticket.network, 4);
  const { service, secret, seal } = ticket;
  const parts = [ids, service, secret, seal, Uint8Array.of(folder.length), folder];
  if (ticket.listener) {
    const { port } = ticket.listener;
    const host = Buffer.from(ticket.listener.host);
    parts.push(Uint8Array.of(listenerTag, port, port >> 8, host.length), host);
  }
  return Buffer.concat(parts);
}

function decodeListener(bytes: Buffer): Pick<Ticket, 'listener'> {
  if (bytes[0] !== listenerTag || !bytes[3] || bytes.length < 4 + bytes[3]) return {};
  return {
    listener: { host: bytes.toString('latin1', 4, 4 + bytes[3]), port: bytes.readUInt16LE(1) },
  };
}

/** Returns `undefined` if the bytes are truncated. Trailing bytes are ignored. */
export function decodeTicket(encoded: Uint8Array): Ticket | undefined {
  if (encoded.length < fixedBytes) return undefined;
  const bytes = Buffer.from(encoded);
  const end = fixedBytes + bytes[fixedBytes - 1];
  if (bytes.length < end) return undefined;
  return {
    machine: bytes.readUInt32LE(0),
    network: bytes.readUInt32LE(4),
    service: bytes.subarray(8, 16),
    secret: bytes.subarray(16, 32),
    seal: bytes.subarray(32, 40),
    socketDir: end > fixedBytes ? bytes.toString('utf8', fixedBytes, end) : null,
    ...decodeListener(bytes.subarray(end)),
  };
}

function orZero(read: () => number): number {
  try {
    return read();
  } catch {
    return 0;
  }
}

/** Whether a ticket's owner may be on this boot of this machine. */
export const mayBeHere = ({ machine }: Ticket): boolean =>
  machine === localIds().machine || machine === 0 || localIds().machine === 0;

let cachedIds: Pick<Ticket, 'machine' | 'network'> | undefined;

/** The `machine` and `network` of this process's own tickets. */
export function localIds(): Pick<Ticket, 'machine' | 'network'> {
  return (cachedIds ??= {
    machine: orZero(() => {
      const bootId = readFileSync('/proc/sys/kernel/random/boot_id', 'ascii').trim();
      return createHash('sha256').update(bootId).digest().readUInt32LE();
    }),
    network: orZero(() => statSync('/proc/self/ns/net').ino >>> 0),
  });
}
