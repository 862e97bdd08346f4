import { spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { expect } from 'chai';
import { listAllocations } from '../../packages/cli/dist/testing.js';
import {
  expectFailure,
  output,
  Run,
  temporaryFile,
} from '../../packages/cli/test/support/command.js';
import { granule, legacy, MiB } from '../cuda/support/foreign.js';
import { mappings, openFiles } from '../guarantees/support/holds.js';
import { PythonPeer } from '../python/support/python-peer.js';
import { sharedKinds } from '../support/bytes.js';
import { owned, testContext } from '../support/cleanup.js';
import { needsStandIn } from '../support/driver.js';
import { eventually } from '../support/expectations.js';
import { Peer, stopProcess } from '../support/peer.js';
import { holdingOf, pidsOf, ps, uniqueLabel } from './support/ps.js';

const rowsWith = (text, label) => text.split('\n').filter((line) => line.includes(label));

describe('memlane ps', () => {
  it('finds a leak in a Python worker, even while that is stopped', async () => {
    const [context, worker, label] = [testContext(), new PythonPeer(), uniqueLabel()];
    const memory = context.allocate(256 * MiB, { type: 'cuda', label });
    const key = memory.share();
    await worker.run('leak = [memlane.open(key)]', { key });
    const { pid } = worker.process;
    expect(memory.importers).to.deep.equal([{ pid, uid: process.geteuid() }]);
    memory.release();
    await memory.released;
    await stopProcess(worker.process);

    const text = await output(['ps']);
    const rows = rowsWith(text, label).map((row) => row.trim().split(/ {2,}/));
    expect(rows).to.have.lengthOf(1);
    const [owner, type, device, count, size, age, holders] = rows[0];
    expect(owner).to.match(new RegExp(`^${process.pid} .* \\(released\\)$`));
    expect([type, device, count, size]).to.deep.equal([
      'cuda',
      memory.device.busId,
      '1',
      '256 MiB',
    ]);
    expect(age).to.match(/^\d+ s$/);
    expect(holders).to.match(new RegExp(`^${pid} [^,]+$`));
    expect(text).to.include('only importers hold');

    worker.process.kill('SIGCONT');
    await worker.run('leak.pop().release()');
    await eventually(async () => expect(await ps(label)).to.deep.equal([]));
  });

  it("follows a Node owner's memory from before it is shared until after the owner has died", async () => {
    const [context, owner, label] = [testContext(), new Peer(), uniqueLabel()];
    const wanted = Object.entries({ ...sharedKinds, managed: { type: 'cuda-managed' } }).map(
      ([kind, options]) => [randomInt(1, MiB), { ...options, label: `${label} ${kind}` }],
    );
    const started = performance.now();
    const busId = await owner.run(async (scope, wanted) => {
      const [first, ...rest] = wanted;
      scope.all = [await scope.context.allocateAsync(...first)];
      scope.all.push(...rest.map((args) => scope.context.allocate(...args)));
      return scope.all[1].device.busId;
    }, wanted);
    const allocated = performance.now();
    const { pid } = owner.process;

    const unshared = await ps(label);
    expect(
      unshared.map(({ label, type, device, byteLength }) => [label, type, device, byteLength]),
    ).to.have.deep.members(
      wanted.map(([size, { label, type }]) => [label, type, type === 'host' ? null : busId, size]),
    );
    for (const each of unshared) expect(holdingOf(each)).to.deep.equal([pid, 'holding', [pid]]);

    const keys = await owner.run(({ all }) => all.slice(0, 2).map((memory) => memory.share()));
    for (const key of keys) owned(await context.open(key));
    await owner.stop();
    const asked = performance.now();
    const shared = await ps(label);
    const [least, most] = [asked - allocated, performance.now() - started];
    for (const { age } of shared) expect(age * 1000).to.be.within(least - 2, most + 2);
    const both = [pid, 'holding', pidsOf(owner, process)];
    const alone = [pid, 'holding', [pid]];
    expect(shared.map(holdingOf)).to.have.deep.members([both, both, alone, alone]);

    await owner.kill();
    const orphan = [pid, 'exited', [process.pid]];
    expect((await ps(label)).map((each) => [each.label, holdingOf(each)])).to.have.deep.members([
      [`${label} host`, orphan],
      [`${label} vmm`, orphan],
    ]);
  });

  it("lists a Python owner's memory, and the tensors of another library that it shares", async () => {
    const [context, owner, label] = [testContext(), new PythonPeer(), uniqueLabel()];
    const sizes = [0, 1, 2].map(() => randomInt(1, MiB));
    const keys = await owner.run(
      `
import raw_cuda
raw_cuda.use_gpu()
own = [memlane.allocate(n, type=kind, label=f"{label} {kind}") for n, kind in zip(sizes, ["host", "cuda"])]
array = raw_cuda.Array(raw_cuda.allocate(bytes(sizes[2])), (sizes[2],))
shares = [own[0].share(), own[1].share(), memlane.share(array, label=f"{label} array")]
[each.key for each in shares]`,
      { label, sizes },
    );
    const opened = [];
    for (const key of keys) opened.push(owned(await context.open(key)));
    const { busId } = opened[1].device;

    const listed = await ps(label);
    expect(
      listed.map(({ label, type, device, byteLength }) => [label, type, device, byteLength]),
    ).to.have.deep.members([
      [`${label} host`, 'host', null, sizes[0]],
      [`${label} cuda`, 'cuda', busId, sizes[1]],
      [`${label} array`, 'cuda', busId, sizes[2]],
    ]);
    for (const each of listed)
      expect(holdingOf(each)).to.deep.equal([owner.process.pid, 'holding', pidsOf(owner, process)]);
  });

  it('names the holders of each allocation of a large tensor set, in both directions', async () => {
    const [context, python, label] = [testContext(), new PythonPeer(), uniqueLabel()];
    // More than eight allocations have one doorbell.
    const memories = Array.from({ length: 9 }, () => context.allocate(64, { type: 'cuda', label }));
    memories.push(context.wrap(legacy(granule), 64, { label }));
    const set = context.createTensorSet(
      memories.map((each, i) => [`t${i}`, each.tensor('uint8', [64])]),
    );
    const key = await python.run(
      `
import raw_cuda
raw_cuda.use_gpu()
opened = memlane.open_tensors(key)
arrays = {name: raw_cuda.Array(raw_cuda.allocate(bytes(2 << 20)), (64,)) for name in "ab"}
shared = memlane.share_tensors(arrays, label=label)
shared.key`,
      { key: set.share(), label },
    );
    const theirs = owned(await context.openTensors(key));
    const [pid, both] = [python.process.pid, pidsOf(python, process)];
    expect((await ps(label)).map(holdingOf)).to.have.deep.members([
      ...Array(10).fill([process.pid, 'holding', both]),
      ...Array(2).fill([pid, 'holding', both]),
    ]);
    expect(
      rowsWith(await output(['ps']), label).map((row) => row.trim().split(/ {2,}/).slice(3, 5)),
    ).to.have.deep.members([
      ['10', '640 B'],
      ['2', '128 B'],
    ]);

    for (const each of [theirs, set, ...memories]) each.release();
    await python.run('opened.release(); del opened; shared.release(); del shared');
    await eventually(async () => expect(await ps(label)).to.deep.equal([]));
  });

  it('puts the row with the most bytes first', async () => {
    const [context, label] = [testContext(), uniqueLabel()];
    const sizes = { small: [100], large: [5000], many: [3000, 3000] };
    const held = Object.entries(sizes).flatMap(([name, each]) =>
      each.map((size) => context.allocate(size, { type: 'host', label: `${label} ${name}` })),
    );
    const rows = rowsWith(await output(['ps']), label);
    expect(rows.map((row) => row.split(' ').at(-1))).to.deep.equal(['many', 'large', 'small']);
    for (const memory of held) memory.release();
  });

  it('costs unshared GPU memory no fd', async function () {
    needsStandIn(this); // The real driver keeps fds of its own.
    const context = testContext();
    owned(context.allocate(8, { type: 'cuda', label: uniqueLabel() }));
    const label = uniqueLabel();
    owned(context.allocate(8, { type: 'cuda', label }));
    owned(context.allocate(8, { type: 'host', label }));
    await new Promise(setImmediate);
    expect(mappings().filter((line) => line.includes(label))).to.have.lengthOf(2);
    expect(openFiles().filter((name) => name.includes(label))).to.have.lengthOf(1);
  });

  it("shows no key, even one in a holder's command line, and takes a label from `share`", async () => {
    const label = uniqueLabel();
    const sharing = new Run(['share', temporaryFile('bytes'), '--type', 'host', '--label', label]);
    const [, key] = await sharing.printed('stdout', /^(.*)\n/);
    const holder = new Peer({ execArgv: [`--conditions=${key}`], env: { KEY: key } });
    await holder.run(async (scope, key) => void (scope.kept = await scope.context.open(key)), key);
    for (const text of [await output(['ps']), await output(['ps', '--json'])]) {
      expect(text).to.include(label).and.include(String(holder.process.pid));
      expect(text).not.to.include(key.slice(0, 12));
    }
  });

  it('gives the pid outside its container of an owner in a pid namespace', async function () {
    const unshare = ['--pid', '--kill-child', '--mount-proc'];
    const nested =
      spawnSync('unshare', [...unshare, 'true']).status === 0 &&
      spawnSync('grep', ['-q', 'NSpid', '/proc/self/status']).status === 0;
    if (!nested) this.skip();
    const label = uniqueLabel();
    const owner = new Peer({ execPath: 'unshare', execArgv: [...unshare, process.execPath] });
    const ownPid = await owner.run((scope, label) => {
      scope.kept = scope.context.allocate(8, { type: 'host', label });
      return process.pid;
    }, label);
    expect(ownPid).to.equal(1);
    const [pid, state, holders] = holdingOf((await ps(label))[0]);
    expect(pid).to.be.above(1);
    expect([state, holders]).to.deep.equal(['holding', [pid]]);
  });

  it('does not take a process that reuses its pid for the owner, and says if it cannot look', () => {
    const holder = {
      pid: 9,
      ownPid: 9,
      startTime: 1,
      name: 'a',
      memfds: new Set(['memlane:1,7,500,1,0,host,,8,']),
    };
    const stateBeside = (startTime, memfds) =>
      listAllocations([{ pid: 7, ownPid: 7, startTime, name: 'b', memfds }, holder], 0)[0].owner
        .state;
    expect(stateBeside(500, new Set())).to.equal('released');
    expect(stateBeside(501, new Set())).to.equal('exited');
    expect(stateBeside(500, null)).to.equal('hidden');
  });

  it('refuses an unknown flag', () => expectFailure(['ps', '--jsno'], 2, 'did you mean --json?'));
});
