import { expect } from 'chai';
import { pattern, readBytes, shuffled } from '../../support/bytes.js';
import { testContext } from '../../support/cleanup.js';
import { eventually, expectBytes, isPending } from '../../support/expectations.js';
import { compareWithLoop, memoryBytes } from '../../support/tensors.js';
import { resume } from '../../stand-ins/ze/control.js';
import { countCalls, device, filled, gpusOf, pauseWork } from '../support/index.js';

/** Every place that memory can be (its type and device), as options of `allocate`. */
function placesIn(context) {
  const gpus = gpusOf(context);
  return [
    ...gpus.map((gpu) => ({ ...device, device: gpu })),
    ...[gpus[0], gpus[3]].map((gpu) => ({ type: 'ze-host', device: gpu })),
    ...['ze-managed', 'host', 'cuda', 'cuda-managed'].map((type) => ({ type })),
  ];
}

const nameOf = (...places) => places.map(({ type, device }) => `${type} ${device}`).join(' to ');

describe('transfers with Level Zero memory', () => {
  it('move random tensors as a plain loop does', async () => {
    const context = testContext();
    const [first, second, host] = [device, device, { type: 'host' }].map((kind) =>
      context.allocate(memoryBytes, kind),
    );
    await compareWithLoop(context, first, second, { runs: 5 });
    await compareWithLoop(context, host, first, { runs: 5 });
  });

  it('copy between any two places, and notify a counter in the target', async () => {
    const context = testContext();
    const places = placesIn(context);
    for (const [i, from] of places.entries()) {
      const source = await filled(context, 70_001, from, i);
      for (const to of places) {
        const target = context.allocate(70_008, to);
        await context.copy(source.region(1), target.region(8), { notify: target.counter(0) });
        const expected = Buffer.concat([Buffer.alloc(8), pattern(70_001, i).subarray(1)]);
        expected[0] = 1;
        expectBytes(await readBytes(context, target), expected, nameOf(from, to));
        target.release();
      }
    }
  });

  it('scatter a list between any two places, and notify a counter in a third', async () => {
    const context = testContext();
    const places = placesIn(context);
    const [size, count] = [9001, 9];
    const remoteIndices = shuffled(count);
    const notify = context.allocate(8, device).counter(0);
    for (const [i, from] of places.entries()) {
      const source = await filled(context, size * count, from, i);
      const local = context.createLocalMemList(source.blocks(size));
      const [bytes, expected] = [pattern(size * count, i), Buffer.alloc(size * count)];
      remoteIndices.forEach((to, j) => bytes.copy(expected, to * size, j * size, (j + 1) * size));
      for (const to of places) {
        const target = context.allocate(size * count, to);
        const remote = context.createRemoteMemList(target.blocks(size));
        await context.put(local, remote, { remoteIndices, notify });
        expectBytes(await readBytes(context, target), expected, nameOf(from, to));
        for (const holder of [remote, target]) holder.release();
      }
    }
    expect(await notify.read()).to.equal(BigInt(places.length ** 2));
  });

  it('gather one list from all places at once', async () => {
    const context = testContext();
    const places = placesIn(context);
    const sources = await Promise.all(places.map((place, i) => filled(context, 100, place, i)));
    const target = context.allocate(100 * places.length, device);
    const local = context.createLocalMemList(target.blocks(100));
    await context.get(local, context.createRemoteMemList(sources));
    const expected = Buffer.concat(places.map((_, i) => pattern(100, i)));
    expectBytes(await readBytes(context, target), expected);
  });

  it('stage many pieces through the host, to CUDA and to a device that is no peer', async () => {
    const context = testContext();
    const byteLength = (17 << 20) + 1;
    let source = await filled(context, byteLength);
    for (const place of [{ type: 'cuda' }, device, { ...device, device: gpusOf(context)[2] }]) {
      const target = context.allocate(byteLength, place);
      await context.copy(source, target);
      source = target;
    }
    expectBytes(await readBytes(context, source), pattern(byteLength));
  });

  it('send a list as one command list, to a peer and to host memory too', async () => {
    const context = testContext();
    const source = await filled(context, 1000 * 100);
    const local = context.createLocalMemList(source.blocks(100));
    for (const place of [device, { ...device, device: gpusOf(context)[1] }, { type: 'host' }]) {
      const target = context.allocate(1000 * 100, place);
      const remote = context.createRemoteMemList(target.blocks(100));
      const counts = ['zeCommandQueueExecuteCommandLists', 'zeCommandListAppendMemoryCopy'].map(
        countCalls,
      );
      await context.put(local, remote);
      expect(counts.map((count) => count())).to.deep.equal([1, 1000]);
      expectBytes(await readBytes(context, target), pattern(1000 * 100));
    }
  });

  it('leave the event loop free, and can be cancelled until they are launched', async () => {
    const context = testContext();
    const target = context.allocate(8 * 100, device);
    const notify = context.allocate(8, { type: 'host' }).counter(0);
    const controller = new AbortController();
    const options = { notify, signal: controller.signal };
    const waits = countCalls('zeFenceHostSynchronize');
    pauseWork();
    const copies = Array.from({ length: 8 }, (_, i) =>
      context.copy(Buffer.alloc(100, 7), target.region(100 * i, 100), options).catch(String),
    );
    await eventually(() => expect(waits()).to.equal(4));
    expect(await isPending(Promise.any(copies))).to.equal(true);
    expect(await notify.read()).to.equal(0n);

    controller.abort('enough');
    resume();
    expect(await Promise.all(copies)).to.eql([...Array(4), ...Array(4).fill('enough')]);
    expect(await notify.read()).to.equal(4n);
    expectBytes(await readBytes(context, target), Buffer.alloc(800).fill(7, 0, 400));
  });

  it('hold their memory when the context is released while they run', async () => {
    const context = testContext();
    const [source, bytes] = [await filled(context, 1000), Buffer.alloc(1000)];
    pauseWork();
    const copied = context.copy(source, bytes);
    context.release();
    expect(await isPending(context.released)).to.equal(true);
    resume();
    await copied;
    expectBytes(bytes, pattern(1000));
  });

  it("cannot be awaited by a CUDA stream's enqueueWait", () => {
    const context = testContext();
    const counter = context.allocate(8, device).counter(0);
    const stream = context.createStream();
    expect(() => counter.enqueueWait(stream, 1n))
      .to.throw('"ze-device"')
      .with.property('code', 'UNREACHABLE');
  });
});
