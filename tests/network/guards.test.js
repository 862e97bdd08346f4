// What the owner refuses, whatever the importer's own checks would have said.
import { once } from 'node:events';
import { createServer } from 'node:net';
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
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { dial, portsOf } from './support/sockets.js';
import {
  bytesIn,
  listeningPeer,
  loopback,
  needsUcx,
  remoteContext,
  shareZeros,
} from './support/ucx.js';

const { host } = sharedKinds;

function framed(message) {
  const frame = Buffer.concat([Buffer.alloc(4), message]);
  frame.writeUInt32LE(message.length);
  return frame;
}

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

  /** Calls the link directly, bypassing the importer's checks. */
  async function unchecked(context, key) {
    const { key: remoteKey } = (await context.open(key)).resource;
    const mine = context.allocate(4096, host);
    new Uint8Array(mine.arrayBuffer).fill(7);
    const move = (verb, ...ranges) => {
      const segments = new Segments();
      for (const [offset, size] of ranges) segments.add(Number(mine.address), offset, size);
      return remoteKey.transfer(verb, hostAccess.open().accessor, segments);
    };
    return { remoteKey, mine, move };
  }

  it('checks bounds itself, and moves no byte of a message that fails them', async () => {
    const { owner, key, context } = await setUp();
    const { remoteKey, mine, move } = await unchecked(context, key);
    for (const range of [
      [4096, 1],
      [1, 4096],
      [2 ** 53 - 1, 8],
    ]) {
      for (const verb of ['put', 'get'])
        await expectRejection(move(verb, [9, 9], range), 'OUT_OF_RANGE');
    }
    await expectRejection(remoteKey.useCounter('add', 4096, 1n), 'OUT_OF_RANGE');
    await expectRejection(remoteKey.useCounter('read', 4092), 'OUT_OF_RANGE');
    await expectRejection(remoteKey.useCounter('add', 4, 1n), 'INVALID_PARAM');
    expectBytes(await bytesIn(owner), Buffer.alloc(4096));
    expectBytes(new Uint8Array(mine.arrayBuffer), Buffer.alloc(4096, 7));

    await move('put', [0, 4096]);
    expectBytes(await bytesIn(owner), Buffer.alloc(4096, 7));
  });

  it('checks access itself', async () => {
    const { owner, key, context } = await setUp({ access: 'read' });
    const { remoteKey, mine, move } = await unchecked(context, key);
    await expectRejection(move('put', [0, 8]), 'ACCESS_DENIED', 'owner refused');
    await expectRejection(remoteKey.useCounter('add', 0, 1n), 'ACCESS_DENIED', 'owner refused');
    await move('get', [0, 4096]);
    expectBytes(new Uint8Array(mine.arrayBuffer), Buffer.alloc(4096));
    expectBytes(await bytesIn(owner), Buffer.alloc(4096));
  });

  it('checks each key on a link by its own bounds and access', async () => {
    const { owner, key, context } = await setUp({ access: 'read' });
    const small = await owner.run(({ context }) => context.allocate(64, { type: 'host' }).share());
    const [first, second] = [await unchecked(context, key), await unchecked(context, small)];
    await first.move('get', [0, 4096]);
    await expectRejection(first.move('put', [0, 64]), 'ACCESS_DENIED');
    await second.move('put', [0, 64]);
    await expectRejection(second.move('get', [0, 65]), 'OUT_OF_RANGE');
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
