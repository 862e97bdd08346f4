// Loading safetensors checkpoints.
import { execFileSync } from 'node:child_process';
import { mkdirSync, renameSync, rmSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect } from 'chai';
import { counts, nothing, openFiles } from '../guarantees/support/holds.js';
import { MiB, range, sized } from '../guarantees/support/sizes.js';
import { scratchFolder } from '../python/support/scratch.js';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { encode, fileOf, stored, storedTypes, write, writeShards } from './support/safetensors.js';

const { host } = sharedKinds;

async function expectTensors(context, set, tensors) {
  expect([...set.keys()]).to.have.members(tensors.map(({ name }) => name));
  for (const { name, dtype, shape, bytes } of tensors) {
    const tensor = set.get(name);
    expect([tensor.dtype, tensor.shape, tensor.offset % 256], name).to.deep.equal([
      storedTypes[dtype][1],
      shape,
      0,
    ]);
    expectBytes(await readBytes(context, tensor), bytes, name);
  }
}

const [a, b, c] = [stored('a', 'F32', [7, 3]), stored('b', 'U8', [301]), stored('c', 'I64', [])];

describe('loadTensors', () => {
  for (const [kind, where] of Object.entries(sharedKinds)) {
    it(`reads every dtype, shape and name, and aligns each tensor: ${kind}`, async () => {
      const names = [
        '',
        '__proto__',
        'constructor',
        '10',
        '2',
        'a/b "é😀"\n\0',
        'x'.repeat(70_000),
      ];
      const tensors = [
        ...names.map((name, i) => stored(name, 'U8', [i + 1])),
        ...Object.keys(storedTypes).map((dtype) => stored(dtype, dtype, [3, 4])),
        stored('large', 'BF16', [9 * MiB + 1]),
        stored('scalar', 'F64', []),
        stored('empty', 'F32', [0]),
        stored('odd pairs', 'F4', [2, 3]),
        ...range(9).map((i) => stored(`aligned ${i}`, 'F32', [MiB / 4])),
        ...range(9).map((i) => stored(`unaligned ${i}`, 'U8', [MiB + i + 1])),
        stored('last', 'I8', [5, 0, 2]),
      ];
      const metadata = { format: 'pt', ['__proto__']: 'é' };
      const path = write(scratchFolder(), 'any name.bin', encode(tensors, metadata));
      const [context, progress] = [testContext(), []];
      const set = await context.loadTensors(path, {
        ...where,
        onProgress: (...step) => progress.push(step),
      });
      expect(set.metadata).to.deep.equal(metadata);
      expect(set.memories.map(({ type }) => type)).to.deep.equal([where.type]);
      await expectTensors(context, set, tensors);

      const padded = Buffer.alloc(set.memories[0].byteLength);
      for (const { name, bytes } of tensors) bytes.copy(padded, set.get(name).offset);
      expectBytes(await readBytes(context, set.memories[0]), padded);
      const total = tensors.reduce((sum, { bytes }) => sum + bytes.length, 0);
      expect([progress[0], progress.at(-1)]).to.deep.equal([
        [0, total],
        [total, total],
      ]);
      expect(progress.length).to.be.above(10);

      set.release();
      await set.released;
      await eventually(() => expect(counts(context.stats())).to.deep.equal(nothing));
    });
  }

  it('reads a file with no tensors, and one with very many', async () => {
    const [context, folder] = [testContext(), scratchFolder()];
    expect((await context.loadTensors(write(folder, 'none', fileOf(' {}  ')))).size).to.equal(0);
    const count = sized({ quick: 20_000, full: 100_000 });
    const data = pattern(2 * count);
    const many = range(count).map((i) => ({
      name: `t${i}`,
      dtype: 'U16',
      shape: [],
      bytes: data.subarray(2 * i, 2 * i + 2),
    }));
    const set = await context.loadTensors(write(folder, 'many', encode(many, null)));
    const bytes = await readBytes(context, set.memories[0]);
    expectBytes(
      Buffer.concat([...set.values()].map(({ offset }) => bytes.subarray(offset, offset + 2))),
      data,
    );
  });

  it('finds shards by their index, their folder or a URL, through the links of a Hugging Face cache', async () => {
    const [context, cache] = [testContext(), scratchFolder()];
    const [blobs, snapshot] = ['blobs', 'snapshots/1f2e'].map((name) => join(cache, name));
    for (const folder of [blobs, snapshot]) mkdirSync(folder, { recursive: true });
    const shards = {
      'model-00001-of-00002.safetensors': [a, b],
      'model-00002-of-00002.safetensors': [c],
    };
    writeShards(blobs, shards, { total_size: 393 });
    for (const [i, name] of [...Object.keys(shards), 'model.safetensors.index.json'].entries()) {
      renameSync(join(blobs, name), join(blobs, `hash${i}`));
      symlinkSync(`../../blobs/hash${i}`, join(snapshot, name));
    }
    symlinkSync(snapshot, join(cache, 'current'));
    for (const path of [
      snapshot,
      `${snapshot}/`,
      join(cache, 'current'),
      join(snapshot, 'model.safetensors.index.json'),
      pathToFileURL(snapshot),
    ]) {
      const set = await context.loadTensors(path, host);
      expect(set.metadata).to.deep.equal({ format: 'pt', total_size: 393 });
      await expectTensors(context, set, [a, b, c]);
    }
  });

  it('reads an index as an editor saves it, and lets it choose between two copies of a tensor', async () => {
    const [context, folder] = [testContext(), scratchFolder()];
    mkdirSync(join(folder, 'part'));
    write(folder, '1.safetensors', encode([a, { ...b, bytes: pattern(301, 'old') }]));
    write(folder, 'part/2.safetensors', encode([b, c]));
    const index = { weight_map: { a: './1.safetensors', b: 'part/2.safetensors' } };
    write(
      folder,
      'unet.safetensors.index.json',
      `\ufeff${JSON.stringify(index, null, '\t').replaceAll('\n', '\r\n')}\r\n`,
    );
    write(folder, '._unet.safetensors.index.json', pattern(100));
    await expectTensors(context, await context.loadTensors(folder, host), [a, b, c]);
  });

  const entry = (offsets, more) => ({
    dtype: 'U8',
    shape: [offsets[1] - offsets[0]],
    data_offsets: offsets,
    ...more,
  });
  const lfsPointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${'ab'.repeat(32)}\nsize 4976698672\n`;
  const lengthOnly = (length) => Buffer.from(BigUint64Array.of(length, 0n).buffer);
  const badFiles = [
    ['is truncated', Buffer.of()],
    ['do not hold its header', encode([a]).subarray(0, 20)],
    ['do not hold its tensors', encode([a]).subarray(0, -1)],
    ['has 1 bytes after its last tensor', Buffer.concat([encode([a]), Buffer.of(0)])],
    ['Git LFS pointer', lfsPointer],
    ['GGUF', Buffer.concat([Buffer.from('GGUF\x03\0\0\0'), pattern(99)])],
    ['zip archive', Buffer.concat([Buffer.from('PK\x03\x04'), pattern(99)])],
    ['web page', '\n<!DOCTYPE html><title>Sign in</title>'],
    ['header length of 100000001 bytes', lengthOnly(100_000_001n), 'LIMIT'],
    ['header length of', lengthOnly(2n ** 64n - 1n), 'LIMIT'],
    ['not a JSON object', fileOf('{"a":')],
    ['not a JSON object', fileOf('[]')],
    ['in UTF-8', fileOf(Buffer.from('{"\xff":1}', 'latin1'))],
    ['"b" overlapping "a"', fileOf({ a: entry([0, 4]), b: entry([3, 7]) }, pattern(7))],
    ['overlapping', fileOf({ a: entry([0, 4]), b: entry([0, 4]) }, pattern(4))],
    ['gap before "b"', fileOf({ a: entry([0, 4]), b: entry([5, 7]) }, pattern(7))],
    [
      'gives "a" 4 bytes, and its dtype and shape need 16',
      fileOf({ a: entry([0, 4], { dtype: 'F32' }) }, pattern(4)),
    ],
    [
      'unknown dtype "F2"',
      fileOf({ a: entry([0, 4], { dtype: 'F2' }) }, pattern(4)),
      'UNSUPPORTED',
    ],
    [
      'lacks a valid dtype, shape or data_offsets for "a"',
      fileOf({ a: entry([0, 4], { shape: [-4] }) }),
    ],
    ['invalid shape for "a"', fileOf({ a: entry([0, 4], { shape: [2 ** 40, 2 ** 40] }) })],
    ['splits one', fileOf({ a: entry([0, 1], { dtype: 'F4', shape: [3] }) }, pattern(1))],
    ['__metadata__', fileOf({ __metadata__: 'pt' })],
  ];

  async function expectRefused(path, code, cause, named = path) {
    const context = testContext();
    const { message } = await expectRejection(context.loadTensors(path), code, cause);
    expect(message).to.include(JSON.stringify(named));
    expect(counts(context.stats())).to.deep.equal(nothing);
    expect(openFiles().filter((file) => file.startsWith(path))).to.deep.equal([]);
  }

  it('names a bad file and its fault, alone or as a shard', async () => {
    const folder = scratchFolder();
    writeShards(folder, { 'good.safetensors': [c], 'bad.safetensors': [a] });
    for (const [cause, bytes, code = 'INVALID_PARAM'] of badFiles) {
      const path = write(folder, 'bad.safetensors', bytes);
      await expectRefused(path, code, cause);
      await expectRefused(folder, code, cause, path);
    }
  });

  it('names a bad index, folder or path', async () => {
    const [outer, folder] = [scratchFolder(), scratchFolder()];
    const outside = write(outer, 'outside.safetensors', encode([a]));
    await expectRefused(join(folder, 'absent'), 'INVALID_PARAM', 'no such file');
    await expectRefused(folder, 'INVALID_PARAM', 'has no .safetensors file');
    execFileSync('mkfifo', [join(outer, 'pipe')]);
    await expectRefused(join(outer, 'pipe'), 'INVALID_PARAM', 'not a regular file');
    write(outer, 'another.safetensors', encode([b]));
    await expectRefused(outer, 'INVALID_PARAM', 'has 2 checkpoints');

    const [first, second] = [1, 2].map((n) => `m-0000${n}-of-00002.safetensors`);
    const index = writeShards(folder, { [first]: [a, c], [second]: [b, c] });
    for (const [cause, text, named = index] of [
      ['Git LFS pointer', lfsPointer],
      ['not a JSON object', '{"weight_map": {'],
      ['has no weight_map', '{"hidden_size": 8}'],
      ['names no file for "a"', { a: 1 }],
      ['outside its folder', { a: outside }],
      ['outside its folder', { a: `x/../../${outer.split('/').at(-1)}/outside.safetensors` }],
      ['does not say whether "c"', { a: first, b: second }],
      ['lacks "b"', { a: first, b: first }, join(folder, first)],
      ['no such file', { a: first, b: 'absent.safetensors' }, join(folder, 'absent.safetensors')],
    ]) {
      writeFileSync(index, typeof text === 'string' ? text : JSON.stringify({ weight_map: text }));
      await expectRefused(folder, 'INVALID_PARAM', cause, named);
    }
    for (const path of [index, join(folder, second)]) rmSync(path);
    await expectRefused(folder, 'INVALID_PARAM', 'has shards but no index');
    for (const path of ['', 7, new URL('https://localhost/model')])
      await expectRejection(testContext().loadTensors(path), 'INVALID_PARAM', 'path must be');
  });

  for (const kind of ['host', 'vmm']) {
    it(`leaves nothing allocated if it is stopped half way: ${kind}`, async () => {
      const bytes = encode([stored('large', 'U8', [48 * MiB])]);
      const controller = new AbortController();
      for (const [stop, expected, signal] of [
        [() => controller.abort(new Error('enough')), 'enough', controller.signal],
        [() => expect.fail('from onProgress'), 'from onProgress'],
        [(_, path) => truncateSync(path, 40 * MiB), 'changed while it was being read'],
        [(context) => context.release(), 'has been released'],
      ]) {
        const [context, path] = [testContext(), write(scratchFolder(), 'model', bytes)];
        const onProgress = (loaded) => loaded > 0 && stop(context, path);
        const error = await context
          .loadTensors(path, { ...sharedKinds[kind], signal, onProgress })
          .catch((error) => error);
        expect(error.message).to.include(expected);
        expect(counts(context.stats())).to.deep.equal(nothing);
        expect(openFiles()).to.not.include(path);
      }
    });
  }

  it('refuses a shard that is replaced after its header was read', async () => {
    const folder = scratchFolder();
    writeShards(folder, { 1: [a], 2: [b] });
    const replace = () =>
      renameSync(
        write(folder, 'new', encode([{ ...b, name: 'z' }], { format: 'pt' })),
        join(folder, '2'),
      );
    const loading = testContext().loadTensors(folder, {
      ...host,
      onProgress: (loaded) => loaded || replace(),
    });
    await expectRejection(loading, 'INVALID_PARAM', `${folder}/2" changed`);
  });
});
