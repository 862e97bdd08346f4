import { expect } from 'chai';
import { formatKey, parseKey } from '../../packages/protocol/dist/testing.js';
import { testContext } from '../support/cleanup.js';
import { expectRejection } from '../support/expectations.js';
import { loopback, needsUcx, remoteContext } from './support/ucx.js';

describe('a channel whose context listens', () => {
  needsUcx();

  it('works on this machine, and serves neither itself nor its pool across the network', async () => {
    const context = testContext({ listen: loopback });
    const channel = context.createChannel(4096, { type: 'host' });
    const ticket = parseKey(channel.share(), 'channel');
    const inbox = await context.openChannel(formatKey(ticket, 'channel'), { replyBytes: 64 });
    await channel.send(null, { header: 'here' });
    expect((await inbox.receive()).header).to.equal('here');

    // As seen from another network namespace, where nothing has the name of the owner's socket.
    const elsewhere = { ...ticket, network: ticket.network + 1, service: new Uint8Array(8) };
    const opening = testContext().openChannel(formatKey(elsewhere, 'channel'));
    await expectRejection(opening, 'UNSUPPORTED', 'across a network');
    await expectRejection(remoteContext().open(formatKey(ticket)), 'UNREACHABLE');
  });
});
