// Speaks to a key service message by message, as a faulty importer would.
import { native } from '@memlane/native';
import { parseKey } from '../../../packages/protocol/dist/testing.js';
import { socketAddress } from '../../../packages/transport/dist/testing.js';
import { afterTest } from '../../support/cleanup.js';

export const messageKinds = { open: 1, grant: 2, unknown: 4, full: 6, version: 7, malformed: 8 };

export const header = (kind) => Buffer.from([...Buffer.from('MLKS'), 1, 0, kind, 0]);

export const requestFor = (key) => Buffer.concat([header(messageKinds.open), parseKey(key).secret]);

export function addressOf(key) {
  const { service, socketDir } = parseKey(key);
  return socketAddress(service, socketDir);
}

export class Client {
  #connection;

  constructor(address) {
    this.#connection = native.connect(address);
    afterTest(() => this.close());
  }

  send(bytes) {
    native.send(this.#connection, bytes);
    return this;
  }

  /** The next message, whose bytes are empty if the service has closed the connection. */
  receive() {
    return new Promise((resolve) => {
      const watch = native.watchReadable(this.#connection, () => {
        const message = native.receive(this.#connection);
        if (!message) return;
        native.release(watch);
        afterTest(() => Promise.all(message.descriptors.map(native.release)));
        resolve({ ...message, bytes: Buffer.from(message.bytes), kind: message.bytes[6] });
      });
    });
  }

  close() {
    native.release(this.#connection);
  }
}

/** A key service with limits of the test's choosing, which lasts for the test. */
export function serve(address, { connections = 1000, silence = 60_000 } = {}) {
  const server = native.serveKeys(address, connections, silence, () => {});
  afterTest(() => native.release(server));
  return server;
}
