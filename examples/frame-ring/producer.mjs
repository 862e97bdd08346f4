// Sends video frames to Python through a channel, and restarts the consumer if it dies.
import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { createContext } from 'memlane';

const frameCount = 24;
const shape = [360, 640, 3];
const frameBytes = shape.reduce((product, length) => product * length);

const context = createContext();
const channel = context.createChannel(4 * frameBytes);
const env = { ...process.env, CHANNEL_KEY: channel.share() };

let consumer;

function startConsumer() {
  const script = fileURLToPath(new URL('consumer.py', import.meta.url));
  consumer = spawn(process.env.PYTHON ?? 'python3', [script], { env, stdio: 'inherit' });
  consumer.on('exit', (code, signal) => {
    if (code === 0) return;
    if (signal !== 'SIGKILL') throw new Error(`The consumer failed with ${signal ?? code}`);
    console.log('The consumer was killed; starting another');
    startConsumer();
  });
}

startConsumer();
for (let frame = 0; frame < frameCount; frame++) {
  // Back-pressure: this waits while four frames are on their way.
  const slot = await channel.reserve(frameBytes);
  await context.copy(Buffer.alloc(frameBytes, 10 * frame), slot.region);
  await channel.send(slot, { header: [frame, shape] });
  slot.release();

  if (frame === frameCount / 2) consumer.kill('SIGKILL');
}

// The whole pool is free again once the last frame has been released.
const { region } = await channel.reserve(4 * frameBytes);
console.log(`All ${frameCount} frames went through ${region.memory.type} memory`);
context.release(); // The consumer's loop ends.
