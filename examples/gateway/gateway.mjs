// Serves POST /ROWS/COLUMNS/…, whose body is a float32 tensor of that shape, from Python workers.
import { spawn } from 'node:child_process';
import { createServer } from 'node:http';
import { createContext } from 'memlane';

const channel = createContext().createChannel(64 << 20);
const options = { env: { ...process.env, CHANNEL_KEY: channel.share() }, stdio: 'inherit' };
const command = [process.env.PYTHON ?? 'python3', [`${import.meta.dirname}/serve.py`], options];
const startWorker = () => spawn(...command).on('exit', () => setTimeout(startWorker, 200));
for (let i = 0; i < 2; i++) startWorker();

const server = createServer(async (request, response) => {
  const client = new AbortController();
  response.on('close', () => response.writableEnded || client.abort());
  const shape = (request.url.match(/\d+/g) ?? []).map(Number);
  const byteLength = shape.reduce((product, length) => product * length, 4);
  let slot, reply;
  try {
    slot = await channel.reserve(byteLength, { signal: client.signal });
    await slot.fill(request, { detach: true });
    reply = await channel.request(slot, { header: shape, signal: client.signal });
    response.end(Buffer.from(reply.bytes)); // A copy, since the socket may write after release().
  } catch (error) {
    response.writeHead(error.code === 'PEER_GONE' ? 503 : 400).end(error.message);
  }
  for (const payload of [slot, reply]) payload?.release();
}).listen(process.env.PORT ?? 8000, '127.0.0.1', () => console.log(server.address()));
