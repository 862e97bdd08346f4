import { contiguousPlacement } from '../perf-process.js';
import { GiB, KiB, type Measurement, type Harness } from '../harness.js';

/** One contiguous copy to the peer's memory. */
export async function copyToPeer(harness: Harness, bytes: number): Promise<Measurement> {
  const source = await harness.allocateLocal(bytes, 'data');
  const target = await harness.openRemote(bytes, 'zeros');
  const seconds = await harness.time(() => harness.context.copy(source, target));
  await harness.peer.call('verifyPool', contiguousPlacement(bytes));
  return { seconds, bytes };
}

/** One contiguous copy from the peer's memory. */
export async function copyFromPeer(harness: Harness, bytes: number): Promise<Measurement> {
  const source = await harness.openRemote(bytes, 'data');
  const target = await harness.allocateLocal(bytes, 'zeros');
  const seconds = await harness.time(() => harness.context.copy(source, target));
  await harness.perfProcess.verify(target, contiguousPlacement(bytes));
  return { seconds, bytes };
}

export async function copyWhileGpuBusy(harness: Harness): Promise<Measurement> {
  await harness.peer.call('keepGpuBusy');
  return copyToPeer(harness, 4 * KiB);
}

/** Separate copies, all started before any is awaited. */
export async function manyInFlight(
  harness: Harness,
  blocks: number,
  blockBytes: number,
): Promise<Measurement> {
  const bytes = blocks * blockBytes;
  const { context } = harness;
  const sources = [...(await harness.allocateLocal(bytes, 'data')).blocks(blockBytes)];
  const targets = [...(await harness.openRemote(bytes, 'zeros')).blocks(blockBytes)];
  const seconds = await harness.time(() =>
    Promise.all(sources.map((source, i) => context.copy(source, targets[i]))),
  );
  await harness.peer.call('verifyPool', contiguousPlacement(bytes));
  return { seconds, bytes, blocks };
}

/** Copies 1 GiB between this process's host memory and the peer's GPU memory. */
export async function hostGpuCopy(
  harness: Harness,
  direction: 'upload' | 'download',
  host: 'buffer' | 'host-memory',
): Promise<Measurement> {
  const bytes = harness.scaled(GiB);
  const { context, perfProcess } = harness;
  const gpu = await harness.openRemote(bytes, direction === 'upload' ? 'zeros' : 'data');
  const hostMemory =
    host === 'buffer' ? perfProcess.scratch(bytes) : context.allocate(bytes, { type: 'host' });
  const view = Buffer.isBuffer(hostMemory) ? hostMemory : Buffer.from(hostMemory.arrayBuffer);

  if (direction === 'upload') {
    view.set(perfProcess.data(bytes));
    const seconds = await harness.time(() => context.copy(hostMemory, gpu));
    await harness.peer.call('verifyPool', contiguousPlacement(bytes));
    return { seconds, bytes };
  }
  const seconds = await harness.time(() => context.copy(gpu, hostMemory));
  perfProcess.verifyBytes(view, contiguousPlacement(bytes));
  return { seconds, bytes };
}
