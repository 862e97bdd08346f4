// Intel's driver lets any process trace the one that starts it, so memlane starts it only if needed.
import { expect } from 'chai';
import { pattern } from '../support/bytes.js';
import { expectBytes } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { forMainLoaders, usualHandles } from './support/loaders.js';

const hasStarted = (peer) =>
  peer.run(async ({ load }) => (await load('stand-ins/ze/control.js')).callCount('zeInit') > 0);

async function useMemory({ context, pattern, readBytes }, options) {
  const memory = context.allocate(64, options);
  await context.copy(pattern(64), memory);
  const opened = await context.open(memory.share());
  const wrapped = context.wrap(memory.address, 64);
  const list = context.createLocalMemList([wrapped]);
  context.freeBytes(memory.device);
  return { type: memory.type, bytes: await readBytes(context, opened), list: list.address };
}

forMainLoaders('Level Zero starts on demand', (loader) => {
  const env = loader.env(usualHandles(loader));
  const peerWith = (more) => new Peer({ env: { ...env, ...more } });
  const noCuda = { CUDA_VISIBLE_DEVICES: '' };

  it('not for CUDA or host memory, but to list the devices', async () => {
    const peer = peerWith({ CUDA_VISIBLE_DEVICES: '0' });
    for (const [options, type] of [
      [{}, 'cuda'],
      [{ type: 'host' }, 'host'],
    ]) {
      const used = await peer.run(useMemory, options);
      expect(used.type).to.equal(type);
      expectBytes(used.bytes, pattern(64));
    }
    expect(await hasStarted(peer)).to.equal(false);

    const listed = await peer.run(({ context }) => ({
      devices: context.devices.length,
      domains: context.domains.map(({ name }) => name),
    }));
    expect(listed).to.eql({
      devices: 5,
      domains: ['cuda_copy', 'cuda_ipc', 'ze_copy', 'ze_ipc', 'shm', 'ucx'],
    });
    expect(await hasStarted(peer)).to.equal(true);
  });

  it('with no CUDA GPU, not for host memory, but for a default allocation', async () => {
    const peer = peerWith(noCuda);
    await peer.run(useMemory, { type: 'host' });
    expect(await hasStarted(peer)).to.equal(false);
    expect(await peer.run(({ context }) => context.allocate(8).type)).to.equal('ze-device');
  });

  it("for its type, for its key, and for another library's memory", async () => {
    const key = await peerWith().run(({ context }) =>
      context.allocate(8, { type: 'ze-host' }).share(),
    );
    const open = async ({ context }, key) => (await context.open(key)).type;
    expect(await peerWith().run(open, key)).to.equal('ze-host');

    const detected = await peerWith().run(async ({ context, load }) => {
      const { foreignMemory } = await load('ze/support/index.js');
      return context.detect(foreignMemory('ze-host', 4096)).type;
    });
    expect(detected).to.equal('ze-host');
  });
});
