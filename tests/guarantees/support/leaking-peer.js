import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { pattern } from '../../support/bytes.js';
import { eventually, expectBytes } from '../../support/expectations.js';
import { Peer } from '../../support/peer.js';

/** A peer whose stand-in driver fails release calls. What it leaks is freed when it exits. */
export class LeakingPeer extends Peer {
  #log = text(this.process.stderr);
  #baseline = {};

  constructor() {
    super({ stdio: ['ignore', 'inherit', 'pipe', 'ipc'], env: { MEMLANE_LOG_LEVEL: 'warn' } });
  }

  /** `driver` is `'cuda'` or `'ze'`. */
  static async start(driver) {
    const peer = new LeakingPeer();
    await peer.run(async (scope, driver) => {
      scope.control = await scope.load(`stand-ins/${driver}/control.js`);
      // What logs the failures must outlive a collection.
      globalThis.gc();
    }, driver);
    return peer;
  }

  /** Calls an export of the stand-in's `control.js` in the peer. */
  control(name, ...args) {
    return this.run(({ control }, name, args) => control[name](...args), name, args);
  }

  /** Driver resources, shared host memory (fds and mappings), and sockets. */
  #holds() {
    return this.run(async ({ load }) => {
      const { driverHolds, hostHolds, openFiles } = await load('guarantees/support/holds.js');
      const sockets = openFiles().filter((name) => name.startsWith('socket:')).length;
      return { ...driverHolds(), host: hostHolds(), sockets };
    });
  }

  async takeBaseline() {
    this.#baseline = await this.#holds();
  }

  /** Expects the peer to hold exactly `count` times `each` more than at `takeBaseline`. */
  expectLeaked(each, count = 1) {
    const expected = Object.entries(each).map(([name, amount]) => [name, amount * count]);
    return eventually(async () => {
      const now = await this.#holds();
      const leaked = Object.keys({ ...this.#baseline, ...now })
        .map((name) => [name, (now[name] ?? 0) - (this.#baseline[name] ?? 0)])
        .filter(([, amount]) => amount !== 0);
      expect(Object.fromEntries(leaked), 'leaked').to.deep.equal(Object.fromEntries(expected));
    });
  }

  /**
   * Runs `create(scope, argument)` in the peer, releases what it returns, and waits for `released`.
   * Returns the address that it had, if any.
   */
  async createAndRelease(create, argument) {
    await this.run(
      `async (scope, argument) => {
      scope.created = await (${create})(scope, argument);
    }`,
      argument,
    );
    return this.run(async ({ created }) => {
      const { address } = created;
      created.release();
      await created.released;
      return address;
    });
  }

  /** Expects a copy to new GPU memory, and back, to work. */
  async expectToWork(options) {
    const bytes = await this.run(async ({ context, pattern, readBytes }, options) => {
      const memory = context.allocate(4096, options);
      await context.copy(pattern(4096, 'after'), memory);
      const read = await readBytes(context, memory);
      // If it were left to the garbage collector, a later count would depend on when that runs.
      memory.release();
      await memory.released;
      return read;
    }, options);
    expectBytes(bytes, pattern(4096, 'after'));
  }

  /** Expects the peer to exit by itself with code 0. Returns the lines that it logged. */
  async expectCleanExit() {
    const [ending, log] = await Promise.all([this.finish(), this.#log]);
    expect(ending, log).to.deep.equal([0, null]);
    return log.split('\n').filter(Boolean);
  }

  /** Like `expectCleanExit`, and expects one warning for each of these functions and no other. */
  async expectExitWithWarnings(...names) {
    const warning = /^memlane\[\d+\] warn: a release failed.*?: (\w+): /;
    const warned = (await this.expectCleanExit()).map((line) => warning.exec(line)?.[1] ?? line);
    expect(warned, 'warnings').to.have.members(names);
  }
}

/**
 * Fails the release function `name` once, then permanently, over two resources each time. So three
 * of the four leak, and each must leave exactly `leaks` held.
 *
 * - `create(scope, key)` runs in the peer and returns the resource.
 * - `newKey()`, if given, makes its `key`.
 * - `keepsAddress` says that a leaked resource's address must never be handed out again.
 * - `releases` is how many resources each cycle releases with that function, if not one.
 */
export async function expectOnlyLeaks(peer, scenario) {
  const { name, create, newKey, leaks, keepsAddress, releases = 1 } = scenario;
  const cycle = () => peer.createAndRelease(create, newKey?.());
  // The first use also creates what the context keeps for itself.
  await cycle();
  await peer.takeBaseline();
  const callsBefore = await peer.control('callCount', name);

  await peer.control('failRelease', name);
  const leakedAddresses = [await cycle()];
  await peer.expectLeaked(leaks);
  await cycle();
  await peer.expectLeaked(leaks);

  await peer.control('failRelease', name, { times: Infinity });
  leakedAddresses.push(await cycle(), await cycle());
  await peer.expectLeaked(leaks, 1 + 2 * releases);

  // A failed call may have released the resource, so a retry could be a double free.
  const calls = (await peer.control('callCount', name)) - callsBefore;
  expect(calls, `calls to ${name}`).to.equal(4 * releases);
  if (keepsAddress) expect(new Set(leakedAddresses).size, 'distinct addresses').to.equal(3);
}
