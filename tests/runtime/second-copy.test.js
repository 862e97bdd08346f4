import { cpSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { createContext } from '@memlane/protocol';
import { Topology } from '@memlane/topology';
import { Pairs } from '@memlane/transport';
import { expect } from 'chai';
import { pattern, readBytes, sharedKinds } from '../support/bytes.js';
import { owned, testContext } from '../support/cleanup.js';
import { expectBytes, expectRejection } from '../support/expectations.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const files = {
  native: ['native', 'dist', 'kernels', 'build/Release/memlane.node'],
  topology: ['packages/topology', 'dist'],
  transport: ['packages/transport', 'dist'],
  protocol: ['packages/protocol', 'dist'],
};

/** Installs the built packages, with their own addon, in `folder`, and imports them. */
function install(folder) {
  // The copy finds its own packages first, and its other dependencies in the folder above.
  symlinkSync(join(root, 'node_modules'), join(folder, 'node_modules'));
  const target = (name) => join(folder, 'copy/node_modules/@memlane', name);
  for (const [name, [source, ...paths]] of Object.entries(files)) {
    for (const path of ['package.json', ...paths])
      cpSync(join(root, source, path), join(target(name), path), { recursive: true });
  }
  const load = (name) => import(pathToFileURL(join(target(name), 'dist/index.js')));
  return Promise.all([load('protocol'), load('transport')]);
}

const rejection = async (action) => action();

describe('with a second copy of memlane in the process', () => {
  let folder, protocol, transport, context, other;
  before(async () => {
    folder = mkdtempSync(join(tmpdir(), 'memlane-'));
    [protocol, transport] = await install(folder);
  });
  after(() => rmSync(folder, { recursive: true }));
  beforeEach(() => {
    context = testContext();
    other = owned(protocol.createContext());
  });

  const expectNamed = (action) =>
    expectRejection(rejection(action), 'INVALID_PARAM', /second copy of memlane.*npm ls memlane/);

  it("the error for one of that copy's objects names the cause and the cure", async () => {
    const [ours, theirs] = [context, other].map((each) => each.allocate(64, sharedKinds.host));
    const { device } = other.allocate(64, sharedKinds.vmm);
    const remote = context.createRemoteMemList([ours]);
    for (const view of [theirs, theirs.region(8), theirs.counter(0)]) {
      await expectNamed(() => context.copy(view, ours));
      await expectNamed(() => context.createLocalMemList([view]));
    }
    await expectNamed(() => context.copy(ours, ours, { notify: theirs.counter(0) }));
    await expectNamed(() => context.createLocalMemList(theirs.blocks(8)));
    await expectNamed(() => context.createLocalMemList([theirs.blocks(8)]));
    await expectNamed(() => context.put(other.createLocalMemList([theirs]), remote));
    await expectNamed(() => context.copy(pattern(64), ours, { stream: other.createStream() }));
    await expectNamed(() => context.allocate(64, { device }));
    const slot = await other.createChannel(4096, sharedKinds.host).reserve(8);
    await expectNamed(() => context.createChannel(4096, sharedKinds.host).send(slot));
    await expectNamed(() => createContext({ domains: [other.domains[0]] }));
  });

  it("so does the error for one of its transport layer's objects", async () => {
    const [ours] = context.domains;
    const theirs = other.allocate(64, sharedKinds.host);
    const list = other.createLocalMemList([theirs]).resource;
    const pairs = owned(new transport.Pairs({ list }, { list }));
    await expectNamed(() => ours.copy(theirs.extent, pattern(64)));
    await expectNamed(() => new Pairs({ list }, { list }));
    await expectNamed(() => ours.copyList(pairs));
  });

  it('no second copy is blamed for an object of this one, or of another library', async () => {
    const memory = context.allocate(64, sharedKinds.host);
    const device = new Topology().findByBusId(context.allocate(64, sharedKinds.vmm).device.busId);
    for (const action of [
      () => context.copy(new WebAssembly.Memory({ initial: 1 }), memory),
      () => context.copy(pattern(64), memory, { stream: process.stdout }),
      () => context.copy(pattern(64), memory, { notify: memory }),
      () => context.copy(memory.blocks(8), memory),
      () => context.allocate(64, { device }),
    ]) {
      const { message } = await expectRejection(rejection(action), 'INVALID_PARAM');
      expect(message).not.to.include('second copy');
    }
  });

  for (const name of ['host', 'vmm']) {
    it(`its ${name} key opens`, async () => {
      const memory = other.allocate(4096, sharedKinds[name]);
      await other.copy(pattern(4096), memory);
      expectBytes(await readBytes(context, await context.open(memory.share())), pattern(4096));
    });
  }

  it('its legacy key is refused with the cause and the cure', async () => {
    const key = other.allocate(4096, sharedKinds.legacy).share();
    await expectRejection(context.open(key), 'UNSUPPORTED', /second copy of memlane.*"vmm"/);
  });
});
