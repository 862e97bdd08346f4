import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { parseMemfdName } from '../../packages/cli/dist/testing.js';
import { output, temporaryFile } from '../../packages/cli/test/support/command.js';
import { granule, legacy } from '../cuda/support/foreign.js';
import { counts, nothing } from '../guarantees/support/holds.js';
import { PythonPeer } from '../python/support/python-peer.js';
import { owned, testContext } from '../support/cleanup.js';
import { expectRejection, expectThrow } from '../support/expectations.js';
import { encode, stored } from '../tensor-sets/support/safetensors.js';
import { holdingOf, pidsOf, ps, uniqueLabel } from './support/ps.js';

const vectors = JSON.parse(readFileSync(new URL('../vectors/memfd-names.json', import.meta.url)));

describe('a label', () => {
  it("is in the memfd's name in both languages, and comes back as text", async () => {
    const [context, python, prefix] = [testContext(), new PythonPeer(), uniqueLabel()];
    const longest = { label: 'é'.repeat(46), encoded: 'é'.repeat(46) };
    const cases = [...vectors.labels, longest];
    const labels = cases.map(({ label }) => prefix + label);
    expect(Buffer.byteLength(labels.at(-1))).to.equal(128);
    for (const label of labels) owned(context.allocate(8, { type: 'cuda', label }));
    await python.run('kept = [memlane.allocate(8, type="host", label=l) for l in labels]', {
      labels,
    });

    await new Promise(setImmediate);
    for (const pid of pidsOf(process, python)) {
      const maps = readFileSync(`/proc/${pid}/maps`, 'utf8');
      for (const { encoded } of cases) expect(maps).to.include(`,8,${prefix}${encoded}`);
    }
    expect((await ps(prefix)).map(({ label }) => label)).to.have.members([...labels, ...labels]);
    for (const text of [await output(['ps']), await output(['ps', '--json'])]) {
      expect(text).to.include(`${prefix}\\u001b[2J\\u007f\\u009b`);
      expect(text.replaceAll('\n', '')).not.to.match(/[\p{Cc}\u2028\u202e]/u);
    }
  });

  it('is read from the names of the test vectors, and from no other name', () => {
    for (const { name, fields } of vectors.names)
      expect(parseMemfdName(name)).to.deep.equal(fields);
    for (const name of vectors.ignored) expect(parseMemfdName(name), name).to.equal(undefined);
  });

  it("names channels' pools, pools for replies, loaded tensors and wrapped memory", async () => {
    const [context, python, label] = [testContext(), new PythonPeer(), uniqueLabel()];
    const named = (what) => ({ label: `${label} ${what}` });
    const channel = context.createChannel(4096, named('Node channel'));
    const wrapped = context.wrap(legacy(granule), 100, named('wrapped'));
    const file = temporaryFile(encode([stored('weights', 'F32', [64])]));
    owned(await context.loadTensors(file, named('loaded')));
    const key = await python.run(
      `
inbox = memlane.open_channel(key, reply_bytes=512, label=f"{label} Python replies")
opened = memlane.open(wrapped)
channel = memlane.create_channel(8192, type="host", label=f"{label} Python channel")
channel.share().key`,
      { key: channel.share(), wrapped: wrapped.share(), label },
    );
    await context.openChannel(key, { replyBytes: 256, ...named('Node replies') });

    const [ours, theirs] = [process.pid, python.process.pid];
    const both = pidsOf(process, python);
    expect(
      (await ps(label)).map((each) => [
        each.label.slice(label.length + 1),
        each.byteLength,
        ...holdingOf(each),
      ]),
    ).to.have.deep.members([
      ['Node channel', 4096, ours, 'holding', both],
      ['wrapped', 100, ours, 'holding', both],
      ['loaded', 256, ours, 'holding', [ours]],
      ['Node replies', 256, ours, 'holding', both],
      ['Python replies', 512, theirs, 'holding', both],
      ['Python channel', 8192, theirs, 'holding', both],
    ]);
  });

  it('is refused if it is not text, is too long, or is a key', async () => {
    const [context, other, python] = [testContext(), testContext(), new PythonPeer()];
    const key = other.createChannel(64, { type: 'host' }).share();
    const refusals = [
      [7, 'INVALID_PARAM', 'label must be a str'],
      ['a\ud800', 'INVALID_PARAM', 'surrogate'],
      [`for ${key}`, 'INVALID_PARAM', 'This label is a key'],
      ['x'.repeat(129), 'LIMIT', 'at most 128 bytes'],
      ['é'.repeat(65), 'LIMIT', 'at most 128 bytes'],
      ['%'.repeat(43), 'LIMIT', 'counts as 3'],
    ];
    const address = legacy(granule);
    for (const [label, code, message] of refusals) {
      const { stack } = expectThrow(() => context.allocate(8, { label }), code, message);
      expect(stack).not.to.include(key);
      expectThrow(() => context.createChannel(8, { label }), code, message);
      expectThrow(() => context.wrap(address, 8, { label }), code, message);
      await expectRejection(context.allocateAsync(8, { label }), code, message);
      await expectRejection(context.openChannel(key, { label }), code, message);
      await expectRejection(context.loadTensors('absent', { label }), code, message);
      for (const call of [
        'allocate(8',
        'create_channel(8',
        'open_channel(key',
        'share(None',
        'share_tensors({}',
      ])
        await expectRejection(
          python.run(`memlane.${call}, label=label)`, { key, label }),
          code,
          message,
        );
    }
    expect(counts(context.stats())).to.deep.equal(nothing);
  });
});
