// The methods that the measuring process can call in the peer process.
import type { Memory, MemoryType } from '@memlane/protocol';
import { kernelSource } from './kernels.js';
import { PerfProcess, type Placement } from './perf-process.js';
import { PingPongEndpoint, type Keys } from './ping-pong.js';

export class PeerActions {
  readonly #perfProcess = new PerfProcess();
  #pool: Memory | undefined;
  #isBusy = false;
  /** Work that continues after the action that started it has replied. */
  #background: Promise<void> | undefined;

  useNetwork(): void {
    this.#perfProcess.useNetwork();
  }

  /**
   * Allocates a pool and returns its key. It holds zeros (as a target) or test data (as a source).
   */
  async sharePool(
    byteLength: number,
    type: MemoryType,
    contents: 'zeros' | 'data',
  ): Promise<string> {
    const perfProcess = this.#perfProcess;
    this.#pool =
      contents === 'data'
        ? await perfProcess.allocateWithData(byteLength, type)
        : perfProcess.context.allocate(byteLength, { type });
    return this.#pool.share();
  }

  /** Allocates that many small memories, and returns their keys. */
  shareMany(count: number, type: MemoryType): string[] {
    const { context } = this.#perfProcess;
    return Array.from({ length: count }, () => context.allocate(64, { type }).share());
  }

  async verifyPool(placement: Placement): Promise<void> {
    if (!this.#pool) throw new Error('there is no pool to verify');
    await this.#perfProcess.verify(this.#pool, placement);
  }

  async openAndRelease(key: string, placement?: Placement): Promise<void> {
    const memory = await this.#perfProcess.context.open(key);
    if (placement) await this.#perfProcess.verify(memory, placement);
    memory.release();
  }

  /** Receives bytes through Node's IPC channel, as a program without memlane would. */
  receive(bytes: Buffer, placement?: Placement): void {
    if (placement) this.#perfProcess.verifyBytes(bytes, placement);
  }

  /** Echoes each message, `rounds` times. If `byteLength` is 0, it only increments the counter. */
  async echo(
    keys: Keys,
    byteLength: number,
    type: MemoryType,
    counterType: MemoryType,
    rounds: number,
  ): Promise<Keys> {
    const { context } = this.#perfProcess;
    const endpoint = new PingPongEndpoint(
      context,
      context.allocate(byteLength || 1, { type }),
      counterType,
    );
    const remote = await endpoint.connect(keys);
    const echoLoop = async (): Promise<void> => {
      // Let the reply to this call be sent before `receiveSync` blocks the thread.
      await new Promise((resolve) => setTimeout(resolve, 10));
      for (let round = 0; round < rounds; round++) {
        if (byteLength > 0) {
          await endpoint.receive();
          await remote.send(endpoint.inbox);
        } else {
          endpoint.receiveSync();
          await remote.notify.add(1n);
        }
      }
    };
    this.#background = echoLoop();
    return endpoint.keys;
  }

  /** Launches kernels of about 20 ms back to back, until `reset` is called. */
  async keepGpuBusy(): Promise<void> {
    const spin = (await this.#perfProcess.context.compile(kernelSource)).kernel('spin', ['i64']);
    const launch = (): Promise<void> => spin.launch([40_000_000], { grid: 128, block: 256 });
    const run = async (): Promise<void> => {
      // Queue the next kernel before the previous one ends, so that the GPU is never idle.
      let last = launch();
      while (this.#isBusy) {
        const next = launch();
        await last;
        last = next;
      }
      await last;
    };
    this.#isBusy = true;
    this.#background = run();
  }

  async reset(): Promise<void> {
    this.#isBusy = false;
    await this.#background;
    this.#background = this.#pool = undefined;
    await this.#perfProcess.reset();
  }
}
