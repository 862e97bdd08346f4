// What UCX must not do to the process that it runs in, and what that process's limits do to it.
import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { expect } from 'chai';
import { expectPattern, peerUnder, readIn, shareIn } from '../guarantees/support/peers.js';
import { ucxThat } from '../stand-ins/ucx/control.js';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { expectBytes, expectRejection } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import {
  bytesIn,
  listeningPeer,
  loopback,
  needsUcx,
  remoteContext,
  remotePeer,
  shareZeros,
  skipWhile,
  withContext,
} from './support/ucx.js';

const { host } = sharedKinds;

describe('UCX in its process', () => {
  needsUcx();

  it('leaves alone the fds that another library opens while a link connects', async () => {
    const importer = await withContext(new Peer({ env: ucxThat('neighbour') }), {
      transports: ['ucx'],
    });
    expectPattern(await readIn(importer, await shareIn(await listeningPeer(), 'a', host)), 'a');
    const inherited = await importer.run(async () => {
      const { execFileSync } = await import('node:child_process');
      return execFileSync('ls', ['-l', '/proc/self/fd'], { encoding: 'utf8' });
    });
    expect(inherited)
      .to.match(/ 900 -> socket/)
      .and.match(/ 901 -> anon_inode:\[eventpoll\]/);
  });

  it('is configured without setenv, which is unsafe while other threads run', () => {
    const [addon] = /\/.*\/memlane\.node$/m.exec(readFileSync('/proc/self/maps', 'utf8'));
    const imports = execFileSync('nm', ['-Du', addon], { encoding: 'utf8' });
    expect(imports)
      .to.match(/\bgetenv\b/)
      .and.not.match(/\b(setenv|unsetenv|putenv)\b/);
  });

  // The error would also name the variables that the tests were started with.
  const unsetUcx = Object.fromEntries(
    Object.keys(process.env)
      .filter((name) => name.startsWith('UCX_'))
      .map((name) => [name, undefined]),
  );

  for (const [side, where] of Object.entries({ importer: 'here', owner: 'at the owner' })) {
    for (const variable of ['UCX_TLS=self', 'UCX_NET_DEVICES=nothing0']) {
      it(`is not blamed on ports when the ${side} has ${variable}`, async () => {
        const env = { UCX_LOG_LEVEL: 'fatal', ...Object.fromEntries([variable.split('=')]) };
        const peer = (name) => new Peer({ env: { ...unsetUcx, ...(name === side && env) } });
        const owner = await withContext(peer('owner'), { listen: loopback });
        const importer = await withContext(peer('importer'), { transports: ['ucx'] });
        await expectRejection(
          readIn(importer, await shareIn(owner, 'a', host)),
          'UNREACHABLE',
          `; check or unset ${variable} ${where},`,
        );
      });
    }
  }

  describe('that registers send buffers for writing, as it does for RDMA', () => {
    const size = 1 << 16;

    async function readOnlyIn(options) {
      const [source, peer] = [
        testContext().allocate(size, host),
        new Peer({ env: ucxThat('rdma') }),
      ];
      const write = (seed) => new Uint8Array(source.arrayBuffer).set(pattern(size, seed));
      await withContext(peer, options);
      await peer.run(
        async (scope, key) => {
          scope.memory = await scope.context.open(key);
          scope.strict = await scope.context.open(key, { strict: true });
        },
        source.share({ access: 'read' }),
      );
      return { peer, write };
    }

    it("sends from read-only memory and its views, which go on showing the owner's writes", async () => {
      const { peer, write } = await readOnlyIn({});
      const owner = await listeningPeer({ transports: ['ucx'] });
      const key = await shareZeros(owner, size, host);
      for (const side of ['memory', 'view', 'view', 'strict view', 'list']) {
        const seed = randomInt(2 ** 32);
        write(seed);
        await peer.run(
          async ({ context, memory, strict }, key, side) => {
            const remote = await context.open(key);
            if (side === 'memory') return context.copy(memory, remote);
            if (side === 'list')
              return context.put(
                context.createLocalMemList([memory]),
                context.createRemoteMemList([remote]),
              );
            return context.copy(
              new Uint8Array((side === 'view' ? memory : strict).arrayBuffer),
              remote,
            );
          },
          key,
          side,
        );
        expectBytes(await bytesIn(owner), pattern(size, seed), side);
      }
    });

    it('relays read-only memory', async () => {
      const { peer, write } = await readOnlyIn({ listen: loopback });
      write('a');
      const context = remoteContext();
      const remote = await context.open(await peer.run(({ memory }) => memory.share()));
      expectBytes(await readBytes(context, remote), pattern(size, 'a'));
    });
  });

  describe('with a limit on threads', () => {
    skipWhile(() => (process.getuid() === 0 ? undefined : 'needs root to be a user of its own'));

    /** The limit counts all of a user's threads. The capability lets this user read the checkout. */
    function peerOfOwnUser() {
      const caps = ['inh', 'ambient'].map((set) => `--${set}-caps=+dac_read_search`);
      return peerUnder(['setpriv', `--reuid=${randomInt(2 ** 20, 2 ** 30)}`, ...caps]);
    }

    it('fails with LIMIT where it would abort, and works once there is room', async () => {
      const key = await shareIn(await listeningPeer(), 'a', host);
      const peer = await withContext(peerOfOwnUser(), { transports: ['ucx'] });
      const { pid } = peer.process;
      const [uid] = /(?<=^Uid:\s+)\d+/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
      const threads = readdirSync(`/proc/${pid}/task`).length;
      const results = [];
      for (let room = 0; room < 8; room++) {
        const limit = ['prlimit', `--pid=${pid}`, `--nproc=${threads + room}:`];
        execFileSync('setpriv', [`--reuid=${uid}`, ...limit], { env: { PATH: process.env.PATH } });
        const open = ({ context }, key) => context.open(key).then(() => 'opened');
        results.push(await peer.run(open, key).catch((error) => error.code ?? error.message));
      }
      expect([...new Set(results)]).to.deep.equal(['LIMIT', 'opened']);
    });
  });

  it('fails with LIMIT if there is too little address space, and works once there is', async () => {
    const [key, peer] = [await shareIn(await listeningPeer(), 'a', host), await remotePeer()];
    await readIn(peer, key);
    const { pid } = peer.process;
    const limit = (max) => execFileSync('prlimit', [`--pid=${pid}`, `--as=${max}:`]);
    const [kibibytes] = /(?<=^VmSize:\s+)\d+/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
    limit(kibibytes * 1024 + (64 << 20));
    await expectRejection(readIn(peer, key), 'LIMIT', 'address space for UCX');
    limit('unlimited');
    expectPattern(await readIn(peer, key), 'a');
  });

  it('fails with LIMIT if there are too few fds for its thread, and works once there are', async () => {
    const [key, peer] = [await shareIn(await listeningPeer(), 'a', host), await remotePeer()];
    const { pid } = peer.process;
    const limit = (max) => execFileSync('prlimit', [`--pid=${pid}`, `--nofile=${max}:`]);
    const used = readdirSync(`/proc/${pid}/fd`).length;
    for (let room = 0; room < 8; room++) {
      limit(used + room);
      await expectRejection(readIn(peer, key), 'LIMIT');
    }
    limit(1000);
    expectPattern(await readIn(peer, key), 'a');
  });
});
