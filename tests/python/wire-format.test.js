// Checks Node's codecs and both key services against tests/vectors. Python's codecs are in unit/.
import { readFileSync } from 'node:fs';
import { errorCodes } from '@memlane/topology';
import { decodeTicket, encodeTicket } from '@memlane/transport';
import { expect } from 'chai';
import { formatKey, parseKey } from '../../packages/protocol/dist/testing.js';
import * as wire from '../../packages/transport/dist/testing.js';
import { readBytes } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { expectThrow } from '../support/expectations.js';
import { PythonPeer } from './support/python-peer.js';
import { inRepository } from './support/python.js';

const [keys, messages, counters] = ['keys', 'messages', 'counters'].map((name) =>
  JSON.parse(readFileSync(inRepository(`tests/vectors/${name}.json`), 'utf8')),
);
const bytesOf = (hex) => Buffer.from(hex, 'hex');
const hexOf = (bytes) => Buffer.from(bytes).toString('hex');

describe('The wire format in Node', () => {
  it('reads and writes keys', () => {
    for (const { name, key, bytes, address, ...fields } of keys.valid) {
      const ticket = parseKey(key);
      const [service, secret, seal] = [ticket.service, ticket.secret, ticket.seal].map(hexOf);
      expect({ ...ticket, service, secret, seal }, name).to.deep.equal(fields);
      expect([formatKey(ticket), hexOf(encodeTicket(ticket))], name).to.deep.equal([key, bytes]);
      expect(wire.socketAddress(ticket.service, ticket.socketDir), name).to.equal(address);
    }
    const { key, listener } = keys.firstWithListener;
    const listening = { ...parseKey(keys.valid[0].key), listener };
    expect([parseKey(key), formatKey(listening)]).to.deep.equal([listening, key]);
    for (const text of keys.sameAsFirst)
      expect(formatKey(parseKey(text))).to.equal(keys.valid[0].key);
    for (const { text, problem } of keys.invalid)
      expectThrow(() => parseKey(text), 'INVALID_KEY', problem);
  });

  it('lays out an IPC handle', () => {
    const context = testContext();
    const shm = context.domains.find(({ name }) => name === 'shm');
    const handle = Buffer.from(shm.getMemHandle(context.allocate(8, { type: 'host' }).address));
    const { bytes, ticketAt, ticket } = keys.ipcHandle;
    const itsTicket = encodeTicket(decodeTicket(handle.subarray(ticketAt)));
    const expected = bytesOf(bytes).fill(0, ticketAt);
    expected.set(itsTicket, ticketAt);
    expect(hexOf(handle)).to.equal(hexOf(expected));
    expect(hexOf(encodeTicket(decodeTicket(bytesOf(bytes).subarray(ticketAt))))).to.equal(ticket);
  });

  it('reads and writes messages', () => {
    const seal = bytesOf(messages.seal);
    const decode = (bytes, count = 0) =>
      wire.decodeAnswer({ bytes, descriptors: Array(count).fill(null) }, { seal });
    const decodeGrant = ({ json, descriptors }) => {
      const bytes = Buffer.concat([bytesOf(messages.grantPrefix), Buffer.from(json)]);
      const grant = decode(bytes, descriptors);
      if (grant.domain === 'cuda_ipc') wire.checkDetails(grant.key);
      return grant;
    };
    expect(hexOf(wire.encodeOpen(bytesOf(messages.secret)))).to.equal(messages.open);
    for (const vector of messages.grants) {
      const expected = Buffer.concat([seal, Buffer.from(vector.json)]);
      expect(wire.encodeGrant(seal, decodeGrant(vector)), vector.name).to.deep.equal(expected);
    }
    for (const vector of messages.malformedGrants)
      expectThrow(() => decodeGrant(vector), 'UNSUPPORTED');
    for (const { bytes, code } of messages.refusals)
      expectThrow(() => decode(bytesOf(bytes)), code);
  });

  it('requests and reads batches', () => {
    const decode = ({ bytes, descriptors, handleType, bytesLeft }) => {
      const message = { bytes: bytesOf(bytes), descriptors: Array(descriptors).fill(null) };
      return wire.decodeChunks(wire.decodeBatch(message), handleType, bytesLeft);
    };
    expect(hexOf(wire.encodeNextBatch())).to.equal(messages.nextBatch);
    for (const vector of messages.batches)
      expect(decode(vector).map(({ byteLength }) => byteLength)).to.deep.equal(vector.sizes);
    for (const vector of messages.malformedBatches)
      expectThrow(() => decode(vector), 'UNSUPPORTED');
  });

  it('stores and adds to counters', async () => {
    const context = testContext();
    for (const type of ['host', 'cuda']) {
      const memory = context.allocate(8, { type });
      for (const { before, add, after, value } of counters) {
        await context.copy(bytesOf(before), memory);
        await memory.counter(0).add(BigInt(add));
        expect(hexOf(await readBytes(context, memory))).to.equal(after);
        expect(await memory.counter(0).read()).to.equal(BigInt(value));
      }
    }
  });
});

describe('The wire format between the languages', () => {
  const owners = {
    Node() {
      const memory = testContext().allocate(4096, { type: 'host' });
      return { key: memory.share(), release: () => memory.release() };
    },
    async Python(python) {
      const key = await python.run(
        'memory = memlane.allocate(4096, type="host"); memory.share().key',
      );
      return { key, release: () => python.run('memory.release()') };
    },
  };

  for (const [language, start] of Object.entries(owners)) {
    it(`is what ${language}'s service answers`, async () => {
      const python = new PythonPeer();
      const { key, release } = await start(python);
      const { service, socketDir, secret, seal } = parseKey(key);
      await python.run(
        `
        import socket
        def ask(request):
            global connection
            connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            connection.connect(address)
            connection.send(request)
            return connection.recv(16384)`,
        { address: wire.socketAddress(service, socketDir) },
      );
      const ask = async (request) => hexOf(await python.run('ask(request)', { request }));
      for (const { name, bytes, answer } of messages.requests)
        expect(await ask(bytesOf(bytes)), name).to.equal(answer);

      const header = messages.grantPrefix.replace(messages.seal, hexOf(seal));
      const json = hexOf(messages.grants.find(({ name }) => name === 'shm').json);
      expect(await ask(wire.encodeOpen(secret))).to.equal(header + json);
      await release();
      expect(hexOf(await python.run('connection.recv(16384)'))).to.equal(messages.ownerGone);
    });
  }

  it('has both languages ring the same doorbell once per add to a GPU counter', async () => {
    const [context, python] = [testContext(), new PythonPeer()];
    const key = await python.run('memory = memlane.allocate(16); memory.share().key');
    const memory = await context.open(key);
    await memory.counter(0).add(5n);
    await python.run('memory.counter(8).add(7)');
    const rings =
      'import ctypes; ctypes.c_uint64.from_address(memory._ref.mapping.doorbell.address).value';
    expect(await python.run(rings)).to.equal(2);
  });

  it('has one list of error codes', async () => {
    const list = 'import typing; typing.get_args(memlane.ErrorCode)';
    expect(await new PythonPeer().run(list)).to.deep.equal(errorCodes);
  });
});
