import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect } from 'chai';
import {
  expectHoldsNothing,
  expectPattern,
  peerUnder,
  readIn,
  shareIn,
} from '../guarantees/support/peers.js';
import { sized } from '../guarantees/support/sizes.js';
import { sharedKinds } from '../support/bytes.js';
import { eventually, expectRejection } from '../support/expectations.js';
import { twoMachines, whyNoNamespaces } from './support/machines.js';
import { needsUcx, shareZeros, skipWhile, withContext } from './support/ucx.js';

const { host, vmm } = sharedKinds;
const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

async function setUp(listenOn = () => ({})) {
  const [there, here] = await twoMachines();
  const options = { peerTimeout: 2000 };
  const owner = await withContext(peerUnder(there.enter), { ...options, listen: listenOn(there) });
  return { there, here, owner, importer: await withContext(peerUnder(here.enter), options) };
}

const keyCount = 200;

/**
 * Has the importer open many keys on one link. One has a wait, one never stops copying, and the
 * rest are idle.
 */
function openMany(importer, key) {
  return importer.run(
    async (scope, key, length) => {
      const { context } = scope;
      const [waiting, busy, ...idle] = await Promise.all(
        Array.from({ length }, () => context.open(key)),
      );
      const copyForever = async () => {
        for (;;) await context.copy(Buffer.alloc(busy.byteLength), busy);
      };
      const gone = idle.map(
        ({ ownerGone }) =>
          new Promise((_, reject) => (ownerGone.onabort = () => reject(ownerGone.reason))),
      );
      scope.held = idle;
      scope.errors = Promise.all(
        [...gone, waiting.counter(0).wait(1n), copyForever()].map((promise) =>
          promise.catch(({ code, message }) => `${code}: ${message}`),
        ),
      );
    },
    key,
    keyCount,
  );
}

const importersOf = (owner) => owner.run(({ context }) => context.stats().importers);

describe('two network namespaces', () => {
  needsUcx();
  skipWhile(whyNoNamespaces);

  // domain.test.js runs all of it over loopback.
  const { part, grep, minTests } = sized({
    quick: { part: 'a part of ', grep: "^the ucx domain with another machine's vmm", minTests: 12 },
    full: { part: '', grep: '.', minTests: 50 },
  });

  it(`pass ${part}the domain suite between them`, async function () {
    this.timeout(Math.max(this.timeout(), 180_000));
    const [there, here] = await twoMachines();
    const mocha = [
      process.execPath,
      inRepository('node_modules/mocha/bin/mocha.js'),
      '--reporter',
      'json',
      '--grep',
      grep,
    ];
    const [command, ...args] = [
      ...here.enter,
      ...mocha,
      inRepository('tests/network/domain.test.js'),
    ];
    const TEST_OWNER_MACHINE = JSON.stringify({ enter: there.enter, host: there.address });
    const options = { env: { ...process.env, TEST_OWNER_MACHINE } };
    const { stdout } = await promisify(execFile)(command, args, options).catch((error) => error);
    const { stats, failures } = JSON.parse(stdout);
    expect(failures).to.deep.equal([]);
    expect(stats.passes).to.equal(stats.tests).and.be.above(minTests);
  });

  for (const [family, listenOn] of Object.entries({
    'all addresses': () => ({}),
    IPv6: ({ address6 }) => ({ host: `[${address6}]` }),
  })) {
    it(`share with listen as the only change, on ${family}`, async () => {
      const { there, owner, importer } = await setUp(listenOn);
      const listening = await owner.run(({ context }) => context.listening);
      expect(listening.host).to.equal(family === 'IPv6' ? there.address6 : there.address);
      for (const [name, kind] of Object.entries({ host, vmm }))
        expectPattern(await readIn(importer, await shareIn(owner, name, kind)), name);
    });
  }

  it('carry 4,096 small scattered blocks in few packets', async () => {
    const { here, owner, importer } = await setUp();
    const packets = () =>
      Number(
        /cable:(?:\s+\d+){9}\s+(\d+)/.exec(readFileSync(`/proc/${here.pid}/net/dev`, 'utf8'))[1],
      );
    await importer.run(
      async (scope, key) => {
        const { context } = scope;
        scope.remote = context.createRemoteMemList(
          (await context.open(key)).blocks(16, { stride: 64 }),
        );
        scope.local = context.createLocalMemList(context.allocate(4096 * 16).blocks(16));
      },
      await shareZeros(owner, 4096 * 64, host),
    );
    const before = packets();
    await importer.run(({ context, local, remote }) => context.put(local, remote));
    expect(packets() - before).to.be.within(1, 200);
  });

  it('tell the importer of a killed owner', async () => {
    const { owner, importer } = await setUp();
    await openMany(importer, await shareZeros(owner, 16 << 20, vmm));
    await owner.kill();
    for (const error of await importer.run(({ errors }) => errors))
      expect(error).to.match(/^PEER_GONE: .* has died/);
  });

  it('tell the owner of a killed importer', async () => {
    const { owner, importer } = await setUp();
    await openMany(importer, await shareZeros(owner, 16 << 20, vmm));
    expect(await importersOf(owner)).to.equal(keyCount);
    await importer.kill();
    await eventually(async () => expect(await importersOf(owner)).to.equal(0));
  });

  it('tell both of a cut link, and the key opens again when it is restored', async () => {
    const { there, owner, importer } = await setUp();
    const key = await shareZeros(owner, 16 << 20, host);
    await openMany(importer, key);
    there.ip('link set cable down');
    for (const error of await importer.run(({ errors }) => errors))
      expect(error).to.match(/^PEER_GONE: .* peerTimeout/);
    await eventually(async () => expect(await importersOf(owner)).to.equal(0));

    there.ip('link set cable up');
    expect(await eventually(() => readIn(importer, key))).to.have.lengthOf(16 << 20);
    await owner.run(({ memory }) => memory.release());
    await expectHoldsNothing(owner);
  });

  it('say why an owner cannot be reached, or cannot listen', async () => {
    const { here, there, owner, importer } = await setUp(() => ({ advertise: '10.9.9.9' }));
    here.ip('route delete default');
    const key = await shareZeros(owner, 8, host);
    await expectRejection(
      readIn(importer, key),
      'UNREACHABLE',
      /10\.9\.9\.9:\d+ .*listen\.advertise/,
    );
    await expectRejection(
      withContext(importer, { listen: { host: there.address } }),
      'INVALID_PARAM',
      'this machine has no such address',
    );
  });
});
