import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createContext } from '@memlane/protocol';
import { expect } from 'chai';
import { formatKey, parseKey } from '../../packages/protocol/dist/testing.js';
import { expectPattern, readIn, shareIn } from '../guarantees/support/peers.js';
import { readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { expectRejection, expectThrow } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { listeningPeer, loopback, needsUcx, remoteContext } from './support/ucx.js';

const { host, vmm } = sharedKinds;

const altered = (key, change) => formatKey({ ...parseKey(key), ...change });

describe('listen', () => {
  it('names what is wrong with its options', () => {
    for (const [listen, message] of [
      [8000, 'listen must be an object'],
      [{ prot: 1 }, 'did you mean "port"'],
      ...[-1, 65536, 1.5, NaN, '80'].map((port) => [{ port }, 'listen.port']),
      ...['', 7, 'a:80', 'http://a', 'a b', 'a\0'].map((host) => [{ host }, 'listen.host']),
      [{ advertise: 'a'.repeat(256) }, 'listen.advertise'],
    ]) {
      expectThrow(() => createContext({ listen }), 'INVALID_PARAM', message);
    }
  });

  it('needs ucx among the transports, and a context with only ucx needs it', async () => {
    expectThrow(() => createContext({ listen: {}, transports: ['shm'] }), 'UNSUPPORTED', '"ucx"');
    const context = remoteContext();
    expect(context.listening).to.equal(null);
    expectThrow(() => context.allocate(8).share(), 'UNSUPPORTED', 'pass listen');
    await expectRejection(context.open(testContext().allocate(8).share()), 'UNREACHABLE', 'listen');
  });

  it('is UNSUPPORTED without libucp, with the install command, and the rest works', async () => {
    const peer = new Peer({ env: { MEMLANE_UCX_LIBRARY: '/nowhere/libucp.so.0' } });
    const listening = peer.run(({ memlane }) => void memlane.createContext({ listen: {} }));
    await expectRejection(listening, 'UNSUPPORTED', 'conda install -c conda-forge ucx');

    const key = await shareIn(peer, 'a', host);
    expectPattern(await readBytes(testContext(), await testContext().open(key)), 'a');
    const afar = altered(key, { machine: 1, listener: { ...loopback, port: 1 } });
    await expectRejection(readIn(peer, afar), 'UNSUPPORTED', 'conda install');
  });

  it('is the only thing that loads UCX on one machine', async () => {
    const peer = new Peer();
    await readIn(peer, await shareIn(peer, 'a', host));
    const maps = await peer.run(async () =>
      (await import('node:fs')).readFileSync('/proc/self/maps', 'utf8'),
    );
    expect(maps).to.include('memlane.node').and.not.include('libucp');
  });
});

describe('a context that listens', () => {
  needsUcx();

  it('picks a port, which is in use until it is released', async () => {
    const first = testContext({ listen: { host: ' localhost\n', port: 0 } });
    const listen = first.listening;
    expect(listen.host).to.be.oneOf(['127.0.0.1', '::1']);
    expect(listen.port).to.be.above(0);
    expectThrow(() => createContext({ listen }), 'INVALID_PARAM', 'in use');

    // An importer on this machine keeps the key service running, but not the port open.
    await testContext().open(first.allocate(8).share());
    first.release();
    expect(testContext({ listen }).listening).to.deep.equal(listen);
  });

  it('has keys that open with no network on its own machine', async () => {
    const owner = await listeningPeer();
    for (const [transport, kind] of Object.entries({ shm: host, cuda_ipc: vmm })) {
      const memory = await testContext().open(await shareIn(owner, 'a', kind));
      expect(memory.transport).to.equal(transport);
    }
  });

  it('has keys that open over ucx if either side forces it, or the boot id differs', async () => {
    const [owner, forcing] = [await listeningPeer(), await listeningPeer({ transports: ['ucx'] })];
    for (const kind of [host, vmm]) {
      const key = await shareIn(owner, 'a', kind);
      for (const [context, itsKey] of [
        [remoteContext(), key],
        [testContext(), await shareIn(forcing, 'a', kind)],
        [testContext(), altered(key, { machine: 1 })],
        [testContext(), altered(key, { service: new Uint8Array(8) })],
      ]) {
        const memory = await context.open(itsKey);
        expect(memory).to.include({ transport: 'ucx', address: null, type: kind.type });
        expectPattern(await readBytes(context, memory), 'a');
        expectThrow(() => memory.arrayBuffer, 'UNSUPPORTED', 'across a network');
      }
    }
  });

  it('gives importers the name that it advertises', async () => {
    const owner = testContext({ listen: { ...loopback, advertise: 'localhost' } });
    const key = owner.allocate(8).share();
    expect(parseKey(key).listener).to.deep.equal({ host: 'localhost', port: owner.listening.port });
    expect((await remoteContext().open(key)).byteLength).to.equal(8);
  });

  it('handles no signal, prints nothing, leaves the environment alone and lets the process end', async () => {
    const program = `
      import { readFileSync } from 'node:fs';
      import { createContext } from '@memlane/protocol';
      const signals = () => readFileSync('/proc/self/status', 'utf8').match(/^Sig(Cgt|Ign).*/gm);
      const state = () => JSON.stringify([signals(), process.env]);
      const before = state();
      const key = createContext({ listen: { host: '127.0.0.1' } }).allocate(8, { type: 'host' }).share();
      const memory = await createContext({ transports: ['ucx'] }).open(key);
      await memory.counter(0).add(1n);
      console.log(before === state());`;
    const run = (env) =>
      promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], {
        env: { ...process.env, ...env },
      });
    expect(await run()).to.deep.equal({ stdout: 'true\n', stderr: '' });
    // At this log level, UCX would warn about any setting that it did not use.
    const { stdout } = await run({ UCX_LOG_LEVEL: 'info' });
    expect(stdout).to.match(/ UCX +INFO /);
    expect(stdout.split('\n').filter((line) => / UCX +(WARN|ERROR) /.test(line))).to.deep.equal([]);
    expect((await run({ UCX_DEBUG_SIGNO: 'HUP' })).stdout).to.equal('false\n');
  });
});
