import { decodeTicket, encodeTicket } from '@memlane/transport';
import { expect } from 'chai';
import { localIds, maxSocketDirBytes, socketAddress } from '../dist/testing.js';

const ticket = {
  machine: 0xfedcba98,
  network: 1,
  service: Buffer.alloc(8, 0xaa),
  secret: Buffer.alloc(16, 0xbb),
  seal: Buffer.alloc(8, 0xcc),
  socketDir: '/é',
};

describe('a ticket', () => {
  it('is laid out as the wire format says', () => {
    const parts = ['98badcfe', '01000000', 'aa'.repeat(8), 'bb'.repeat(16), 'cc'.repeat(8)];
    expect(Buffer.from(encodeTicket(ticket)).toString('hex')).to.equal(`${parts.join('')}032fc3a9`);
  });

  it('comes back as it was, whatever follows it', () => {
    for (const socketDir of [null, '/é', '/'.padEnd(maxSocketDirBytes, 'x')]) {
      for (const more of [{}, { listener: { host: 'a'.repeat(255), port: 65534 } }]) {
        const sent = { ...ticket, socketDir, ...more };
        const bytes = Buffer.concat([encodeTicket(sent), Buffer.alloc(9, 2)]);
        expect(decodeTicket(bytes)).to.deep.equal(sent);
      }
    }
  });

  it('is nothing when it is cut short', () => {
    const bytes = encodeTicket(ticket);
    for (let length = 0; length < bytes.length; length++) {
      expect(decodeTicket(bytes.subarray(0, length))).to.equal(undefined);
    }
  });

  it('does not change with the bytes that it came from', () => {
    const bytes = encodeTicket(ticket);
    const decoded = decodeTicket(bytes);
    bytes.fill(0);
    expect(decoded).to.deep.equal(ticket);
  });

  it('names an abstract socket, or one in its folder that fits in 107 bytes', () => {
    expect(socketAddress(ticket.service, null)).to.equal('\0memlane-aaaaaaaaaaaaaaaa');
    expect(socketAddress(ticket.service, '/run')).to.equal('/run/memlane-aaaaaaaaaaaaaaaa');
    expect(socketAddress(ticket.service, 'x'.repeat(maxSocketDirBytes))).to.have.length(107);
  });

  it('carries this machine and network unchanged', () => {
    expect(decodeTicket(encodeTicket({ ...ticket, ...localIds() }))).to.include(localIds());
  });
});
