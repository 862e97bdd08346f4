// Damaged safetensors files against the safetensors library, and damaged manifests in both languages.
import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import fc from 'fast-check';
import {
  decodeManifest,
  encodeManifest,
  formatKey,
  parseKey,
} from '../../packages/protocol/dist/testing.js';
import { nameAddress } from '../../packages/transport/dist/testing.js';
import { counts, nothing } from '../guarantees/support/holds.js';
import { seed, sized } from '../guarantees/support/sizes.js';
import { PythonPeer } from '../python/support/python-peer.js';
import { needsModules } from '../python/support/python.js';
import { scratchFolder } from '../python/support/scratch.js';
import { testContext } from '../support/cleanup.js';
import { entriesOf, fileOf, stored, storedTypes, write } from './support/safetensors.js';

const vectors = JSON.parse(readFileSync(new URL('../vectors/tensor-sets.json', import.meta.url)));
const numRuns = sized({ quick: 400, full: 10_000 });

const oddValue = fc.oneof(
  fc.integer({ min: -1, max: 40 }),
  fc.constantFrom(null, true, 0.5, 2 ** 53, 1e300, '', 'F32', 'float32', [], [0], [1, 2, 3], {}),
);

/** Replaces or removes one value somewhere in a copy of `json`. */
function damage(json, choices, value) {
  const copy = JSON.parse(JSON.stringify(json));
  let [parent, key] = [];
  for (let node = copy; node && typeof node === 'object' && choices.length > 0; node = node[key]) {
    const keys = Object.keys(node);
    if (keys.length === 0) break;
    [parent, key] = [node, keys[choices[0] % keys.length]];
    choices = choices.slice(1);
  }
  if (parent) parent[key] = value;
  return copy;
}

const damages = fc.tuple(
  fc.array(fc.nat(), { maxLength: 4 }),
  fc.option(oddValue, { nil: undefined }),
);

describe('the safetensors reader', () => {
  it('reads what the library reads, and otherwise fails by name', async function () {
    needsModules(this, 'safetensors');
    this.timeout(300_000);
    const [context, python, folder] = [testContext(), new PythonPeer(), scratchFolder()];
    await python.run(`
      import safetensors
      def by_library(data):
          try:
              read = [[name, t["dtype"], t["shape"], bytes(t["data"])] for name, t in safetensors.deserialize(data)]
          except safetensors.SafetensorError:
              return None
          # memlane's sizes end at 2^53, even on an axis of an empty tensor.
          return None if any(n >= 2**53 for _, _, shape, _ in read for n in shape) else read`);
    const tensor = fc
      .tuple(
        fc.string({ unit: 'binary', maxLength: 3 }),
        fc.constantFrom(...Object.keys(storedTypes)),
        fc.array(fc.constantFrom(0, 4, 8, 12), { minLength: 1, maxLength: 3 }),
      )
      .map((fields) => stored(...fields));
    const flips = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 1 });
    const outcomes = { read: 0, refused: 0 };

    const agree = async (tensors, [choices, value], flips, growth) => {
      const header = damage(Object.fromEntries(entriesOf(tensors)), choices, value);
      const whole = fileOf(header, Buffer.concat(tensors.map(({ bytes }) => bytes)));
      const data = Buffer.concat([whole], Math.max(whole.length + growth, 0));
      for (const [at, byte] of flips) data[at % data.length] = byte;
      const path = write(folder, 'fuzzed', data);
      const [expected, set] = await Promise.all([
        python.run('by_library(data)', { data }),
        context.loadTensors(path, { type: 'host' }).catch((error) => error),
      ]);
      outcomes[expected ? 'read' : 'refused']++;
      if (!expected) {
        expect(set).to.include({ name: 'MemlaneError' });
        expect(set.message).to.include(path);
      } else {
        expect(set, set.message).to.not.be.an('error');
        const bytesOf = ({ memory, offset, byteLength }) =>
          Buffer.from(memory.arrayBuffer, offset, byteLength);
        const read = [...set].map(([name, t]) => [name, t.dtype, t.shape, bytesOf(t)]);
        expect(read).to.have.deep.members(
          expected.map((fields) => fields.with(1, storedTypes[fields[1]][1])),
        );
        set.release();
        await set.released;
      }
      expect(counts(context.stats())).to.deep.equal(nothing);
    };
    const growth = fc.constantFrom(0, 0, 0, 0, 0, 0, 1, -1, -50);
    const tensors = fc.uniqueArray(tensor, { maxLength: 4, selector: ({ name }) => name });
    await fc.assert(fc.asyncProperty(tensors, damages, flips, growth, agree), { numRuns, seed });
    for (const count of Object.values(outcomes)) expect(count).to.be.above(numRuns / 20);
  });
});

describe("a tensor set's manifest, key and name", () => {
  async function pythonDecoder() {
    const python = new PythonPeer();
    await python.run(`
      from memlane._sets.manifest import decode_manifest
      def recode(text):
          try:
              return decode_manifest(text.encode()).encode().decode()
          except memlane.MemlaneError as error:
              return error.code`);
    return python;
  }

  function recode(text) {
    try {
      return encodeManifest(decodeManifest(Buffer.from(text))).toString();
    } catch (error) {
      expect(error).to.include({ name: 'MemlaneError' });
      return error.code;
    }
  }

  it('match the vectors in both languages', async () => {
    const python = await pythonDecoder();
    const text = JSON.stringify(vectors.manifest);
    expect([recode(text), await python.run('recode(text)', { text })]).to.deep.equal([text, text]);

    const source = `
      from memlane._keys.key_text import format_key, parse_key
      from memlane._names.address import address_of
      [format_key(parse_key(memoryKey), "tensor set"), *([a, s.hex()] for n in names for a, s in [address_of(n["name"], n["socketDir"], n["uid"])])]`;
    const expected = [
      vectors.key,
      ...vectors.names.map(({ address, secret }) => [address, secret]),
    ];
    const addresses = vectors.names.map(({ name, socketDir, uid }) =>
      nameAddress(name, socketDir, uid),
    );
    expect(await python.run(source, vectors)).to.deep.equal(expected);
    expect([
      formatKey(parseKey(vectors.memoryKey), 'tensor set'),
      ...addresses.map(({ address, secret }) => [address, secret.toString('hex')]),
    ]).to.deep.equal(expected);
  });

  it('is refused by both languages or by neither, when it is damaged', async () => {
    const python = await pythonDecoder();
    let refused = 0;
    const agree = async ([choices, value]) => {
      const text = JSON.stringify(damage(vectors.manifest, choices, value));
      const [here, there] = [recode(text), await python.run('recode(text)', { text })];
      expect(there === 'UNSUPPORTED', text).to.equal(here === 'UNSUPPORTED');
      if (here === 'UNSUPPORTED') refused++;
    };
    await fc.assert(fc.asyncProperty(damages, agree), { numRuns, seed });
    expect(refused).to.be.within(numRuns / 20, numRuns - numRuns / 20);
  });
});
