import { invalidValue, type SysDevice } from '@memlane/topology';
import { asPromise, SharedReaction, type Completion } from '../base/promises.js';
import type { Capabilities, TransferOptions } from './contract.js';
import { writeElement } from './element.js';
import { checkCopy, mappingOf, type Extent, type Side } from './extent.js';
import { FlatContract } from './flat-contract.js';
import type { Mapping, MemElemHandle } from './mapping.js';
import { checkNotify, notifyAfter } from './notify.js';
import { unsupported } from './ops.js';
import { Pairs } from './pairs.js';

const copyEnds = new SharedReaction<(Mapping | undefined)[]>((copies) => {
  for (const used of copies) for (const mapping of used) mapping?.endUse();
});

/**
 * One way to reach memory, as UCX's memory domain is. Every domain copies: `copy` and `copyList`
 * check their arguments, hold the memory and honour `signal`, and a subclass moves the bytes in
 * `startCopy`. Whatever else a domain can do, it declares with `declareOps`.
 */
export abstract class MemoryDomain extends FlatContract {
  abstract override readonly name: string;
  /** What `declareOps` returns. */
  abstract readonly capabilities: Capabilities;
  /** The accelerators that it serves. */
  readonly devices: readonly SysDevice[] = [];

  constructor() {
    super('memory domain');
  }

  /** Loads the libraries that it would load on first use, and throws if it cannot work. */
  load(): void {}

  /** Whether its transfers can use the mapping. It must be able to use any `ArrayBufferView`. */
  abstract reaches(mapping: Mapping): boolean;

  copy(source: Side, target: Side, options: TransferOptions = {}): Promise<void> {
    return asPromise(() => {
      checkCopy(source, target);
      const from = this.#checkReach(mappingOf(source));
      const to = this.#checkReach(mappingOf(target));
      const used = [from, to, checkNotify(options)];
      for (const mapping of used) mapping?.beginUse();
      const copied = options.signal
        ? this.#copyUnlessAborted(source, target, options)
        : asPromise(() => this.#copy(source, target, options));
      return copyEnds.after(copied, used);
    });
  }

  async copyList(pairs: Pairs, options: TransferOptions = {}): Promise<void> {
    if (!(pairs instanceof Pairs)) throw invalidValue('pairs', 'a Pairs', pairs);
    for (const mapping of pairs.source.mappings) this.#checkReach(mapping);
    for (const mapping of pairs.target.mappings) this.#checkReach(mapping);
    const counter = checkNotify(options);
    pairs.beginUse();
    counter?.beginUse();
    try {
      if (options.signal) await allowAbort(options.signal);
      await (pairs.count === 0
        ? notifyAfter(undefined, options)
        : this.startCopyList(pairs, options));
    } finally {
      pairs.endUse();
      counter?.endUse();
    }
  }

  /** Writes a list element into `words` at index `at`, and takes a reference on its mapping. */
  packMemElem(extent: Extent, words: Uint32Array, at: number): MemElemHandle {
    extent.mapping.retain();
    writeElement(words, at, extent);
    return extent.mapping.elemHandle;
  }

  /** Drops that reference. If it was the last one, the result completes when the unmapping has. */
  releaseMemElem(handle: MemElemHandle): Completion {
    return handle.mapping.drop();
  }

  /** Copies at least one byte, and then adds to `options.notify`, usually through `notifyAfter`. */
  protected abstract startCopy(source: Side, target: Side, options: TransferOptions): Completion;

  /** Copies at least one pair. By default, with a `copy` for each. */
  protected startCopyList(pairs: Pairs, options: TransferOptions): Completion {
    const copied = pairs.eachPair((source, target) => {
      const isHostToHost = source.mapping.isHost && target.mapping.isHost;
      return (isHostToHost ? source.mapping.domain : this).copy(
        source,
        target,
        pieceOptions(options),
      );
    });
    return notifyAfter(copied, options);
  }

  #copy(source: Side, target: Side, options: TransferOptions): Completion {
    if (source.byteLength === 0) return notifyAfter(undefined, options);
    return this.startCopy(source, target, options);
  }

  async #copyUnlessAborted(source: Side, target: Side, options: TransferOptions): Promise<void> {
    await allowAbort(options.signal);
    checkCopy(source, target); // A view's buffer may have been detached meanwhile.
    await this.#copy(source, target, options);
  }

  #checkReach(mapping: Mapping | undefined): Mapping | undefined {
    if (!mapping || this.reaches(mapping)) return mapping;
    throw unsupported(this, `reach "${mapping.type}" memory of the ${mapping.domain.name} domain`);
  }
}

/** The options that each piece of a transfer inherits. The others apply once, to the whole. */
export const pieceOptions = ({ kernels }: TransferOptions): TransferOptions => ({ kernels });

/** Waits for the end of the caller's tick, so that an abort in that tick cancels the transfer. */
export async function allowAbort(signal: AbortSignal | undefined): Promise<void> {
  await Promise.resolve();
  signal?.throwIfAborted();
}
