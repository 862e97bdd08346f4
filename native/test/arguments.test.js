import { randomBytes, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { native, transferPtxPath } from '@memlane/native';
import { expect } from 'chai';
import { afterTest } from '../../tests/support/cleanup.js';
import { renamedFunctions } from '../dist/deprecated.js';
import { signatures } from './signatures.js';

const newSocket = () => `\0memlane-test-${randomUUID()}`;

function releaseAfterTest(handle) {
  afterTest(() => native.release(handle));
  return handle;
}

const factories = {
  fd: () => native.createSharedMemory(64),
  mapping: () => native.mapHost(undefined, 64, 'read-write'),
  server: (socket = newSocket()) => native.serveKeys(socket, 8, 60_000, () => {}),
  connection(socket = newSocket()) {
    releaseAfterTest(factories.server(socket));
    return native.connect(socket);
  },
  context: () => native.cudaRetainPrimary(0),
  range: () => native.cudaAllocateVirtual(releaseAfterTest(factories.context()), 2 << 20, 'none'),
  event: () => native.cudaCreateEvent(releaseAfterTest(factories.context())),
  module: () =>
    native.cudaLoadModule(
      releaseAfterTest(factories.context()),
      readFileSync(transferPtxPath),
      true,
    ),
  kernel: () => native.cudaFindKernel(releaseAfterTest(factories.module()), 'add_counters'),
  hostAccessor: () => native.hostAccessor(),
  ucxSettings: () => native.ucxSettings([], 1000, 0),
  exposure() {
    const [settings, accessor] = [factories.ucxSettings(), factories.hostAccessor()];
    [settings, accessor].forEach(releaseAfterTest);
    return native.ucxExpose(settings, Buffer.of(), accessor, 0n, 8, false, 0n);
  },
  // Its host is not a valid address, so it fails without touching the network.
  link: () =>
    native.ucxConnect(
      releaseAfterTest(factories.ucxSettings()),
      '',
      1,
      Buffer.of(),
      Buffer.of(),
      () => {},
    ),
};

const anything = [
  ...[undefined, null, true, -1, NaN, -1n, 'text', Symbol('s'), {}, [7], () => {}],
  ...[new ArrayBuffer(8), new Uint8Array(8), new Proxy({}, {})],
];
const allBut = (isGood) => anything.filter((value) => !isGood(value));
const ofType = (type) => allBut((value) => typeof value === type);
const notViews = allBut(ArrayBuffer.isView);
const notWhole = [1.5, Infinity, 2 ** 53];

function handleOf(kind) {
  const [good, gone] = [releaseAfterTest(factories[kind]()), releaseAfterTest(factories[kind]())];
  native.release(gone);
  const otherKind = releaseAfterTest(native.holdView(new Uint8Array(8)));
  return [good, [...anything, gone, otherKind, { ...good }, Object.create(good)]];
}

/** Each returns a valid value, and a list of values that must be rejected. */
const kinds = {
  ...Object.fromEntries(Object.keys(factories).map((kind) => [kind, () => handleOf(kind)])),
  'fd?': () => [undefined, handleOf('fd')[1].slice(1)],
  'kernel?'() {
    const [good, bad] = handleOf('kernel');
    return [good, bad.slice(1)];
  },
  fds: () => [[], [...anything, ...handleOf('fd')[1].map((value) => [value])]],
  handles: () => [[], [...anything, [releaseAfterTest(factories.mapping())]]],
  'fds?': () => [undefined, kinds.fds()[1].filter((value) => value !== undefined)],
  'exposure?': () => [undefined, [...anything.slice(1), releaseAfterTest(factories.mapping())]],
  'batches?': () => kinds['exposure?'](),
  settings: () => [['A=1'], [...anything, ['A']]],
  port: () => [0, [...anything, 1.5, 65536]],
  stagingSize: () => [16, [...anything, 15]],
  transferVerb: () => ['put', anything],
  counterVerb: () => ['read', anything],
  someSegments: () => [
    Float64Array.of(0, 0, 0),
    [...anything, ...[[], [0, 0], [0, -1, 0], [0, 0, NaN]].map((some) => Float64Array.from(some))],
  ],
  handle: () => [releaseAfterTest(factories.mapping()), anything],
  nvrtc: () => [undefined, [...anything, releaseAfterTest(factories.mapping())]],
  ze: () => kinds.nvrtc(),
  boolean: () => [true, [...ofType('boolean'), 1]],
  'boolean?': () => [undefined, [null, 1, 'true', {}]],
  string: () => ['text', ofType('string')],
  'string?': () => [undefined, [null, 1, true, {}]],
  socket: () => [newSocket(), ofType('string')],
  function: () => [() => {}, ofType('function')],
  amount: () => [0, anything],
  'amount?': () => [undefined, anything.slice(1)],
  size: () => [8, [...anything, ...notWhole, 8n]],
  'size?': () => [undefined, kinds.size()[1].slice(1)],
  int: () => [0, [...anything, ...notWhole, 2 ** 31, 0n]],
  uint64: () => [0n, [...anything, ...notWhole, 2n ** 64n]],
  counter() {
    const { address } = releaseAfterTest(factories.mapping());
    return [address, [...anything, ...notWhole, 0, address + 4n]];
  },
  mode: () => ['read', anything],
  location: () => ['device', anything],
  exports: () => ['none', anything],
  buffer: () => [undefined, [...anything, new SharedArrayBuffer(8)]],
  view: () => [new Uint8Array(8), [...notViews, 8]],
  'view?': () => [undefined, [...notViews.slice(1), 8]],
  addressOrView: () => [new Uint8Array(8), [...notViews, ...notWhole, new Uint8Array(7)]],
  segments: () => [undefined, [...anything, new Float64Array(4)]],
  rows: () => [new Float64Array(0), [...anything, new Float64Array(4)]],
  spans: () => [new BigUint64Array(0), [...anything, new BigUint64Array(4)]],
  goals: () => [BigUint64Array.of(releaseAfterTest(factories.mapping()).address, 1n), anything],
  secret: () => [new Uint8Array(16), [...anything, new Uint8Array(17)]],
  ipcHandle: () => [new Uint8Array(64), [...anything, new Uint8Array(65)]],
  shape: () => [Uint32Array.of(1, 1, 1, 1, 1, 1, 0), [...anything, new Uint32Array(8)]],
};

async function expectRefused(name, args, what = inspect(args)) {
  const error = await (async () => native[name](...args))().then(
    () => expect.fail(`${name} took ${what}`),
    (error) => error,
  );
  expect(error, what).to.include({ source: 'argument', code: 'ERR_INVALID_ARG_VALUE' });
  expect(error.message).to.include(`${name}: `);
  return error;
}

describe("the addon's argument checks", () => {
  it('are listed for every function', () => {
    expect(Object.keys(signatures)).to.have.members(
      Object.keys(native).filter((name) => !(name in renamedFunctions)),
    );
  });

  it('apply to the deprecated names, which are the same functions', () => {
    for (const [oldName, name] of Object.entries(renamedFunctions)) {
      expect(native[oldName], oldName).to.be.a('function').and.equal(native[name]);
    }
  });

  for (const [name, signature] of Object.entries(signatures)) {
    if (signature === '') continue;

    it(`reject each invalid argument of ${name}`, async () => {
      const made = signature.split(' ').map((kind) => kinds[kind]());
      const good = made.map(([value]) => value);
      for (const [i, [, values]] of made.entries()) {
        for (const value of values) {
          const what = `${inspect(value)} as argument ${i + 1}`;
          const { message } = await expectRefused(name, good.with(i, value), what);
          // If the message names an argument, it must be this one.
          expect(/argument (\d)/.exec(message)?.[1] ?? `${i + 1}`, what).to.equal(`${i + 1}`);
        }
      }
    });
  }

  it('keep a mapping inside its memory, and a buffer inside its mapping', async () => {
    const fd = releaseAfterTest(factories.fd());
    await expectRefused('mapHost', [fd, 65, 'read']);
    await expectRefused('mappingBuffer', [releaseAfterTest(factories.mapping()), 1, 64]);
    await expectRefused('mappingBuffer', [releaseAfterTest(factories.mapping()), 2 ** 53 - 1, 2]);
    await expectRefused('mappingBuffer', [releaseAfterTest(native.mapHost(fd, 64, 'read')), 0, 64]);
  });

  it('copy no more indices than there are', () =>
    expectRefused('copyIndices', [new Uint32Array(1), new Uint32Array(2), 1]));

  it('reject a pair past the end of its indices or its list', async () => {
    const [list, indices] = [new Uint32Array(8), Uint32Array.of(1, 2)];
    expect(native.measurePairs(list, indices, list, undefined, 1, 0, 0)).to.equal(0);
    await expectRefused('measurePairs', [list, indices, list, undefined, 2, 0, 0]);
    await expectRefused('measurePairs', [list, undefined, list, indices.subarray(0, 1), 2, 0, 0]);
    await expectRefused('measurePairs', [list, undefined, list, undefined, 3, 0, 0]);
  });

  it('reject holding a resizable view, and copying to a detached one', async () => {
    await expectRefused('holdView', [new Uint8Array(new ArrayBuffer(8, { maxByteLength: 8 }))]);
    const view = new Uint8Array(8);
    structuredClone(view.buffer, { transfer: [view.buffer] });
    await expectRefused('copyHost', [new Uint8Array(8), view, 8]);
  });

  it("discard a view's buffer, unless that cannot be detached, and keep held bytes", () => {
    const bytes = randomBytes(1 << 16);
    const view = new Uint8Array(bytes);
    const held = native.holdView(view);
    const fixed = [new SharedArrayBuffer(8), new WebAssembly.Memory({ initial: 1 }).buffer];
    for (const each of [view, view, ...fixed.map((buffer) => new Uint8Array(buffer))])
      native.discard(each);
    expect([view, ...fixed].map(({ byteLength }) => byteLength)).to.deep.equal([0, 8, 1 << 16]);
    const copy = Buffer.alloc(bytes.length + 3).subarray(3);
    native.copyHost(held.address, copy, bytes.length, true);
    expect(copy.equals(bytes)).to.equal(true);
    native.release(held);
  });

  it('let a handle be released twice, after which its buffer reads as zeros', async () => {
    const mapping = factories.mapping();
    const bytes = new Uint8Array(native.mappingBuffer(mapping, 0, 64)).fill(7);
    await native.release(mapping);
    expect(native.release(mapping)).to.equal(undefined);
    expect([...bytes]).to.deep.equal(Array(64).fill(0));
  });
});
