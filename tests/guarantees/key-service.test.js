import { execFileSync } from 'node:child_process';
import { expect } from 'chai';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { testContext } from '../support/cleanup.js';
import { withoutGpu } from '../support/driver.js';
import { eventually, expectRejection, isPending } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { addressOf, Client, messageKinds, requestFor, serve } from './support/clients.js';
import { counts, nothing, openFiles } from './support/holds.js';
import { expectPattern, kinds, shareIn } from './support/peers.js';
import { range } from './support/sizes.js';

const importersOf = (owner) => owner.run(({ context }) => context.stats().importers);

describe('an owner', () => {
  it('that is stopped makes open TIMED_OUT, and serves again once resumed', async () => {
    const [owner, hasty, patient] = [new Peer(), testContext({ openTimeout: 50 }), testContext()];
    const keys = await Promise.all(kinds.map(([name, kind]) => shareIn(owner, name, kind)));
    await owner.stop();
    for (const key of keys) await expectRejection(hasty.open(key), 'TIMED_OUT', 'resume it');
    expect(counts(hasty.stats())).to.deep.equal(nothing);

    const opening = Promise.all(keys.map((key) => patient.open(key)));
    expect(await isPending(opening)).to.equal(true);
    owner.process.kill('SIGCONT');
    for (const [i, memory] of (await opening).entries()) {
      expectPattern(await readBytes(patient, memory), kinds[i][0]);
    }
    await eventually(async () => expect(await importersOf(owner)).to.equal(keys.length));
  });

  it('that is killed while stopped makes a pending open STALE_KEY', async () => {
    const owner = new Peer({ env: withoutGpu });
    const key = await shareIn(owner, 'memory');
    await owner.stop();
    await Promise.all([expectRejection(testContext().open(key), 'STALE_KEY'), owner.kill()]);
  });

  it('serves its keys while its JavaScript is blocked', async () => {
    const [owner, context] = [new Peer(), testContext()];
    const keys = await Promise.all(kinds.map(([name, kind]) => shareIn(owner, name, kind)));
    const gateKey = await owner.run((scope) => {
      scope.gate = scope.context.allocate(16, { type: 'host' });
      return scope.gate.share();
    });
    const gate = await context.open(gateKey);
    const blocked = owner.run(({ gate }) => {
      const words = new BigUint64Array(gate.arrayBuffer);
      for (words[0] = 1n; Atomics.load(words, 1) === 0n;);
    });
    await gate.counter(0).wait(1n);
    for (const [i, key] of keys.entries()) {
      expectPattern(await readBytes(context, await context.open(key)), kinds[i][0]);
    }
    await gate.counter(8).add(1n);
    await blocked;
  });
});

describe("a faulty client of an owner's key service", () => {
  let owner, key, context;

  beforeEach(async () => {
    owner = new Peer({ env: withoutGpu });
    key = await shareIn(owner, 'memory', sharedKinds.host);
    context = testContext();
  });

  const expectKeyOpens = async () =>
    expectPattern(await readBytes(context, await context.open(key)), 'memory');

  it('blocks no other client by being silent, and is served when it does ask', async () => {
    const silent = range(100).map(() => new Client(addressOf(key)));
    await expectKeyOpens();
    expect(await importersOf(owner)).to.equal(1);
    expect((await silent[0].send(requestFor(key)).receive()).kind).to.equal(messageKinds.grant);
  });

  it("blocks no other client when silent ones use all the owner's fds", async () => {
    execFileSync('prlimit', [`--pid=${owner.process.pid}`, '--nofile=64:']);
    range(100).forEach(() => new Client(addressOf(key)));
    await expectKeyOpens();
  });

  it('blocks no other client by never reading, or by sending more after its grant', async () => {
    const deaf = range(20).map(() => new Client(addressOf(key)).send(requestFor(key)));
    for (const client of deaf) for (let i = 0; i < 5; i++) client.send(pattern(1000, i));
    await expectKeyOpens();
    expect(await importersOf(owner)).to.equal(21);
    await owner.run(({ memory }) => (memory.release(), memory.released));
    for (const client of deaf) client.close();
    await eventually(async () => expect(await importersOf(owner)).to.equal(1));
  });

  it('gets nothing for a request in pieces or garbage, and leaks nothing', async () => {
    const before = openFiles(owner.process.pid).length;
    const request = requestFor(key);
    const attempts = [
      [request.subarray(0, 8), request.subarray(8)],
      [pattern(100_000), request],
    ];
    for (const messages of attempts) {
      const client = new Client(addressOf(key));
      for (const message of messages) client.send(message);
      const { kind, descriptors } = await client.receive();
      expect({ kind, descriptors }).to.deep.equal({
        kind: messageKinds.malformed,
        descriptors: [],
      });
      expect((await client.receive()).bytes).to.have.length(0);
    }
    await eventually(() => expect(openFiles(owner.process.pid)).to.have.length(before));
    await expectKeyOpens();
  });
});

describe('a connection that stays silent', () => {
  it('is closed after a timeout', async () => {
    const address = `\0memlane-test-${process.pid}`;
    serve(address, { silence: 20 });
    expect((await new Client(address).receive()).bytes).to.have.length(0);
  });
});
