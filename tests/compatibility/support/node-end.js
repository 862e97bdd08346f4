import { LastingPeer } from '../../domains/lasting-peer.js';

/**
 * A Node process of one version, as the owner or the importer of one memory at a time. It starts on
 * first use and lasts until `kill()`. `PythonEnd` has the same methods.
 */
export class NodeEnd {
  #peer;

  constructor(version, env = {}) {
    this.version = version;
    this.env = env;
    this.name = `${version.name} Node`;
  }

  get pid() {
    return this.#peer.process.pid;
  }

  run(action, ...args) {
    this.#peer ??= new LastingPeer({
      env: { ...this.env, TEST_VERSION_ROOT: this.version.root },
      execArgv: ['--import', new URL('use-version.js', import.meta.url).href],
    });
    return this.#peer.run(action, ...args);
  }

  async kill() {
    const peer = this.#peer;
    this.#peer = undefined;
    await peer?.end();
  }

  /** Replaces its context with one that has these options. */
  configure(options) {
    return this.run(async (scope, options) => {
      scope.context.release();
      await scope.context.released;
      scope.context = scope.memlane.createContext(options);
    }, options);
  }

  /** Allocates memory that holds `bytes`, and returns its key. `kind` is options of `allocate`. */
  share(kind, bytes, access = 'read-write') {
    const share = async (scope, kind, bytes, access) => {
      scope.memory = scope.context.allocate(bytes.length, kind);
      await scope.context.copy(bytes, scope.memory);
      return (scope.key = scope.memory.share({ access }));
    };
    return this.run(share, kind, bytes, access);
  }

  open(key) {
    return this.run(async (scope, key) => {
      const { type, byteLength, access, transport } = (scope.memory =
        await scope.context.open(key));
      return { type, byteLength, access, transport };
    }, key);
  }

  read() {
    return this.run(({ context, memory, readBytes }) => readBytes(context, memory));
  }

  write(bytes) {
    return this.run(({ context, memory }, bytes) => context.copy(bytes, memory), bytes);
  }

  add(offset, amount) {
    return this.run(({ memory }, at, n) => memory.counter(at).add(BigInt(n)), offset, amount);
  }

  async wait(offset, atLeast) {
    const wait = ({ memory }, at, n) => memory.counter(at).wait(BigInt(n), { timeout: 30_000 });
    return Number(await this.run(wait, offset, atLeast));
  }

  ownerIsGone() {
    return this.run(({ memory }) => memory.ownerGone.aborted);
  }

  /** Resolves when the importers have left. */
  revoke() {
    return this.run(({ memory, key }) => memory.revoke(key));
  }

  async release() {
    await this.#peer?.run(({ memory }) => {
      memory?.release();
      return memory?.released;
    });
  }
}
