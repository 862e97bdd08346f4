import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { expect } from 'chai';
import { sharedKinds } from '../support/bytes.js';
import { eventually } from '../support/expectations.js';
import { listeningPeer, needsUcx, remotePeer, shareZeros } from './support/ucx.js';

const descriptorsOf = ({ process: { pid } }) => readdirSync(`/proc/${pid}/fd`);

const limit = ({ process: { pid } }, max) =>
  execFileSync('prlimit', [`--pid=${pid}`, `--nofile=${max}:`]);

async function setUp() {
  const [owner, importer] = [await listeningPeer(), await remotePeer()];
  const key = await shareZeros(owner, 8, sharedKinds.host);
  const openMany = (scope, key, length) => {
    // Each context has a link of its own.
    const open = async () => {
      const remote = await scope.memlane.createContext({ transports: ['ucx'] }).open(key);
      (scope.held ??= []).push(remote);
      await remote.counter(0).add(1n);
      return 'opened';
    };
    return Promise.all(Array.from({ length }, () => open().catch(({ code }) => code)));
  };
  return { owner, importer, open: (count) => importer.run(openMany, key, count) };
}

describe("a link's file descriptors", () => {
  needsUcx();

  for (const side of ['owner', 'importer']) {
    it(`are LIMIT when the ${side} has too few, which harms no later link`, async () => {
      const { open, [side]: peer } = await setUp();
      await open(1);
      const used = descriptorsOf(peer).length;
      for (let room = 0; room < 16; room++) {
        limit(peer, used + room);
        expect(await open(1), `with room for ${room}`).to.deep.equal(['LIMIT']);
      }
      limit(peer, used + 100);
      expect([...new Set(await open(30))]).to.have.members(['opened', 'LIMIT']);
      limit(peer, 1000);
      expect(await open(3)).to.deep.equal(['opened', 'opened', 'opened']);
    });
  }

  it('are at most 8 at each end', async () => {
    const { owner, importer, open } = await setUp();
    await open(1);
    const before = [owner, importer].map((peer) => descriptorsOf(peer).length);
    await open(5);
    for (const [i, peer] of [owner, importer].entries())
      await eventually(() => expect(descriptorsOf(peer).length - before[i]).to.be.within(5, 40));
  });

  it('are not inherited by a child, which would keep their ports in use', async () => {
    const { owner, importer, open } = await setUp();
    const inherited = (peer) =>
      peer.run(async () => {
        const { execFileSync } = await import('node:child_process');
        const listing = execFileSync('ls', ['-l', '/proc/self/fd'], { encoding: 'utf8' });
        return listing.match(/socket|anon_inode/g);
      });
    const both = () => Promise.all([owner, importer].map(inherited));
    const before = await both();
    expect(await open(3)).to.deep.equal(['opened', 'opened', 'opened']);
    expect(await both()).to.deep.equal(before);
  });
});
