import { performance } from 'node:perf_hooks';
import { expect } from 'chai';
import { pattern } from '../support/bytes.js';
import { gpuFreeBytes, onStandIn } from '../support/driver.js';
import { eventually, expectBytes } from '../support/expectations.js';
import { Peer } from '../support/peer.js';
import { forMainLoaders, usualHandles } from '../ze/support/loaders.js';
import { zeMemoryHolds } from './support/holds.js';
import { expectCleanEnd, expectHoldsNothing, kinds, warmUpWith } from './support/peers.js';
import { draw, MiB, range, seed, sized } from './support/sizes.js';

const roundsAtOnce = onStandIn ? 5 : 13;

/** One leaked pool exceeds `slack`, the GPU memory that a survivor may use for itself. */
const gpuPoolBytes = onStandIn ? 16 * MiB : 128 * MiB;
const slack = gpuPoolBytes / 2;

/** Enough for each kind of memory to go through the exchange twice. */
const maxSteps = 60;

const perform = async (scope, ...args) =>
  (await scope.load('guarantees/support/kill-steps.js')).perform(scope, ...args);

/** Two processes exchange several kinds of memory, all at once, until one is killed. */
class Round {
  #ids = [];
  #killed = false;
  #stepsLeft = Infinity;
  #delay;

  constructor(name, kinds, sides) {
    Object.assign(this, { name, kinds, ...sides });
  }

  /** Returns, for each kind, the id of an exchange that was open throughout. */
  async play() {
    const { kinds } = this;
    const standing = await Promise.all(kinds.map(([, kind]) => this.#connect(kind)));
    const [steps, microseconds] = draw(this.name);
    this.#stepsLeft = 1 + (steps % maxSteps);
    this.#delay = (microseconds % 1000) / 1000;
    await Promise.all(kinds.map(([, kind]) => this.#exchangeUntilKilled(kind)));
    expect(await this.victim.exited).to.deep.equal([null, 'SIGKILL']);
    return standing;
  }

  async end() {
    await Promise.all(this.#ids.map((id) => this.survivor.run(perform, id, 'release')));
    await eventually(async () => {
      for (const id of this.#ids) {
        expect(await this.survivor.run(perform, id, 'countImporters')).to.equal(0);
      }
    });
    await this.survivor.run(
      async ({ load }, ids) => (await load('guarantees/support/kill-steps.js')).forget(ids),
      this.#ids,
    );
  }

  async #connect(kind) {
    const id = `${this.name} ${this.#ids.length}`;
    this.#ids.push(id);
    const byteLength = kind.type === 'cuda' ? gpuPoolBytes : MiB;
    const key = await this.#step(this.owner, id, 'share', kind, byteLength);
    await this.#step(this.importer, id, 'open', key);
    return id;
  }

  async #exchangeUntilKilled(kind) {
    const { owner, importer } = this;
    try {
      for (let lap = 0; ; lap++) {
        const id = await this.#connect(kind);
        await this.#step(importer, id, 'list', kind);
        await this.#step(importer, id, 'put');
        await Promise.all([this.#step(importer, id, 'wait'), this.#step(owner, id, 'answer')]);
        await this.#step(importer, id, 'get');
        for (const side of lap % 2 ? [owner, importer] : [importer, owner]) {
          await this.#step(side, id, 'release');
        }
      }
    } catch (error) {
      if (error !== this) throw error;
    }
  }

  /** Throws `this` as a sentinel if the step failed in a way that the kill explains. */
  async #step(peer, ...args) {
    const outcome = peer.run(perform, ...args);
    if (--this.#stepsLeft === 0) {
      for (const due = performance.now() + this.#delay; performance.now() < due;);
      this.#killed = true;
      void this.victim.kill();
    }
    try {
      return await outcome;
    } catch (error) {
      const expected = peer === this.victim || ['STALE_KEY', 'PEER_GONE'].includes(error.code);
      throw this.#killed && expected ? this : error;
    }
  }
}

/**
 * Kills one victim per round, running several rounds at once. All rounds share one survivor.
 *
 * @param {Function} setting.measure Takes the survivor, and returns a check that GPU memory is
 * freed.
 */
async function killRounds({ kinds, env, roundsPerRole, measure }, role, check) {
  const survivor = await warmUpWith(new Peer({ env }), kinds);
  const expectMemoryBack = measure(survivor);
  for (let first = 0; first < roundsPerRole; first += roundsAtOnce) {
    const rounds = range(Math.min(roundsAtOnce, roundsPerRole - first)).map(async (i) => {
      const victim = new Peer({ env });
      const [owner, importer] = role === 'owner' ? [victim, survivor] : [survivor, victim];
      const round = new Round(`${role} ${first + i}`, kinds, { owner, importer, victim, survivor });
      const standing = await round.play();
      for (const [k, id] of standing.entries()) await check(survivor, id, kinds[k][0]);
      await round.end();
    });
    await Promise.all(rounds);
    await expectHoldsNothing(survivor);
    await eventually(expectMemoryBack);
  }
  await expectCleanEnd(survivor);
}

function killTests(suite, setting) {
  const { roundsPerRole } = setting;
  suite.timeout(suite.timeout() + 4000 * roundsPerRole);

  it(`of ${roundsPerRole} owners: the importer is told, keeps its bytes, and frees them`, () =>
    killRounds(setting, 'owner', async (importer, id, kind) => {
      const mayRead = kind !== 'legacy';
      const { bytes, ...heard } = await importer.run(perform, id, 'afterOwnersDeath', mayRead);
      expect(heard, id).to.deep.equal({ gone: 'PEER_GONE', wait: 'PEER_GONE' });
      if (mayRead) expectBytes(bytes, pattern(4096), id);
    }));

  it(`of ${roundsPerRole} importers: the owner is told, and the memory is freed`, () =>
    killRounds(setting, 'importer', (owner, id) =>
      eventually(async () => expect(await owner.run(perform, id, 'countImporters')).to.equal(0)),
    ));
}

describe(`SIGKILL at random moments, with host, VMM and legacy memory (seed ${seed})`, function () {
  killTests(this, {
    kinds,
    roundsPerRole: sized({ quick: 5, full: 500, realGpu: 25 }),
    measure() {
      const freeBefore = gpuFreeBytes();
      return () => expect(freeBefore - gpuFreeBytes(), 'GPU bytes').to.be.below(slack);
    },
  });
});

forMainLoaders(
  `SIGKILL at random moments, with Level Zero memory (seed ${seed})`,
  function (loader) {
    killTests(this, {
      kinds: ['ze-device', 'ze-host'].map((type) => [type, { type }]),
      env: loader.env(usualHandles(loader)),
      roundsPerRole: sized({ quick: 5, full: 50 }),
      measure: (survivor) => () =>
        expect(zeMemoryHolds(survivor.process.pid), 'holds on GPU memory').to.equal(0),
    });
  },
);
