import { randomBytes, randomUUID } from 'node:crypto';
import { native } from '@memlane/native';
import { expect } from 'chai';
import { afterTest } from '../../tests/support/cleanup.js';
import { eventually } from '../../tests/support/expectations.js';

function owned(handle) {
  afterTest(() => native.release(handle));
  return handle;
}

describe('a connection that the key service hands over', () => {
  it('is watched to its end, even if the importer closed it with the grant unread', async () => {
    const [address, secret, events] = [`\0memlane-test-${randomUUID()}`, randomBytes(16), []];
    const server = owned(native.serveKeys(address, 8, 10_000, (event) => events.push(event)));
    native.offerKey(server, secret, randomBytes(8), [], false, undefined, false, undefined, true);
    const importer = native.connect(address);
    native.send(importer, Buffer.concat([Buffer.from('MLKS\x01\0\x01\0'), secret]));
    await eventually(() => expect(events.map(({ event }) => event)).to.deep.equal(['open']));
    const connection = owned(events[0].connection);

    const sent = [randomBytes(3), randomBytes(5), randomBytes(7)];
    for (const message of sent) native.send(importer, message);
    native.release(importer);
    const received = [];
    const watch = owned(
      native.watchReadable(connection, () => {
        const { bytes } = native.receive(connection);
        if (bytes.length === 0) native.release(watch);
        received.push(Buffer.from(bytes));
      }),
    );
    await eventually(() => expect(received).to.deep.equal([...sent, Buffer.alloc(0)]), 3000);
    await eventually(() => expect(events.at(-1).event).to.equal('close'));
  });
});
