// Starts a key service's TCP listener, and chooses the address that its keys advertise.
import { readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import type { KeyServer } from '@memlane/native';
import { checkOptions, invalidValue, MemlaneError } from '@memlane/topology';
import { addon, nativeCode } from '../base/addon.js';
import type { Listener } from '../domain/network.js';
import { maxHostBytes, formatListener } from './ticket.js';

export interface ListenOptions {
  /** The address or host name to listen on. The default, `'0.0.0.0'`, is every IPv4 address. */
  readonly host?: string | undefined;
  /** The default, 0, picks a free port. */
  readonly port?: number | undefined;
  /**
   * The address or name that keys give importers. The default is the address listened on, or, if
   * that is all of them, the address of the interface with the default route.
   */
  readonly advertise?: string | undefined;
}

/** Each link costs a thread and a UCX worker. */
const maxLinks = 1024;

export function checkListen(options: unknown): ListenOptions {
  checkOptions('listen', options, ['host', 'port', 'advertise']);
  const { host, port, advertise } = options as ListenOptions;
  if (port !== undefined && !(Number.isInteger(port) && port >= 0 && port <= 65535)) {
    throw invalidValue('listen.port', 'an integer from 0 to 65535', port);
  }
  return {
    host: checkHost('listen.host', host),
    port,
    advertise: checkHost('listen.advertise', advertise),
  };
}

function checkHost(name: string, value: unknown): string | undefined {
  if (value === undefined) return undefined;
  const host = typeof value === 'string' ? value.trim().replace(/^\[(.*)\]$/, '$1') : '';
  const hasPort = /^[^:]*:\d*$/.test(host);
  if (/^[\w.:%-]+$/.test(host) && !hasPort && host.length <= maxHostBytes) return host;
  throw invalidValue(name, 'an IP address or a host name, with no port', value);
}

export function startListening(server: KeyServer, options: ListenOptions): Listener {
  const { host = '0.0.0.0', port = 0, advertise } = checkListen(options);
  let bound: Listener;
  try {
    bound = addon.listenForKeys(server, host, port, maxLinks);
  } catch (error) {
    const cure = cures[nativeCode(error) ?? ''];
    if (!cure) throw error;
    const message = `Cannot listen on ${formatListener({ host, port })}: ${cure[1]}`;
    throw new MemlaneError(cure[0], message, { cause: (error as MemlaneError).cause });
  }
  const isWildcard = bound.host === '0.0.0.0' || bound.host === '::';
  const named = advertise ?? (isWildcard ? mainAddress(bound.host === '::') : bound.host);
  return Object.freeze({ host: named, port: bound.port });
}

const cures: Readonly<Record<string, ['INVALID_PARAM' | 'ACCESS_DENIED', string] | undefined>> = {
  EADDRINUSE: ['INVALID_PARAM', 'the port is in use; choose another, or 0 for a free one'],
  EADDRNOTAVAIL: ['INVALID_PARAM', "this machine has no such address; use one, or '0.0.0.0'"],
  EAFNOSUPPORT: ['INVALID_PARAM', 'this machine has no IPv6; use an IPv4 address'],
  ENOTFOUND: ['INVALID_PARAM', "the name is not known; use an address, or '0.0.0.0'"],
  EACCES: ['ACCESS_DENIED', 'this user may not use the port; choose one above 1023'],
};

/** The address by which other machines most likely reach this one. */
function mainAddress(allowsV6: boolean): string {
  const interfaces = networkInterfaces();
  const candidates = [interfaces[defaultInterface() ?? ''], ...Object.values(interfaces)]
    .flatMap((addresses) => addresses ?? [])
    .filter(({ internal }) => !internal);
  const found =
    candidates.find(({ family }) => family === 'IPv4') ??
    candidates.find(({ scopeid }) => allowsV6 && scopeid === 0);
  return found?.address ?? '127.0.0.1';
}

function defaultInterface(): string | undefined {
  try {
    return /^(\S+)\s+0{8}\s/m.exec(readFileSync('/proc/net/route', 'latin1'))?.[1];
  } catch {
    return undefined;
  }
}
