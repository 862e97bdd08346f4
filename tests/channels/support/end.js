// One end of a channel in another process. node-end.js and python_end.py have the same operations.
import { expect } from 'chai';
import { LastingPeer } from '../../domains/lasting-peer.js';
import { sized } from '../../guarantees/support/sizes.js';
import { PythonPeer } from '../../python/support/python-peer.js';
import { inRepository } from '../../python/support/python.js';
import { afterTest } from '../../support/cleanup.js';
import { eventually } from '../../support/expectations.js';
import { stopProcess } from '../../support/peer.js';

/** The languages of an owner and of its receivers. `python` blocks where `asyncio` awaits. */
export const pairs = [
  ['node', 'python'],
  ['asyncio', 'node'],
  ...sized({
    quick: [],
    full: [
      ['node', 'node'],
      ['node', 'asyncio'],
      ['asyncio', 'python'],
    ],
  }),
];

class End {
  #peer;
  #invoke;

  constructor(language) {
    if (language === 'node') {
      const action = async ({ load }, name, args) =>
        (await load('channels/support/node-end.js'))[name](...args);
      this.#peer = new LastingPeer();
      this.#invoke = (name, ...args) => this.#peer.run(action, name, args);
    } else {
      this.#peer = new PythonPeer({ lasting: true });
      const folder = inRepository('tests/channels/support');
      const source = `
        import sys
        sys.path.append(folder)
        import python_end
        python_end.uses_asyncio = uses_asyncio`;
      const ready = this.#peer.run(source, { folder, uses_asyncio: language === 'asyncio' });
      ready.catch(() => {});
      this.#invoke = async (name, ...args) => {
        await ready;
        const encoded = args.map((arg) =>
          arg instanceof Uint8Array ? { hex: Buffer.from(arg).toString('hex') } : (arg ?? null),
        );
        return this.#peer.run('python_end.invoke(name, args)', { name, args: encoded });
      };
    }
    this.pid = this.#peer.process.pid;
  }

  /** Starts an operation. `result` waits for it, and holds up other calls to this end meanwhile. */
  async start(name, ...args) {
    const ticket = await this.#invoke('start', name, ...args);
    const outcome = (milliseconds) => this.#invoke('outcome', ticket, milliseconds);
    return {
      isPending: async (milliseconds = 30) => (await outcome(milliseconds)) === null,
      cancel: () => this.#invoke('cancel', ticket),
      async result(milliseconds = 30_000) {
        const { value, error } = (await outcome(milliseconds)) ?? expect.fail(`${name} is stuck`);
        if (error) throw Object.assign(new Error(), error);
        return value;
      },
    };
  }

  async call(name, ...args) {
    return (await this.start(name, ...args)).result();
  }

  /** Waits until the channel's `stats()` include these. */
  expectStats(channel, stats) {
    return eventually(async () => expect(await this.call('stats', channel)).to.include(stats));
  }

  stop() {
    return stopProcess(this.#peer.process);
  }

  resume() {
    process.kill(this.pid, 'SIGCONT');
  }

  kill() {
    this.#peer.process.kill('SIGKILL');
    return this.#peer.exited;
  }
}

/** An end that is killed after the test. */
export function newEnd(language) {
  const end = new End(language);
  afterTest(() => end.kill());
  return end;
}

/** Gives a function that gives one end to all the tests of a `describe`, emptied after each. */
export function lastingEnd(language) {
  let end;
  afterEach(() => end?.call('releaseAll'));
  after(() => end?.kill());
  return () => (end ??= new End(language));
}
