// The Node end of the trials. Usage: worker.js ROLE ADDRESS
import { connect } from 'node:net';
import { createContext } from '@memlane/protocol';
import { readFrames, writeFrame } from './frames.js';

const [role, address] = process.argv.slice(2);

/** Each payload of a one-way trial starts with the low byte of its number. */
let received = 0;
function count(bytes: Uint8Array): void {
  if (bytes[0] !== received++ % 256) throw new Error('a message is missing or out of order');
}

if (role === 'socket') {
  const socket = connect(address);
  readFrames(socket, (header) => writeFrame(socket, { id: (header as { id: number }).id, sum: 0 }));
} else if (role === 'zeromq') {
  const { Pair } = await import('zeromq');
  const pair = new Pair();
  pair.connect(address);
  for await (const [bytes] of pair) {
    if (bytes.length > 0) count(bytes);
    else await pair.send('');
  }
} else {
  for await (const message of await createContext().openChannel(address)) {
    if (message.isRequest)
      await message.reply(null, { header: { id: (message.header as { id: number }).id, sum: 0 } });
    else count(message.bytes);
    message.release();
  }
}
