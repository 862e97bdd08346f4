import { inspect } from 'node:util';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { counts, nothing } from '../../../tests/guarantees/support/holds.js';
import { pattern, readBytes, sharedKinds } from '../../../tests/support/bytes.js';
import { testContext } from '../../../tests/support/cleanup.js';
import {
  eventually,
  expectBytes,
  expectRejection,
  expectThrow,
  isPending,
} from '../../../tests/support/expectations.js';
import { Peer } from '../../../tests/support/peer.js';

async function someTensor(context, kind = 'host') {
  const memory = context.allocate(4096, sharedKinds[kind]);
  await context.copy(pattern(4096, kind), memory);
  return memory.tensor('float32', [32, 32]);
}

describe('a tensor set', () => {
  it('is a read-only map of the tensors that it was given, with a copy of its metadata', async () => {
    const context = testContext();
    const tensor = await someTensor(context);
    const entries = [
      ['w', tensor],
      ['row', tensor.slice(0, 1, 2)],
    ];
    const metadata = { step: [1] };
    for (const named of [
      entries,
      new Map(entries),
      Object.fromEntries(entries),
      context.createTensorSet(entries),
    ]) {
      const set = context.createTensorSet(named, { metadata });
      const visited = [];
      set.forEach((each, name) => visited.push([name, each]));
      for (const pairs of [[...set], [...set.entries()], visited])
        expect(pairs.flat()).to.have.ordered.members(entries.flat());
      expect([set.size, set.has('w'), set.has('size'), set.get('toString')]).to.deep.equal([
        2,
        true,
        false,
        undefined,
      ]);
      expect(set.memories).to.have.members([tensor.memory]);
      expect(set.metadata).to.deep.equal(metadata);
      expect(set.metadata.step).to.not.equal(metadata.step);
      expect(inspect(set)).to.include('size: 2');
      set.release();
      for (const use of [() => set.get('w'), () => [...set], () => set.share()])
        expectThrow(use, 'RELEASED', 'tensor set');
    }
    expectBytes(await readBytes(context, tensor), pattern(4096, 'host'));
  });

  it('names what it cannot hold or share', async () => {
    const context = testContext();
    const tensor = await someTensor(context);
    const slot = await context.createChannel(64, { type: 'host' }).reserve(8);
    const gone = await someTensor(context);
    gone.memory.release();
    const circular = {};
    circular.self = circular;
    for (const [args, cause, code = 'INVALID_PARAM'] of [
      [[tensor], 'tensors must be'],
      [['text'], 'tensors must be'],
      [[[tensor]], '[name, tensor]'],
      [[new Map([[1, tensor]])], "a tensor's name"],
      [[{ w: tensor.memory }], 'tensors["w"] must be a Tensor'],
      [
        [
          [
            ['w', tensor],
            ['w', tensor],
          ],
        ],
        'given twice',
      ],
      [[{ w: slot.region.tensor('uint8', [8]) }], "channel's pool", 'UNSUPPORTED'],
      [[{ tensor, gone }], 'memory has been released', 'RELEASED'],
      [[{}, { metadata: new Map() }], 'metadata must be'],
      [[{}, { metadata: circular }], 'JSON'],
      [[{}, { metaData: {} }], 'did you mean'],
    ]) {
      expectThrow(() => context.createTensorSet(...args), code, cause);
    }
    const opened = await context.openTensors(context.createTensorSet({ tensor }).share());
    expectThrow(() => opened.share(), 'UNSUPPORTED', 'pass listen to createContext');
  });

  it('has keys that each wrong call refuses by naming the right one', async () => {
    const context = testContext();
    const keys = {
      open: (await someTensor(context)).memory.share(),
      openChannel: context.createChannel(64, { type: 'host' }).share(),
      openTensors: context.createTensorSet({}).share(),
    };
    for (const [right, key] of Object.entries(keys)) {
      for (const wrong of Object.keys(keys).filter((call) => call !== right))
        await expectRejection(context[wrong](key), 'INVALID_KEY', `pass it to ${right}()`);
    }
  });

  for (const kind of Object.keys(sharedKinds)) {
    it(`keeps its memory for its keys, and is held by an importer's last list: ${kind}`, async () => {
      const [owner, importer] = [testContext(), testContext()];
      const tensor = await someTensor(owner, kind);
      const set = owner.createTensorSet({ tensor });
      const [key, other] = [set.share(), set.share({ access: 'read' })];
      tensor.memory.release();
      const opened = await importer.openTensors(key, { device: importer.devices[0] });
      expect(owner.stats()).to.include({ allocations: 1, importers: 1, importerBytes: 4096 });
      const list = importer.createRemoteMemList([opened.get('tensor')]);
      const [memory] = opened.memories;
      opened.release();
      expectThrow(() => memory.address, 'RELEASED');

      const revoking = set.revoke(key);
      await expectRejection(importer.openTensors(key), 'STALE_KEY');
      await expectRejection(owner.createTensorSet({}).revoke(other), 'INVALID_PARAM');
      (await importer.openTensors(other)).release();
      set.release();
      expect(await isPending(revoking)).to.equal(true);
      const copy = importer.allocate(4096, sharedKinds.host);
      const local = importer.createLocalMemList([copy]);
      await importer.get(local, list);
      expectBytes(Buffer.from(copy.arrayBuffer), pattern(4096, kind));
      for (const each of [list, local, copy]) each.release();
      await revoking;
      await eventually(() =>
        expect([owner, importer].map((each) => counts(each.stats()))).to.deep.equal([
          nothing,
          nothing,
        ]),
      );
    });
  }

  it('is collected once neither it nor a tensor of it is reachable', async () => {
    const [owner, importer] = [testContext(), testContext()];
    const key = owner.createTensorSet({ w: await someTensor(owner) }).share();
    const kept = [(await importer.openTensors(key)).get('w')];
    for (let i = 0; i < 3; i++) await sleep(10, globalThis.gc());
    expectBytes(await readBytes(importer, kept[0]), pattern(4096, 'host'));
    kept.pop();
    await eventually(() => expect((globalThis.gc(), owner.stats().importers)).to.equal(0));
  });

  it('leaves nothing mapped if its owner dies, or it is aborted, at any point of an open', async () => {
    const [context, outcomes] = [testContext(), new Set()];
    for (let round = 0; round < 4; round++) {
      const owner = new Peer();
      const key = await owner.run(({ context, sharedKinds }) => {
        const kinds = Array(20).fill(Object.values(sharedKinds)).flat();
        const named = kinds.map((kind, i) => [
          `${i}`,
          context.allocate(8, kind).tensor('uint8', [8]),
        ]);
        return context.createTensorSet(named).share();
      });
      const controller = new AbortController();
      const opening = context.openTensors(key, { signal: controller.signal });
      for (let turn = 0; turn < 15 * round; turn++) await new Promise(setImmediate);
      await owner.stop();
      if (round % 2) controller.abort({ code: 'aborted' });
      else void owner.kill();
      outcomes.add(
        await opening.then(
          (set) => set.release(),
          (error) => error.code,
        ),
      );
      await eventually(() => expect(counts(context.stats())).to.deep.equal(nothing));
    }
    outcomes.delete(undefined);
    expect([...outcomes]).to.have.members(['STALE_KEY', 'aborted']);
  });
});
