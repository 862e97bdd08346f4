import { randomUUID } from 'node:crypto';
import { expect } from 'chai';
import { output } from '../../../packages/cli/test/support/command.js';

/** Other processes of this user may hold memory too, so each test looks for its own labels. */
export const uniqueLabel = () => randomUUID();

/** Runs `memlane ps --json`, and returns the allocations whose label starts with `prefix`. */
export async function ps(prefix) {
  const { version, allocations } = JSON.parse(await output(['ps', '--json']));
  expect(version).to.equal(1);
  return allocations.filter(({ label }) => label?.startsWith(prefix));
}

export const pidsOf = (...peers) =>
  peers.map((peer) => (peer.process ?? peer).pid).sort((a, b) => a - b);

/** `[the owner's pid, its state, the holders' pids]` */
export const holdingOf = ({ owner, holders }) => [
  owner.pid,
  owner.state,
  holders.map(({ pid }) => pid),
];
