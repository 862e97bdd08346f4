import { expect } from 'chai';
import { counts, nothing } from '../guarantees/support/holds.js';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { eventually, expectBytes, expectRejection } from '../support/expectations.js';
import { loopback, needsUcx, remoteContext } from './support/ucx.js';

const size = 600_000;

describe('a tensor set across a network', () => {
  needsUcx();

  async function sharedSet() {
    const owner = testContext({ listen: loopback });
    const tensors = {};
    for (const [kind, where] of Object.entries(sharedKinds)) {
      const memory = owner.allocate(size + 3, where);
      tensors[kind] = memory.tensor('uint8', [size], { offset: 3 });
      await owner.copy(pattern(size, kind), tensors[kind]);
    }
    return { owner, tensors, set: owner.createTensorSet(tensors, { metadata: { version: 2 } }) };
  }

  it('reaches every allocation over one link, by copies, lists and counters', async () => {
    const [{ owner, tensors, set }, context] = [
      await sharedSet(),
      remoteContext({ transports: ['shm', 'ucx'] }),
    ];
    const opened = await remoteContext().openTensors(set.share());
    expect(opened.metadata).to.deep.equal({ version: 2 });
    expect(opened.memories.map(({ type, transport }) => `${type} ${transport}`)).to.deep.equal([
      'host ucx',
      'cuda ucx',
      'cuda ucx',
    ]);
    expect(owner.stats().importers).to.equal(1);
    for (const [kind, tensor] of opened)
      expectBytes(await readBytes(context, tensor), pattern(size, kind));

    const source = context.allocate(3 * size);
    await context.copy(pattern(3 * size), source);
    await context.put(
      context.createLocalMemList(source.blocks(size)),
      context.createRemoteMemList([...opened.values()]),
    );
    const arrived = await Promise.all(
      Object.values(tensors).map((tensor) => readBytes(owner, tensor)),
    );
    expectBytes(Buffer.concat(arrived), pattern(3 * size));

    const counters = opened.memories.map((memory) => memory.counter(8));
    const values = await Promise.all(counters.map((counter) => counter.read()));
    expect(values).to.deep.equal(arrived.map((bytes) => bytes.readBigUInt64LE(5)));
    const waits = counters.map((counter, i) => counter.wait(values[i] + 2n));
    for (const [i, counter] of counters.entries())
      await Promise.all([counter.add(1n), set.memories[i].counter(8).add(1n)]);
    expect(await Promise.all(waits)).to.deep.equal(values.map((value) => value + 2n));
    expect(counters[2].waitSync(1n)).to.equal(values[2] + 2n);
  });

  it('is read-only if asked, and is lost with its owner', async () => {
    const [{ owner, set }, context] = [await sharedSet(), remoteContext()];
    const key = set.share({ access: 'read' });
    (await context.openTensors(key)).release();
    await eventually(() => expect(owner.stats().importers).to.equal(0));

    const opened = await context.openTensors(key);
    await expectRejection(context.copy(pattern(size), opened.get('vmm')), 'ACCESS_DENIED');
    set.release();
    await eventually(() => expect(opened.ownerGone.aborted).to.equal(true));
    await expectRejection(readBytes(context, opened.get('host')), 'PEER_GONE');
    opened.release();
    await opened.released;
    expect(counts(context.stats())).to.deep.equal(nothing);
  });
});
