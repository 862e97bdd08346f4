import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { openFiles } from '../../guarantees/support/holds.js';
import { afterTest } from '../../support/cleanup.js';
import { loopback } from './ucx.js';

/** Connects to a port on loopback, until the test ends. */
export function dial(port, options) {
  const socket = connect({ ...loopback, port, noDelay: true, ...options }).on('error', () => {});
  afterTest(() => socket.destroy());
  return socket;
}

/** The TCP ports that a peer listens on. */
export const portsOf = (peer) =>
  socketsOf(peer).flatMap(({ listens, port }) => (listens ? port : []));

/** A peer's TCP sockets over IPv4. */
export function socketsOf({ process: { pid } }) {
  const held = openFiles(pid);
  const rows = readFileSync(`/proc/${pid}/net/tcp`, 'utf8')
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter((fields) => held.includes(`socket:[${fields[9]}]`));
  // The kernel can repeat a row if another socket is added while the table is read.
  const byInode = new Map(rows.map((fields) => [fields[9], fields]));
  return Array.from(byInode.values(), ([, local, , state, , timer]) => ({
    port: parseInt(local.split(':')[1], 16),
    listens: state === '0A',
    hasTimer: !timer.startsWith('00'),
  }));
}
