import { AsyncLocalStorage } from 'node:async_hooks';
import { randomInt } from 'node:crypto';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { text } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { expect } from 'chai';
import { pattern } from '../support/bytes.js';
import { afterTest, owned, testContext } from '../support/cleanup.js';
import { expectRejection, expectThrow } from '../support/expectations.js';
import { Peer } from '../support/peer.js';

/** Returns a function that gives the events so far, once it has checked their durations. */
function listenTo(name) {
  const [events, started] = [[], performance.now()];
  const listener = (event) => events.push(event);
  subscribe(name, listener);
  afterTest(() => unsubscribe(name, listener));
  return () =>
    events.map(({ duration, ...rest }) => {
      expect(duration).to.be.within(0, performance.now() - started);
      return rest;
    });
}

describe('diagnostics_channel', () => {
  const byteLength = 2 * randomInt(1, 1000);

  it('publishes each allocation, and each that fails', async () => {
    const [context, events] = [testContext(), listenTo('memlane:allocate')];
    const { device } = owned(context.allocate(byteLength, { type: 'cuda', label: 'first' }));
    owned(await context.allocateAsync(byteLength, { type: 'host' }));
    const tooLarge = [2 ** 50, { type: 'host' }];
    const errors = [
      expectThrow(() => context.allocate(...tooLarge), 'NO_MEMORY'),
      await expectRejection(context.allocateAsync(...tooLarge), 'NO_MEMORY'),
    ];
    const onHost = { label: null, type: 'host', device: null, route: 'shm' };
    expect(events()).to.deep.equal([
      { label: 'first', type: 'cuda', device, byteLength, route: 'cuda_copy' },
      { ...onHost, byteLength },
      ...errors.map((error) => ({ ...onHost, byteLength: 2 ** 50, error })),
    ]);
  });

  it('publishes each open, and never its key', async () => {
    const [owner, context, events] = [testContext(), testContext(), listenTo('memlane:open')];
    const [gpu, host] = ['cuda', 'host'].map((type) => owner.allocate(byteLength, { type }));
    const set = owner.createTensorSet({
      a: gpu.tensor('uint8', [1]),
      b: host.tensor('uint8', [1]),
    });
    const key = gpu.share();
    owned(await context.open(key));
    owned(await context.openTensors(set.share()));
    await context.openChannel(owner.createChannel(64, { type: 'host' }).share());
    gpu.release();
    const error = await expectRejection(context.open(key), 'STALE_KEY');
    expect(events()).to.deep.equal([
      { kind: 'memory', type: 'cuda', byteLength, route: 'cuda_ipc' },
      { kind: 'tensor set', type: 'mixed', byteLength: 2 * byteLength, route: 'mixed' },
      { kind: 'channel', type: 'host', byteLength: 64, route: 'shm' },
      { kind: 'memory', error },
    ]);
    expect(inspect(events(), { depth: 9 })).not.to.include(key);
  });

  it('publishes each transfer with its route, before its promise settles', async () => {
    const [context, events] = [testContext(), listenTo('memlane:transfer')];
    const [gpu, host] = ['cuda', 'host'].map((type) => context.allocate(byteLength, { type }));
    const opened = await context.open(gpu.share());
    await context.copy(pattern(byteLength), gpu);
    expect(events()).to.have.lengthOf(1);
    const lists = [context.createLocalMemList([host]), context.createRemoteMemList([opened])];
    await context.get(...lists);
    await context.copy(host.tensor('uint8', [2, byteLength / 2]).permute(1, 0), gpu);
    const controller = new AbortController();
    const aborted = context.put(...lists, { signal: controller.signal });
    controller.abort('no longer wanted');
    await Promise.allSettled([aborted]);
    const error = 'no longer wanted';
    expect(events()).to.deep.equal([
      { call: 'copy', source: 'buffer', target: 'cuda', byteLength, route: 'cuda_copy' },
      { call: 'get', source: 'cuda', target: 'host', byteLength, route: 'cuda_ipc' },
      { call: 'copy', source: 'host', target: 'cuda', byteLength, route: 'cuda_copy' },
      { call: 'put', source: 'host', target: 'cuda', byteLength, route: 'cuda_ipc', error },
    ]);
  });

  it("publishes each copy of a batch in its own call's async context", async () => {
    const [context, storage, seen] = [testContext(), new AsyncLocalStorage(), []];
    const [from, to] = [0, 1].map(() => context.allocate(64, { type: 'cuda' }));
    const listener = ({ byteLength }) => seen.push([byteLength, storage.getStore()]);
    subscribe('memlane:transfer', listener);
    afterTest(() => unsubscribe('memlane:transfer', listener));
    afterTest(() => storage.disable());
    const copy = (n) => context.copy(from.region(8 * n, n), to.region(8 * n, n));
    await Promise.all([1, 2, 3].map((n) => storage.run(n, copy, n)));
    expect(seen.toSorted()).to.deep.equal([1, 2, 3].map((n) => [n, n]));
  });
});

describe('MEMLANE_LOG_LEVEL', () => {
  async function logAt(level) {
    const peer = new Peer({
      env: { MEMLANE_LOG_LEVEL: level, MEMLANE_TRANSPORTS: 'shm' },
      silent: true,
    });
    const stderr = text(peer.process.stderr);
    await peer.run(async ({ context }) => {
      const memory = context.allocate(100, { label: 'a\nb\x1b[2J\x9b' });
      const key = memory.share();
      await context.copy(Buffer.alloc(100), await context.open(key));
      memory.release();
      await context.open(key).catch(() => {});
    });
    await peer.finish();
    const lines = (await stderr).replace(/duration=\d+\.\d{3}ms/g, 'duration').split('\n');
    return lines.slice(0, -1).map((line) => line.replace(`memlane[${peer.process.pid}] `, ''));
  }

  it('logs the same events at debug, one line each, and none at info', async () => {
    const [debug, info] = await Promise.all([logAt('debug'), logAt('info')]);
    expect(debug.slice(0, 3)).to.deep.equal([
      'debug: allocate label="a\\nb\\u001b[2J\\u009b" type=host byteLength=100 route=shm duration',
      'debug: open kind=memory type=host byteLength=100 route=shm duration',
      'debug: transfer call=copy source=buffer target=host byteLength=100 route=shm duration',
    ]);
    expect(debug.slice(3).join('\n')).to.match(
      /^debug: open kind=memory duration error="STALE_KEY: .*new key"$/,
    );
    expect(info).to.deep.equal([]);
  });
});
