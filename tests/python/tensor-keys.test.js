// Node opens the keys of Python's tensors, and checks descriptions against tests/vectors.
import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { dtypeNames } from '../../packages/protocol/dist/testing.js';
import { decodeAnswer } from '../../packages/transport/dist/testing.js';
import { grantFor, poseAsOwner } from '../guarantees/support/pose.js';
import { pattern, readBytes } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { expectBytes, expectRejection, expectThrow } from '../support/expectations.js';
import { PythonPeer } from './support/python-peer.js';
import { inRepository } from './support/python.js';

const vectors = JSON.parse(readFileSync(inRepository('tests/vectors/tensors.json'), 'utf8'));
const data = pattern(8192);

describe("The key of Python's tensor, in Node", () => {
  for (const type of ['host', 'cuda']) {
    it(`gives a ${type} tensor and the bytes that it spans, which outlive their owner`, async () => {
      const [context, python] = [testContext(), new PythonPeer()];
      const [keys, elements] = await python.run(
        `
        memory = memlane.allocate(len(data), type=type)
        memory.write(data)
        views = [memory.view(**each["tensor"], offset=each["offset"]) for each in valid]
        [memlane.share(view, access="read").key for view in views], [view.read() for view in views]`,
        { data, type, valid: vectors.valid },
      );
      const memories = await Promise.all(keys.map((key) => context.open(key)));
      await python.kill();
      for (const [i, { name, offset, byteLength, tensor }] of vectors.valid.entries()) {
        const [memory, span] = [memories[i], data.subarray(offset, offset + byteLength)];
        expect([memory.type, memory.byteLength], name).to.deep.equal([type, byteLength]);
        expectBytes(await readBytes(context, memory), span);
        if (type === 'host') expectBytes(Buffer.from(memory.arrayBuffer), span);
        const { dtype, shape, strides } = memory.tensor();
        expect({ dtype, shape, strides }, name).to.deep.equal(tensor);
        expectBytes(await readBytes(context, memory.tensor()), elements[i]);
      }
    });
  }

  it('opens as bytes, but gives no tensor, if its description is wrong or absent', async () => {
    const [context, keyFor] = [testContext(), poseAsOwner()];
    const own = context.allocate(vectors.unreadableByteLength, { type: 'host' });
    const real = await grantFor(own.share());
    for (const { tensor } of vectors.unreadable) {
      const description = { ...real.description, tensor };
      const memory = await context.open(keyFor({ ...real, description }));
      expectThrow(() => memory.tensor(), 'UNSUPPORTED', 'cannot be read');
    }
    for (const memory of [own, await context.open(own.share())])
      expectThrow(() => memory.tensor(), 'INVALID_PARAM', "tensor's key");
  });

  it("may have any of Python's dtypes, in runs of whole bytes", () => {
    const memory = testContext().allocate(128, { type: 'host' });
    const table = dtypeNames.map((name) => [name, memory.tensor(name, [8]).array.byteLength]);
    expect(table).to.deep.equal(vectors.dtypes.map(({ name, bits }) => [name, bits]));
    const packed = memory.tensor('float4_e2m1fn', [3, 6]);
    expect(packed.slice(1, 2, 6)).to.include({ offset: 1, byteLength: 6 });
    const splits = [
      () => packed.slice(1, 1, 3),
      () => packed.permute(1, 0),
      () => packed.blocks(1),
    ];
    for (const split of splits) expectThrow(split, 'INVALID_PARAM', 'packed');
  });

  it('is refused if its grant is malformed', async () => {
    const [context, keyFor] = [testContext(), poseAsOwner()];
    const real = await grantFor(context.allocate(4096, { type: 'host' }).share());
    const seal = pattern(8);
    for (const { version, fields } of vectors.malformedGrants) {
      const description = { ...real.description, ...fields };
      // Node's key service sends only version 1, and only the domain reads the details.
      if (fields.details) {
        await expectRejection(context.open(keyFor({ ...real, description })), 'UNSUPPORTED');
        continue;
      }
      const parts = ['MLKS', [version, 0, 2, 0], seal, JSON.stringify(description)];
      const bytes = Buffer.concat(parts.map((part) => Buffer.from(part)));
      expectThrow(() => decodeAnswer({ bytes, descriptors: [] }, { seal }), 'UNSUPPORTED');
    }
  });
});
