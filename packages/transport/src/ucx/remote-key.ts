import type { MemoryAccessor, NativeError } from '@memlane/native';
import type { MemlaneError } from '@memlane/topology';
import { addon } from '../base/addon.js';
import type { CounterListener } from '../base/counter-watch.js';
import type { Cancel } from '../base/polling.js';
import { Resource } from '../base/resource.js';
import type { Segments } from '../base/segments.js';
import { queueMicrotask } from '../base/timers.js';
import type { TransferOptions } from '../domain/contract.js';
import type { OwnerConnection, Ticket } from '../domain/network.js';
import { decodeAnswer, type Grant } from '../keys/messages.js';
import { linkLostError, operationError, releasedError } from './failures.js';
import type { KeyListener, Link } from './link.js';

interface Operation {
  /** An open's value is the owner's answer, and any other operation's is a bigint. */
  reached(value: bigint | Uint8Array): void;
  failed(error: unknown): void;
}

/** One key that is open on a link. The owner counts it as one importer. */
export class RemoteKey extends Resource implements OwnerConnection {
  onOwnerGone: (() => void) | undefined;

  readonly #link: Link;
  readonly #number: number;
  readonly #operations = new Map<number, Operation>();
  /** Operations that the owner refused because it is releasing the key. They fail with the key. */
  readonly #refused = new Set<number>();
  #loss: MemlaneError | undefined;
  #hasBlocked = false;

  readonly #listener: KeyListener = {
    done: (result) => {
      const { id } = result;
      if (!result.error) this.#take(id)?.reached(result.value);
      else if (result.error.code !== 'RELEASED')
        this.#take(id)?.failed(operationError(result.error));
      else if (this.#loss) this.#take(id)?.failed(this.#loss);
      else this.#refused.add(id);
    },
    releasedByOwner: () => this.#lose(releasedError(this.#link.owner), this.#refused),
    ended: (cause) => this.#lose(linkLostError(cause, this.#link.owner), this.#operations.keys()),
  };

  constructor(link: Link) {
    super('remote key');
    this.#link = link;
    this.hold(link);
    this.#number = link.addKey(this.#listener);
    this.defer(() => {
      for (const id of this.#operations.keys()) this.#take(id);
      link.closeKey(this.#number);
    });
  }

  get ownerIsGone(): boolean {
    return this.#loss !== undefined;
  }

  get loss(): MemlaneError | undefined {
    return this.#loss;
  }

  /** There is nothing to poll: a blocking wait fails by itself when the owner is gone. */
  check(): void {}

  /** Asks the owner for a key other than the link's first. It is `undefined` if the link ends. */
  async request(ticket: Ticket): Promise<Grant | undefined> {
    const open = (): number => addon.ucxOpenKey(this.#link.handle, this.#number, ticket.secret);
    try {
      return decodeAnswer({ bytes: await this.#run<Uint8Array>(open), descriptors: [] }, ticket);
    } catch (error) {
      if (error === this.#loss) return undefined;
      throw error;
    }
  }

  /**
   * Each segment is a local address for `accessor`, an offset in the owner's memory, and a length.
   */
  transfer(
    verb: 'put' | 'get',
    accessor: MemoryAccessor,
    segments: Segments,
    { kernels }: TransferOptions = {},
  ): Promise<void> {
    const submit = (): number =>
      addon.ucxTransfer(this.#link.handle, verb, accessor, segments.view(), this.#number, kernels);
    return new Promise((resolve, failed) =>
      this.#start(submit, { reached: () => resolve(), failed }),
    );
  }

  useCounter(verb: 'read' | 'add', offset: number, amount = 0n): Promise<bigint> {
    const { handle } = this.#link;
    return this.#run(() => addon.ucxUseCounter(handle, verb, offset, amount, this.#number));
  }

  watchCounter(offset: number, atLeast: bigint, listener: CounterListener): Cancel {
    const { handle } = this.#link;
    const id = this.#start(
      () => addon.ucxUseCounter(handle, 'watch', offset, atLeast, this.#number),
      listener,
    );
    return () => {
      if (this.#take(id)) addon.ucxCancel(handle, id);
    };
  }

  /**
   * The calls of one wait share a watch, which is cancelled by the next wait or when JavaScript
   * yields.
   */
  waitCounterSync(offset: number, atLeast: bigint, timeout: number, waited: number): bigint {
    if (this.#loss) throw this.#loss;
    const { handle, owner } = this.#link;
    if (waited === 0) addon.ucxCancel(handle, 0);
    if (!this.#hasBlocked) queueMicrotask(() => this.#unblock());
    this.#hasBlocked = true;
    try {
      return addon.ucxWait(handle, offset, atLeast, timeout, this.#number);
    } catch (error) {
      const cause = (error as MemlaneError).cause as NativeError;
      if (cause.source === 'argument') throw error;
      throw cause.code === 'FAILED' ? operationError(cause) : linkLostError(cause, owner);
    }
  }

  #unblock(): void {
    this.#hasBlocked = false;
    if (this.#link.isAlive) addon.ucxCancel(this.#link.handle, 0);
  }

  #run<Value = bigint>(submit: () => number): Promise<Value> {
    return new Promise((reached, failed) => this.#start(submit, { reached, failed } as Operation));
  }

  #start(submit: () => number, operation: Operation): number {
    if (this.#loss) throw this.#loss;
    const id = submit();
    this.#operations.set(id, operation);
    this.#link.track(id, this.#listener);
    return id;
  }

  #take(id: number): Operation | undefined {
    const operation = this.#operations.get(id);
    this.#operations.delete(id);
    this.#link.untrack(id);
    return operation;
  }

  #lose(loss: MemlaneError, failing: Iterable<number>): void {
    const isNews = !this.#loss;
    this.#loss ??= loss;
    for (const id of failing) this.#take(id)?.failed(this.#loss);
    if (isNews) this.onOwnerGone?.();
  }
}
