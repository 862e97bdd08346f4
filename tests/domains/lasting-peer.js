import { Peer } from '../support/peer.js';

export class LastingPeer extends Peer {
  kill() {}

  end() {
    return super.kill();
  }
}

/**
 * Gives a function that gives one Peer to all the tests of the enclosing `describe`, since a
 * process takes most of a second to start on a GPU.
 */
export function lastingPeer(options) {
  let peer;
  after(() => peer?.end());
  return () => (peer ??= new LastingPeer(options));
}
