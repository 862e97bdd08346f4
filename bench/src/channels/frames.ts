// Frames on a stream socket: the lengths of a JSON header and of a payload, and then those two.
import type { Socket } from 'node:net';

const lengthsBytes = 8;

/** Writes a frame with one system call, and does not join the payload's chunks first. */
export function writeFrame(
  socket: Socket,
  header: unknown,
  chunks: readonly Uint8Array[] = [],
): void {
  const start = Buffer.from(`${' '.repeat(lengthsBytes)}${JSON.stringify(header)}`);
  start.writeUInt32LE(start.length - lengthsBytes);
  start.writeUInt32LE(
    chunks.reduce((sum, { length }) => sum + length, 0),
    4,
  );
  if (chunks.length === 0) return void socket.write(start);
  socket.cork();
  for (const chunk of [start, ...chunks]) socket.write(chunk);
  socket.uncork();
}

export function readFrames(
  socket: Socket,
  onFrame: (header: unknown, payload: Buffer) => void,
): void {
  let chunks: Buffer[] = [];
  let [received, needed] = [0, lengthsBytes];
  socket.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    received += chunk.length;
    if (received < needed) return;
    let rest = chunks.length === 1 ? chunk : Buffer.concat(chunks);
    for (needed = lengthsBytes; rest.length >= needed; needed = lengthsBytes) {
      const payloadAt = lengthsBytes + rest.readUInt32LE();
      needed = payloadAt + rest.readUInt32LE(4);
      if (rest.length < needed) break;
      onFrame(
        JSON.parse(rest.toString('utf8', lengthsBytes, payloadAt)),
        rest.subarray(payloadAt, needed),
      );
      rest = rest.subarray(needed);
    }
    [chunks, received] = [rest.length > 0 ? [rest] : [], rest.length];
  });
}
