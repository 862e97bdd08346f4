// UCX's own ports, through which any connection could write to the process.
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { formatKey, parseKey } from '../../packages/protocol/dist/testing.js';
import { activity } from '../guarantees/support/activity.js';
import { expectPattern, readIn, shareIn } from '../guarantees/support/peers.js';
import { sized } from '../guarantees/support/sizes.js';
import { ucxThat } from '../stand-ins/ucx/control.js';
import { pattern, sharedKinds } from '../support/bytes.js';
import { afterTest } from '../support/cleanup.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { dial, portsOf } from './support/sockets.js';
import { listeningPeer, loopback, needsUcx, remotePeer, withContext } from './support/ucx.js';

const { host } = sharedKinds;

/** What UCX's TCP transport takes for its greeting, and then for a put to an address. */
function forgedPut(address, bytes) {
  const head = Buffer.alloc(33);
  head.writeBigUInt64LE(0xcafebabe12345678n, 0);
  head.writeUInt8(33, 8);
  head.writeUInt32LE(20, 9);
  head.writeBigUInt64LE(address, 13);
  head.writeBigUInt64LE(BigInt(bytes.length), 21);
  return Buffer.concat([head, bytes]);
}

/** Gives the peer memory that no key exposes, and returns its address. */
const plantCanary = (peer) =>
  peer.run(async (scope) => {
    scope.canary = scope.context.allocate(4096, { type: 'host' });
    await scope.context.copy(scope.pattern(4096, 'canary'), scope.canary);
    return scope.canary.address;
  });

async function expectCanaryIntact(peer) {
  const bytes = await peer.run(({ context, canary, readBytes }) => readBytes(context, canary));
  expectBytes(bytes, pattern(4096, 'canary'));
}

/** Passes a key's TCP connection on, but holds back the importer's "admitted" until `resume`. */
async function stalledAfterHellos(key) {
  const ticket = parseKey(key);
  let resume, stall;
  const [resumed, stalled] = [new Promise((r) => (resume = r)), new Promise((r) => (stall = r))];
  const proxy = createServer({ noDelay: true }, async (importer) => {
    const owner = connect({ ...ticket.listener, noDelay: true }).on('error', () => {});
    afterTest(() => [owner, importer].forEach((socket) => socket.destroy()));
    owner.pipe(importer.on('error', () => {}));
    importer.on('close', () => owner.destroy());
    for await (const chunk of importer.iterator({ destroyOnReturn: false })) {
      if (chunk.includes('MLKS\x01\0\x0b\0')) {
        stall();
        await resumed;
        owner.write(chunk);
        break;
      }
      owner.write(chunk);
    }
    importer.pipe(owner);
  }).listen(0, loopback.host);
  afterTest(() => proxy.close());
  await once(proxy, 'listening');
  const listener = { ...loopback, port: proxy.address().port };
  return { key: formatKey({ ...ticket, listener }), stalled, resume };
}

