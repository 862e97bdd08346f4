import { performance } from 'node:perf_hooks';
import type { Memory, MemoryType } from '@memlane/protocol';
import { contiguousPlacement } from '../perf-process.js';
import { PingPongEndpoint } from '../ping-pong.js';
import { MiB, type Measurement, type Harness } from '../harness.js';
import { median } from '../timing.js';

/** One-way latency: half of a round trip in which each process copies and notifies. */
export async function pingPong(
  harness: Harness,
  bytes: number,
  counterType: MemoryType,
): Promise<Measurement> {
  const rounds = harness.scaled(counterType === 'host' ? 6000 : 1000);
  const source = await harness.allocateLocal(bytes, 'data');
  const endpoint = new PingPongEndpoint(
    harness.context,
    await harness.allocateLocal(bytes, 'zeros'),
    counterType,
  );
  const remote = await endpoint.connect(
    await harness.peer.call('echo', endpoint.keys, bytes, harness.type, counterType, rounds),
  );

  const samples: number[] = [];
  for (let round = 0; round < rounds; round++) {
    const start = performance.now();
    await remote.send(source);
    await endpoint.receive();
    samples.push((performance.now() - start) / 2000);
  }
  await harness.perfProcess.verify(endpoint.inbox, contiguousPlacement(bytes));
  return { seconds: median(samples.slice(rounds / 2)), bytes };
}

/**
 * One-way latency with `add` and `waitSync`. Rounds are timed in batches, because a single round is
 * close to the clock's resolution.
 */
export async function counterPingPong(harness: Harness): Promise<Measurement> {
  const [batches, roundsPerBatch] = [harness.scaled(2000), 100];
  const endpoint = new PingPongEndpoint(
    harness.context,
    await harness.allocateLocal(1, 'zeros'),
    'host',
  );
  const { notify } = await endpoint.connect(
    await harness.peer.call('echo', endpoint.keys, 0, 'host', 'host', batches * roundsPerBatch),
  );

  const samples: number[] = [];
  while (samples.length < batches) {
    const start = performance.now();
    for (let round = 0; round < roundsPerBatch; round++) {
      await notify.add(1n);
      endpoint.receiveSync();
    }
    samples.push((performance.now() - start) / roundsPerBatch / 2000);
  }
  return { seconds: median(samples.slice(batches / 2)) };
}

/** Shares 64 MiB and sends the key. The peer opens it, releases it and replies. */
export async function handOver(harness: Harness): Promise<Measurement> {
  const bytes = harness.scaled(64 * MiB);
  const memory = await harness.allocateLocal(bytes, 'data');
  const seconds = await harness.time(() => harness.peer.call('openAndRelease', memory.share()));
  await harness.peer.call('openAndRelease', memory.share(), contiguousPlacement(bytes));
  return { seconds, bytes };
}

/** Opens that many keys of one owner at once. Across a network, that includes making the link. */
export async function openMany(harness: Harness, count: number): Promise<Measurement> {
  const keys = await harness.peer.call('shareMany', harness.scaled(count), harness.type);
  let opened: Memory[] = [];
  const openAll = async (): Promise<void> => {
    opened = await Promise.all(keys.map((key) => harness.context.open(key)));
  };
  const releaseAll = async (): Promise<void> => {
    for (const memory of opened) memory.release();
    await Promise.all(opened.map(({ released }) => released));
  };
  return { seconds: await harness.time(openAll, releaseAll) };
}

/** The baseline for `handOver`: sends 64 MiB with `child.send` and advanced serialization. */
export async function childSend(harness: Harness): Promise<Measurement> {
  const bytes = harness.scaled(64 * MiB);
  const data = harness.perfProcess.data(bytes);
  const seconds = await harness.time(() => harness.peer.call('receive', data));
  await harness.peer.call('receive', data, contiguousPlacement(bytes));
  return { seconds, bytes };
}
