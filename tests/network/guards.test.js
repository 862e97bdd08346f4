// What the owner refuses, whatever the importer's own checks would have said.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { formatKey, parseKey } from '../../packages/protocol/dist/testing.js';
import {
  encodeOpen,
  hostAccess,
  Segments,
  startOfGrant,
} from '../../packages/transport/dist/testing.js';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { afterTest } from '../support/cleanup.js';
import { eventually, expectBytes, expectRejection, isPending } from '../support/expectations.js';
import { socketsOf } from './support/sockets.js';
import {
  bytesIn,
  listeningPeer,
  loopback,
  needsUcx,
  remoteContext,
  remotePeer,
  shareZeros,
} from './support/ucx.js';

const { host } = sharedKinds;

function framed(message) {
  const frame = Buffer.concat([Buffer.alloc(4), message]);
  frame.writeUInt32LE(message.length);
  return frame;
}

function dial(port) {
  const socket = connect({ ...loopback, port, noDelay: true }).on('error', () => {});
  afterTest(() => socket.destroy());
  return socket;
}

/** The TCP ports that a process listens on. */
const portsOf = (peer) => socketsOf(peer).flatMap(({ listens, port }) => (listens ? port : []));

describe('an owner that listens', () => {
  needsUcx();

  async function setUp(options) {
    const owner = await listeningPeer();
    const key = await shareZeros(owner, 4096, host, options);
    return { owner, key, ticket: parseKey(key), context: remoteContext() };
  }

  it('starts nothing of UCX for a wrong secret or a malformed request', async () => {
    const { owner, ticket, context } = await setUp();
    const { port } = ticket.listener;
    const secret = Buffer.from(ticket.secret).reverse();
    await expectRejection(context.open(formatKey({ ...ticket, secret })), 'STALE_KEY');

    const later = Buffer.from(encodeOpen(ticket.secret)).fill(2, 4, 5);
    for (const [request, kind] of [
      [framed(encodeOpen(secret)), 4],
      [framed(later), 7],
      [framed(encodeOpen(ticket.secret.subarray(1))), 8],
      [framed(pattern(24)), 8],
    ]) {
      const answer = await buffer(dial(port).end(request));
      expect([...answer]).to.deep.equal([8, 0, 0, 0, ...Buffer.from('MLKS'), 1, 0, kind, 0]);
    }
    await new Promise((resolve) =>
      dial(port).end('GET / HTTP/1.1\r\n\r\n').resume().on('close', resolve),
    );
    expect(portsOf(owner)).to.deep.equal([port]);
    expect(await owner.run(({ context }) => context.stats().importers)).to.equal(0);
  });

  it('is not blocked by a silent, slow or half-connected client', async () => {
    const { key, ticket, context } = await setUp();
    const { port } = ticket.listener;
    const request = framed(encodeOpen(ticket.secret));
    for (let i = 0; i < 300; i++) dial(port);
    await context.open(key);
    const slow = dial(port);
    slow.write(request.subarray(0, 3));
    dial(port).write(request);
    expectBytes(await readBytes(context, await context.open(key)), Buffer.alloc(4096));

    slow.write(request.subarray(3));
    const [answer] = await once(slow, 'data');
    expectBytes(answer.subarray(4, 20), startOfGrant(ticket.seal));
  });

  it('tells an importer that is too slow to connect why it closes, since the key is not stale', async () => {
    const owner = await listeningPeer({ peerTimeout: 1000 });
    const { listener, secret } = parseKey(await shareZeros(owner, 8, host));
    const socket = dial(listener.port);
    socket.write(framed(encodeOpen(secret)));
    const trouble = framed(Buffer.from('MLKS\x01\0\x0d\0peerTimeout ran out'));
    expectBytes((await buffer(socket)).subarray(-trouble.length), trouble);
  });

  it("lets nobody connect to UCX's own ports, at either end", async () => {
    const { owner, key, ticket } = await setUp();
    const importer = await remotePeer();
    await importer.run(async (scope, key) => {
      scope.remote = await scope.context.open(key);
    }, key);
    const ports = [owner, importer]
      .flatMap(portsOf)
      .filter((port) => port !== ticket.listener.port);
    expect(ports).to.have.lengthOf(2);
    await once(dial(ticket.listener.port), 'connect');
    await importer.run(({ remote }) => remote.counter(0).read());
    for (const port of ports)
      expect(await isPending(once(dial(port), 'connect'), 300)).to.equal(true);
    await importer.run(({ context, remote, pattern }) => context.copy(pattern(4096), remote));
    expectBytes(await bytesIn(owner), pattern(4096));
  });

  /** Calls the link directly, bypassing the importer's checks. */
  async function unchecked(context, key) {
    const { link } = (await context.open(key)).resource;
    const mine = context.allocate(4096, host);
    new Uint8Array(mine.arrayBuffer).fill(7);
    const move = (verb, ...ranges) => {
      const segments = new Segments();
      for (const [offset, size] of ranges) segments.add(Number(mine.address), offset, size);
      return link.transfer(verb, hostAccess.open().accessor, segments);
    };
    return { link, mine, move };
  }

  it('checks bounds itself, and moves no byte of a message that fails them', async () => {
    const { owner, key, context } = await setUp();
    const { link, mine, move } = await unchecked(context, key);
    for (const range of [
      [4096, 1],
      [1, 4096],
      [2 ** 53 - 1, 8],
    ]) {
      for (const verb of ['put', 'get'])
        await expectRejection(move(verb, [9, 9], range), 'OUT_OF_RANGE');
    }
    await expectRejection(link.useCounter('add', 4096, 1n), 'OUT_OF_RANGE');
    await expectRejection(link.useCounter('read', 4092), 'OUT_OF_RANGE');
    await expectRejection(link.useCounter('add', 4, 1n), 'INVALID_PARAM');
    expectBytes(await bytesIn(owner), Buffer.alloc(4096));
    expectBytes(new Uint8Array(mine.arrayBuffer), Buffer.alloc(4096, 7));

    await move('put', [0, 4096]);
    expectBytes(await bytesIn(owner), Buffer.alloc(4096, 7));
  });

  it('checks access itself', async () => {
    const { owner, key, context } = await setUp({ access: 'read' });
    const { link, mine, move } = await unchecked(context, key);
    await expectRejection(move('put', [0, 8]), 'ACCESS_DENIED', 'owner refused');
    await expectRejection(link.useCounter('add', 0, 1n), 'ACCESS_DENIED', 'owner refused');
    await move('get', [0, 4096]);
    expectBytes(new Uint8Array(mine.arrayBuffer), Buffer.alloc(4096));
    expectBytes(await bytesIn(owner), Buffer.alloc(4096));
  });

  it("cannot be impersonated by a server that takes its port but lacks the key's seal", async () => {
    const { ticket, context } = await setUp();
    const grant =
      '{"domain":"ucx","type":"host","byteLength":8,"access":"read","needsOwner":true,"offset":0,"details":{}}';
    const heard = [];
    const server = createServer((socket) => {
      socket.write(framed(Buffer.concat([startOfGrant(Buffer.alloc(8)), Buffer.from(grant)])));
      buffer(socket).then((bytes) => heard.push(bytes));
    }).listen(0, loopback.host);
    afterTest(() => server.close());
    await once(server, 'listening');

    const listener = { ...loopback, port: server.address().port };
    await expectRejection(context.open(formatKey({ ...ticket, listener })), 'STALE_KEY');
    await eventually(() => expect(heard).to.deep.equal([framed(encodeOpen(ticket.secret))]));
  });
});