describe("UCX's own ports", () => {
  needsUcx();

  async function setUp() {
    const [owner, importer] = [await listeningPeer(), await remotePeer()];
    const key = await shareIn(owner, 'a', host);
    const ucxPortsOf = (peer) => portsOf(peer).filter((p) => p !== parseKey(key).listener.port);
    return { owner, importer, key, ucxPortsOf };
  }

  it('are closed at both ends once the link is up', async () => {
    const { owner, importer, key, ucxPortsOf } = await setUp();
    const proxy = await stalledAfterHellos(key);
    const opening = importer.run(async (scope, key) => {
      scope.remote = await scope.context.open(key);
    }, proxy.key);
    await proxy.stalled;
    const ports = [owner, importer].flatMap(ucxPortsOf);
    expect(ports).to.have.lengthOf(2);
    proxy.resume();
    await opening;
    expectPattern(await readIn(importer, proxy.key), 'a');
    expect([owner, importer].flatMap(ucxPortsOf)).to.deep.equal([]);
    for (const port of ports)
      expect((await once(dial(port), 'error'))[0]).to.include({ code: 'ECONNREFUSED' });
  });

  for (const [who, { from, leaves }] of Object.entries({
    'from another address': { from: '127.0.0.2' },
    "on the peer's own machine": { from: '127.0.0.1' },
    'that resets its connection': { from: '127.0.0.1', leaves: true },
  })) {
    it(`let a stranger ${who} write nothing while the link connects, nor stop it`, async () => {
      const { owner, importer, key, ucxPortsOf } = await setUp();
      const ends = [owner, importer];
      const addresses = await Promise.all(ends.map(plantCanary));
      const proxy = await stalledAfterHellos(key);
      const reading = importer.run(async (scope, key) => {
        return scope.readBytes(scope.context, (scope.remote = await scope.context.open(key)));
      }, proxy.key);
      await proxy.stalled;
      const strangers = ends.map((end, i) => {
        const socket = dial(ucxPortsOf(end)[0], { localAddress: from }).resume();
        const put = forgedPut(addresses[i], pattern(4096, 'forged'));
        return { socket, sent: new Promise((sent) => socket.write(put, sent)) };
      });
      // The importer is already screening, and may reset its stranger before that can write.
      expect(await strangers[0].sent).to.be.oneOf([undefined, null]);
      for (const { socket, sent } of strangers) {
        if (!(await sent) && leaves) socket.resetAndDestroy();
      }
      proxy.resume();
      expectPattern(await reading, 'a');
      for (const end of ends) await expectCanaryIntact(end);
      await eventually(() => expect(strangers.every(({ socket }) => socket.closed)).to.equal(true));
      await eventually(async () => {
        const before = ends.map((end) => activity(end.process.pid));
        await sleep(100);
        expect(
          ends.map((end) => activity(end.process.pid)),
          'idle threads',
        ).to.deep.equal(before);
      });
    });
  }

  it('let a stranger that keeps trying write nothing, from the moment that they open', async () => {
    let connections = 0;
    for (let round = 0; round < sized({ quick: 3, full: 30 }) || connections === 0; round++) {
      const [port, ...ports] = await freePorts(3);
      const ends = ports.map((port) => new Peer({ env: { UCX_TCP_PORT_RANGE: `${port}` } }));
      const owner = await withContext(ends[0], { listen: { ...loopback, port } });
      const importer = await withContext(ends[1], { transports: ['ucx'] });
      const key = await shareIn(owner, 'a', host);
      const addresses = await Promise.all(ends.map(plantCanary));
      let isOver = false;
      const attacks = ports.map(async (port, i) => {
        const put = forgedPut(addresses[i], pattern(4096, 'forged'));
        while (!isOver) {
          // From another address, so that it never takes the port itself.
          const socket = dial(port, { localAddress: '127.0.0.3' });
          socket.on('connect', () => connections++);
          socket.write(put, (error) => error ?? socket.resetAndDestroy());
          await new Promise((closed) => socket.on('close', closed));
        }
      });
      const bytes = await readIn(importer, key).finally(() => (isOver = true));
      await Promise.all(attacks);
      expectPattern(bytes, 'a');
      for (const end of ends) await expectCanaryIntact(end).then(() => end.kill());
    }
  });

  for (const side of ['owner', 'importer']) {
    it(`fail the link, and say why, if the ${side} cannot find them`, async () => {
      const peer = (name) => new Peer({ env: name === side ? ucxThat('hidden-ports') : {} });
      const owner = await withContext(peer('owner'), { listen: loopback });
      const importer = await withContext(peer('importer'), { transports: ['ucx'] });
      const key = await shareIn(owner, 'a', host);
      const where = side === 'owner' ? 'there: ' : '';
      await expectRejection(
        readIn(importer, key),
        'UNSUPPORTED',
        `(${where}UCX's ports cannot be guarded: found 0 of its 1 listening sockets)`,
      );
      await eventually(() =>
        expect([owner, importer].flatMap(portsOf)).to.deep.equal([parseKey(key).listener.port]),
      );
    });
  }
});

/** Distinct ports below the ephemeral range, so that no connection is given one meanwhile. */
async function freePorts(count) {
  const firstEphemeral = parseInt(readFileSync('/proc/sys/net/ipv4/ip_local_port_range', 'ascii'));
  const ports = new Set();
  while (ports.size < count) {
    const port = randomInt(1024, firstEphemeral);
    const server = createServer().listen(port, loopback.host);
    try {
      await once(server, 'listening');
      await once(server.close(), 'close');
      ports.add(port);
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
  return [...ports];
}
