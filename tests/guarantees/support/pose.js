// A fake owner, whose grants the test writes.
import { randomBytes } from 'node:crypto';
import { native } from '@memlane/native';
import { formatKey } from '../../../packages/protocol/dist/testing.js';
import { localIds, socketAddress } from '../../../packages/transport/dist/testing.js';
import { addressOf, Client, requestFor, serve } from './clients.js';

/** What a real owner grants for a key: its description and its fds. */
export async function grantFor(key) {
  const { bytes, descriptors } = await new Client(addressOf(key)).send(requestFor(key)).receive();
  return { description: JSON.parse(bytes.subarray(16)), descriptors };
}

/** Starts a key service, and returns the function that makes a key for a grant. */
export function poseAsOwner(limits) {
  const service = randomBytes(8);
  const server = serve(socketAddress(service, null), limits);
  return ({ description, descriptors }) => {
    const [secret, seal] = [randomBytes(16), randomBytes(8)];
    const payload = Buffer.concat([seal, Buffer.from(JSON.stringify(description))]);
    native.offerKey(server, secret, payload, descriptors, false);
    return formatKey({ ...localIds(), service, secret, seal, socketDir: null });
  };
}
