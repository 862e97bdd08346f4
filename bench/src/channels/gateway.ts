// A node:http server that passes each body to a worker, and the client that loads it.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect, type AddressInfo } from 'node:net';
import { sampleSum, type Carrier } from './carrier.js';

const connections = 16;

/** Returns the port. */
export async function serveGateway(carrier: Carrier): Promise<number> {
  let lastId = 0;
  const server = createServer((request, response) => {
    void carrier
      .forward(++lastId, request, Number(request.headers['content-length']))
      .then(({ sum }) => response.end(`${sum}.`))
      .catch((error: unknown) => {
        // The client exits with bodies half sent.
        if (request.complete) throw error;
      });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/**
 * Keeps one request in flight on each connection, and returns the seconds for each. It writes HTTP
 * itself, since node:http's client would use as much CPU as the server.
 */
export async function loadGateway(
  port: number,
  byteLength: number,
  milliseconds: number,
): Promise<number> {
  let answered = 0;
  for (let i = 0; i < connections; i++) {
    const body = randomBytes(byteLength);
    const head = `POST / HTTP/1.1\r\nHost: bench\r\nContent-Length: ${byteLength}\r\n\r\n`;
    const [request, ending] = [Buffer.concat([Buffer.from(head), body]), `\n${sampleSum(body)}.`];
    const socket = connect(port, '127.0.0.1').setNoDelay().setEncoding('latin1');
    socket.on('data', (text: string) => {
      if (!text.endsWith(ending)) throw new Error('a response has the wrong sum');
      answered++;
      socket.write(request);
    });
    socket.write(request);
  }
  const period = (): Promise<void> => new Promise((resolve) => setTimeout(resolve, milliseconds));
  // V8 is still compiling the server after one period.
  await period();
  await period();
  const [before, start] = [answered, performance.now()];
  await period();
  return (performance.now() - start) / 1000 / (answered - before);
}
