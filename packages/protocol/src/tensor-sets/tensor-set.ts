import { inspect } from 'node:util';
import type { Access, Mapping, Resource } from '@memlane/transport';
import type { Context } from '../context/context.js';
import { ResourceHandle } from '../context/resource-handle.js';
import type { JsonObject } from '../json.js';
import { formatKey, parseKey } from '../keys/key-text.js';
import {
  abandonWithOwners,
  checkSharing,
  revoke,
  sharerOf,
  type ShareOptions,
} from '../keys/sharing.js';
import type { Memory } from '../memory/memory.js';
import { Owner } from '../memory/owner.js';
import { allocate } from '../memory/sources.js';
import { Tensor } from '../tensors/tensor.js';
import { encodeManifest, type Entry } from './manifest.js';

/** Tensors by name: a plain object, a `Map`, a `TensorSet` or any other iterable of pairs. */
export type NamedTensors = Readonly<Record<string, Tensor>> | Iterable<readonly [string, Tensor]>;

export interface TensorSetOptions {
  /** An object that JSON can hold. Importers get a copy. */
  readonly metadata?: object | undefined;
}

/** @internal */
export interface SetContents {
  readonly memories: readonly Memory[];
  readonly entries: ReadonlyMap<string, Entry>;
  readonly metadata: JsonObject;
  /** The `Tensor` objects that exist already. The others are made on first use. */
  readonly tensors?: Map<string, Tensor>;
  readonly owner?: Owner;
}

/** A read-only map from names to tensors, which one key shares. */
export class TensorSet extends ResourceHandle {
  readonly #context: Context;
  readonly #contents: SetContents;
  readonly #tensors: Map<string, Tensor>;
  readonly #owner: Owner;
  readonly #manifests = new Map<Access, Mapping>();

  /** `resource` must keep the memories alive. @internal */
  constructor(context: Context, resource: Resource, contents: SetContents) {
    super(context.resource.resources.add(resource));
    this.#context = context;
    this.#contents = contents;
    this.#tensors = contents.tensors ?? new Map<string, Tensor>();
    this.#owner = contents.owner ?? Owner.of(undefined);
  }

  get metadata(): Readonly<JsonObject> {
    return this.#contents.metadata;
  }

  /** The memories that its tensors lie in, each once. */
  get memories(): readonly Memory[] {
    return this.#contents.memories;
  }

  /** Aborts with `PEER_GONE` when the owner of an opened set releases it or dies. */
  get ownerGone(): AbortSignal {
    return this.#owner.signal;
  }

  get size(): number {
    return this.#contents.entries.size;
  }

  has(name: string): boolean {
    return this.#contents.entries.has(name);
  }

  get(name: string): Tensor | undefined {
    this.live();
    const entry = this.#contents.entries.get(name);
    return entry && this.#tensorOf(name, entry);
  }

  keys(): IterableIterator<string> {
    return this.#contents.entries.keys();
  }

  *values(): IterableIterator<Tensor> {
    for (const [, tensor] of this) yield tensor;
  }

  *entries(): IterableIterator<[string, Tensor]> {
    for (const [name, entry] of this.#contents.entries) {
      this.live();
      yield [name, this.#tensorOf(name, entry)];
    }
  }

  [Symbol.iterator](): IterableIterator<[string, Tensor]> {
    return this.entries();
  }

  forEach(visit: (tensor: Tensor, name: string, set: TensorSet) => void): void {
    for (const [name, tensor] of this) visit(tensor, name, this);
  }

  /** Returns a new key for `openTensors`. An importer can reach all of each of `memories`. */
  share(options?: ShareOptions): string {
    this.live();
    const state = this.#context.resource;
    const mappings = this.memories.map((memory) => memory.live());
    const checked = checkSharing(this.memories, options);
    const members = mappings.map((mapping) => ({ mapping, domain: sharerOf(state, mapping) }));
    const manifest = this.#manifestFor(checked.access, mappings);
    const offer = state.keys.offer(sharerOf(state, manifest), manifest, { ...checked, members });
    abandonWithOwners(offer, this.memories);
    this.keep();
    return formatKey(offer.ticket, 'tensor set');
  }

  /** Stops the key from being opened again. Resolves when its importers have all released it. */
  async revoke(key: string): Promise<void> {
    this.live();
    const ticket = parseKey(key, 'tensor set');
    await revoke(this.#context.resource, [...this.#manifests.values()], ticket);
  }

  /** @internal */
  [inspect.custom](): string {
    const { size, metadata, resource } = this;
    return `TensorSet ${inspect({ size, metadata, isReleased: resource.isReleased })}`;
  }

  #tensorOf(name: string, { allocation, offset, layout }: Entry): Tensor {
    const { dtype, shape, strides } = layout;
    const tensor =
      this.#tensors.get(name) ??
      Tensor.create(this.memories[allocation].region(0), dtype, shape, { offset, strides });
    this.#tensors.set(name, tensor);
    return tensor;
  }

  /** A key's offer holds the manifest until its importers have left, and that holds the memories. */
  #manifestFor(access: Access, allocations: readonly Mapping[]): Mapping {
    const known = this.#manifests.get(access);
    if (known) return known;
    const bytes = encodeManifest({ ...this.#contents, access, allocations });
    const manifest = allocate(this.#context.resource, bytes.length, {
      type: 'host',
      label: 'memlane manifest',
    });
    this.resource.onRelease(() => manifest.release());
    this.resource.defer(() => manifest.released);
    new Uint8Array(manifest.createArrayBuffer()).set(bytes);
    for (const allocation of allocations) manifest.hold(allocation);
    this.#manifests.set(access, manifest);
    return manifest;
  }
}
