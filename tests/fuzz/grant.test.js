import { expect } from 'chai';
import fc from 'fast-check';
import { decodeAnswer } from '../../packages/transport/dist/testing.js';
import { header, messageKinds } from '../guarantees/support/clients.js';
import { counts, nothing } from '../guarantees/support/holds.js';
import { kinds } from '../guarantees/support/peers.js';
import { grantFor, poseAsOwner } from '../guarantees/support/pose.js';
import { pattern, readBytes } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import { eventually } from '../support/expectations.js';
import { nearTo, runs, withOtherFields } from './mutations.js';

describe('fuzzing the grant parser', () => {
  it('any answer gives a typed error, or a valid grant with the right seal', () => {
    const seal = pattern(8);
    const start = Buffer.concat([header(messageKinds.grant), seal]);
    const description = {
      domain: 'shm',
      type: 'host',
      byteLength: 4096,
      access: 'read',
      needsOwner: false,
      offset: 0,
      details: {},
    };
    const encode = (value) => Buffer.concat([start, Buffer.from(JSON.stringify(value))]);
    const answers = fc.oneof(
      fc.uint8Array(),
      nearTo(start),
      nearTo(encode(description)),
      fc.jsonValue().map(encode),
      withOtherFields(description).map(encode),
    );

    let accepted = 0;
    const isSound = (bytes) => {
      let grant;
      try {
        grant = decodeAnswer({ bytes, descriptors: [] }, { seal });
      } catch (error) {
        expect(error.name, error.stack).to.equal('MemlaneError');
        expect(error.code).to.be.oneOf(['STALE_KEY', 'ACCESS_DENIED', 'LIMIT', 'UNSUPPORTED']);
        return;
      }
      accepted++;
      const { offset, key } = grant;
      expect(Buffer.from(bytes.subarray(0, 16))).to.deep.equal(start);
      expect([offset, key.byteLength].every(Number.isSafeInteger)).to.equal(true);
      expect(offset).to.be.within(0, key.byteLength - 1);
      expect(key.access).to.be.oneOf(['read', 'read-write']);
      expect(key.details).to.be.an('object');
    };
    fc.assert(fc.property(answers, isSound), runs(3000));
    expect(accepted).to.be.above(0);
  });

  for (const [name, kind] of kinds) {
    it(`an altered grant of ${name} memory is refused, or opens readable bytes`, async function () {
      if (name !== 'host') needsStandIn(this);
      const context = testContext();
      const real = await grantFor(testContext().allocate(4096, kind).share());
      const keyFor = poseAsOwner();
      const grants = fc.record({
        description: withOtherFields(real.description),
        descriptors: fc.oneof(
          { arbitrary: fc.constant(real.descriptors), weight: 4 },
          {
            arbitrary: fc.array(fc.constantFrom(...real.descriptors), { maxLength: 3 }),
            weight: 1,
          },
        ),
      });

      const seen = new Set();
      const opensOrRefuses = async (grant) => {
        const memory = await context.open(keyFor(grant)).catch((error) => {
          expect(error.name, error.stack).to.equal('MemlaneError');
        });
        seen.add(memory ? 'opened' : 'refused');
        if (!memory) return;
        expect(await readBytes(context, memory.region(memory.byteLength - 1))).to.have.length(1);
        memory.release();
        await memory.released;
      };
      await fc.assert(fc.asyncProperty(grants, opensOrRefuses), runs(200));
      expect([...seen]).to.have.members(['opened', 'refused']);
      await eventually(() => expect(counts(context.stats())).to.deep.equal(nothing));
    });
  }
});
