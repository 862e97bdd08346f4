import { randomUUID } from 'node:crypto';
import { createContext } from '@memlane/protocol';
import { expect } from 'chai';
import { scratchFolder } from '../../../tests/python/support/scratch.js';
import { encode, write } from '../../../tests/tensor-sets/support/safetensors.js';
import { expectRejection, expectThrow, kinds, owned, testContext } from './support/index.js';

const notObjects = [null, 7, 7n, 'text', true, Symbol('s'), []];
const wrongTypes = [...notObjects, {}, () => {}];
const without = (values, type) => values.filter((value) => typeof value !== type);

const bad = {
  size: [NaN, -1, 1.5, Infinity, 2 ** 53, '8', ...without(wrongTypes, 'number')],
  uint64: [-1n, 2n ** 64n, 1, NaN, undefined, ...without(wrongTypes, 'bigint')],
  time: [NaN, -1, -Infinity, ...without(wrongTypes, 'number')],
  string: [undefined, Buffer.from('ml1_'), ...without(wrongTypes, 'string')],
  function: without(wrongTypes, 'function'),
  flag: without(wrongTypes, 'boolean'),
  side: [undefined, new ArrayBuffer(8), ...wrongTypes],
  regions: [undefined, new Set(), ...wrongTypes.filter((value) => !Array.isArray(value))],
  region: [undefined, Buffer.alloc(8), ...wrongTypes.filter((value) => value !== null)],
  indices: [[0], Int32Array.of(0), Uint8Array.of(0), ...wrongTypes],
  other: wrongTypes,
  required: [undefined, ...wrongTypes],
};

const transferOptions = {
  notify: bad.other,
  signal: bad.other,
  stream: without(wrongTypes, 'bigint'),
};
const waitOptions = { timeout: bad.time, signal: bad.other };

/**
 * For each call: its object, its good arguments, and the bad values of each argument and option.
 */
function callsOn(context) {
  const memory = context.allocate(64, kinds.host);
  const counter = memory.counter(0);
  const key = memory.share();
  const name = [context.publish(randomUUID(), key).name, bad.string];
  const listCall = {
    rejects: true,
    on: context,
    args: {
      local: [owned(context.createLocalMemList([memory.region(8, 8)])), [...bad.required, memory]],
      remote: [
        owned(context.createRemoteMemList([memory.region(16, 8)])),
        [...bad.required, memory],
      ],
    },
    options: { ...transferOptions, localIndices: bad.indices, remoteIndices: bad.indices },
  };
  const createList = { on: context, args: { regions: [[], bad.regions] } };
  const byteLength = [8, [0, undefined, ...bad.size]];
  const index = [0, [undefined, ...bad.size]];
  const address = [memory.address, bad.uint64];
  const wait = { on: counter, args: { atLeast: [0n, bad.uint64] }, options: waitOptions };
  return {
    allocate: {
      on: context,
      args: { byteLength },
      options: { type: bad.other, device: [0, ...bad.other], method: bad.other },
    },
    wrap: { on: context, args: { address, byteLength }, options: { onRelease: bad.function } },
    detect: { on: context, args: { address } },
    freeBytes: { on: context, args: { device: [null, bad.required.filter((v) => v !== null)] } },
    open: {
      rejects: true,
      on: context,
      args: { key: [key, bad.string] },
      options: { device: bad.other, signal: bad.other },
    },
    openTensors: {
      rejects: true,
      on: context,
      args: { key: [context.createTensorSet({}).share(), bad.string] },
      options: { device: bad.other, signal: bad.other },
    },
    loadTensors: {
      rejects: true,
      on: context,
      args: { path: [write(scratchFolder(), 'empty', encode([])), bad.string] },
      options: { type: bad.other, device: bad.other, signal: bad.other, onProgress: bad.function },
    },
    publish: { on: context, args: { name, key: [key, bad.string] } },
    lookup: {
      rejects: true,
      on: context,
      args: { name },
      options: waitOptions,
    },
    copy: {
      rejects: true,
      on: context,
      args: { source: [Buffer.alloc(8), bad.side], target: [memory.region(8, 8), bad.side] },
      options: transferOptions,
    },
    createLocalMemList: createList,
    createRemoteMemList: createList,
    put: listCall,
    get: listCall,
    region: { on: memory, args: { offset: index, byteLength: [8, bad.size] } },
    blocks: {
      on: memory,
      args: { byteLength },
      options: { offset: bad.size, stride: [0, ...bad.size], count: bad.size },
    },
    at: { on: memory.blocks(8), args: { index } },
    counter: { on: memory, args: { offset: index } },
    share: {
      on: memory,
      args: {},
      options: {
        access: bad.other,
        anyUser: bad.flag,
        onOpen: bad.function,
        onClose: bad.function,
      },
    },
    revoke: { rejects: true, on: memory, args: { key: [key, bad.string] } },
    add: {
      rejects: true,
      on: counter,
      args: { amount: [1n, bad.uint64] },
      options: { stream: transferOptions.stream },
    },
    wait: { ...wait, rejects: true },
    waitSync: wait,
  };
}

describe('bad input is INVALID_PARAM, and is named in the message', () => {
  const names = `allocate wrap detect freeBytes open copy createLocalMemList createRemoteMemList
    put get region blocks at counter share revoke add wait waitSync openTensors loadTensors publish lookup`.split(
    /\s+/,
  );

  for (const name of names) {
    it(`by ${name}`, async () => {
      const context = testContext();
      const { on, args, options, rejects } = callsOn(context)[name];
      const good = Object.values(args).map(([value]) => value);
      const before = context.stats();
      // An async call must reject. If it throws synchronously instead, the test fails.
      const refused = (values, named) =>
        rejects
          ? expectRejection(on[name](...values), 'INVALID_PARAM', named)
          : expectThrow(() => on[name](...values), 'INVALID_PARAM', named);

      for (const [i, [argument, [, values]]] of Object.entries(args).entries()) {
        for (const value of values) await refused(good.with(i, value), argument);
      }
      for (const [option, values] of Object.entries(options ?? {})) {
        for (const value of values) await refused([...good, { [option]: value }], option);
        const misspelt = option.slice(0, -1);
        await refused([...good, { [misspelt]: 1 }], `"${misspelt}"; did you mean "${option}"`);
      }
      for (const value of options ? [...notObjects, new AbortController().signal] : []) {
        await refused([...good, value], `options of ${name}`);
      }
      expect(context.stats()).to.deep.equal(before);

      const unset = Object.fromEntries(Object.keys(options ?? {}).map((key) => [key, undefined]));
      await on[name](...good, unset);
    });
  }

  it("by a list's position", () => {
    const context = testContext();
    const memory = context.allocate(8, kinds.host);
    for (const value of bad.region) {
      expectThrow(() => context.createLocalMemList([memory, value]), 'INVALID_PARAM', 'regions[1]');
      expectThrow(() => context.createRemoteMemList([null, value]), 'INVALID_PARAM', 'regions[1]');
    }
  });

  it('by createContext', () => {
    for (const value of notObjects) {
      expectThrow(() => createContext(value), 'INVALID_PARAM', 'options of createContext');
    }
    expectThrow(() => createContext({ transport: [] }), 'INVALID_PARAM', 'mean "transports"');
    expectThrow(() => createContext({ domain: [] }), 'INVALID_PARAM', 'mean "domains"');
  });
});
