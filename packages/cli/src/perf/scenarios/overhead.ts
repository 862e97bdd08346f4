import { monitorEventLoopDelay, performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MemList } from '@memlane/protocol';
import { GiB, type Measurement, type Harness } from '../harness.js';

/** The process's CPU usage while it waits on a counter, measured from two seconds into the wait. */
export async function longWait(harness: Harness): Promise<Measurement> {
  const counter = (await harness.openRemote(8, 'zeros')).counter(0);
  const waiting = counter.wait(1n);
  await sleep(harness.scaled(2000));
  const [start, before] = [performance.now(), process.cpuUsage()];
  await sleep(harness.scaled(1000));
  const { user, system } = process.cpuUsage(before);
  const cores = (user + system) / 1000 / (performance.now() - start);
  await Promise.all([counter.add(1n), waiting]);
  return { cores };
}

/**
 * The 99th percentile of a 1 ms timer's delay, while 1 GiB is copied from a buffer to local memory,
 * on to the peer's memory, and back to a buffer.
 */
export async function eventLoopDelay(harness: Harness): Promise<Measurement> {
  const bytes = harness.scaled(GiB);
  const { context } = harness;
  const [data, readBack] = [harness.perfProcess.data(bytes), harness.perfProcess.scratch(bytes)];
  const [local, remote] = [
    await harness.allocateLocal(bytes, 'zeros'),
    await harness.openRemote(bytes, 'zeros'),
  ];

  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  for (let round = 0; round < 5 || delays.count < 10; round++) {
    await context.copy(data, local);
    await context.copy(local, remote);
    await context.copy(remote, readBack);
  }
  delays.disable();
  if (!readBack.equals(data)) throw new Error('the bytes did not come back intact');
  // The histogram records the interval between timer callbacks, so subtract the 1 ms period.
  return { seconds: Math.max(delays.percentile(99) / 1e9 - 0.001, 0) };
}

export async function createList(harness: Harness, count: number): Promise<Measurement> {
  const blocks = harness.scaled(count);
  const pool = (await harness.openRemote(64 * blocks, 'zeros')).blocks(64);
  let list: MemList | undefined;
  const seconds = await harness.time(
    () => (list = harness.context.createRemoteMemList(pool)),
    () => list?.release(),
  );
  return { seconds, blocks };
}
