// Runs one trial of a channel or of its peer, in a process of its own, and prints its seconds.
// Usage: trial.js CARRIER TRIAL VARIANT [--quick], such as "channel request python"
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Balance } from '@memlane/protocol';
import { medianSeconds } from '../../../packages/cli/dist/testing.js';
import { run, scratch } from '../programs.js';
import { sampleSum, startWorker, type Answer, type Language } from './carrier.js';
import { loadGateway, serveGateway } from './gateway.js';
import { channelWithWorkers, context, overChannel } from './over-channel.js';
import { overSocket } from './over-socket.js';

const [carrierName, trial, variant, ...flags] = process.argv.slice(2);
const isQuick = flags.includes('--quick');
const openCarrier = carrierName === 'channel' ? overChannel : overSocket;

/** Reads a size such as 12KB. */
const byteLength =
  parseInt(variant) * (variant.includes('MB') ? 1e6 : variant.includes('KB') ? 1e3 : 1);

function check(isRight: boolean): void {
  if (!isRight) throw new Error('a reply is wrong');
}

async function request(): Promise<number> {
  const carrier = await openCarrier(variant as Language, 1);
  let id = 0;
  const batch = 100;
  const action = async (): Promise<void> => {
    for (let i = 0; i < batch; i++) check((await carrier.ask(++id)).id === id);
  };
  return (await medianSeconds({ action }, isQuick)) / batch;
}

async function roundTrip(): Promise<number> {
  const send = await (await openCarrier('python', 1)).prepareRoundTrip(randomBytes(byteLength));
  return medianSeconds({ action: async () => check((await send()) === byteLength) }, isQuick);
}

/** Each batch ends when the receiver has confirmed it. */
async function oneWay(): Promise<number> {
  const batch = 256 * 400;
  const payload = randomBytes(byteLength);
  let action: () => Promise<void>;
  if (carrierName === 'zeromq') {
    const { Pair } = await import('zeromq');
    const [pair, address] = [new Pair(), `ipc://${join(scratch, 'zeromq')}`];
    await pair.bind(address);
    startWorker('node', 'zeromq', address);
    action = async () => {
      for (let i = 0; i < batch; i++) await pair.send(((payload[0] = i), payload));
      await pair.send('');
      await pair.receive();
    };
  } else {
    const channel = await channelWithWorkers('node', 'channel', 1);
    action = async () => {
      for (let i = 0; i < batch; i++) {
        const slot = await channel.reserve(byteLength);
        payload[0] = i;
        slot.bytes.set(payload);
        await channel.send(slot);
        slot.release();
      }
      (await channel.request(null, { header: { id: 0 } })).release();
    };
  }
  return (await medianSeconds({ action }, isQuick)) / batch;
}

async function gateway(balance: Balance): Promise<number> {
  const port = await serveGateway(await openCarrier('python', 2, balance));
  const self = fileURLToPath(import.meta.url);
  return Number(await run(process.execPath, [self, String(port), 'load', variant, ...flags]));
}

/** As in torch_hand_over.py, the worker makes a tensor of each message, and sums only the first. */
async function tensor(): Promise<number> {
  const channel = await channelWithWorkers('python', trial, 1, { type: 'cuda' });
  const bytes = randomBytes(64 << 20);
  const slot = await channel.reserve(bytes.length);
  await context.copy(bytes, slot.region);
  using first = await channel.request(slot, { header: { id: 0 } });
  check((first.header as unknown as Answer).sum === sampleSum(bytes));
  return await medianSeconds(
    { action: async () => (await channel.request(slot)).release() },
    isQuick,
  );
}

const trials: Record<string, () => Promise<number>> = {
  request,
  'round-trip': roundTrip,
  'one-way': oneWay,
  // Packing is the faster choice only for small bodies, over a socket as over a channel.
  gateway: () => gateway(byteLength < 100e3 ? 'pack' : 'spread'),
  'spread-gateway': () => gateway('spread'),
  tensor,
  dlpack: tensor,
  load: () => loadGateway(Number(carrierName), byteLength, isQuick ? 300 : 1500),
};
console.log(await trials[trial]());
process.exit();
