// Makes a tensor set from the caller's tensors, from a key, or around new memory.
import { checkOptions, checkString, invalidValue, MemlaneError } from '@memlane/topology';
import { Resource, type Mapping } from '@memlane/transport';
import { openSetKey, releaseAll, routeCopy } from '@memlane/transport/internal';
import type { Context } from '../context/context.js';
import { isJsonObject, stringify, type JsonObject } from '../json.js';
import { parseKey } from '../keys/key-text.js';
import { adoptOpened, checkOpenOptions, type OpenOptions } from '../keys/opening.js';
import { Memory } from '../memory/memory.js';
import { Owner } from '../memory/owner.js';
import { Tensor } from '../tensors/tensor.js';
import {
  checkManifestBytes,
  checkSetLimit,
  decodeManifest,
  type Entry,
  type Manifest,
} from './manifest.js';
import {
  TensorSet,
  type NamedTensors,
  type SetContents,
  type TensorSetOptions,
} from './tensor-set.js';

export function createTensorSet(
  context: Context,
  named: NamedTensors,
  options: TensorSetOptions = {},
): TensorSet {
  context.live();
  checkOptions('createTensorSet', options, ['metadata']);
  const metadata = copyMetadata(options.metadata);
  const tensors = checkTensors(named);
  const indices = new Map<Memory, number>();
  const entries = new Map<string, Entry>();
  for (const [name, tensor] of tensors) {
    const allocation = indices.get(tensor.memory) ?? indices.size;
    checkSetLimit('allocations', indices.set(tensor.memory, allocation).size);
    entries.set(name, { allocation, offset: tensor.offset, layout: tensor });
  }
  const memories = Object.freeze([...indices.keys()]);
  const resource = new Resource('tensor set');
  for (const mapping of memories.map((memory) => memory.live())) resource.hold(mapping);
  return new TensorSet(context, resource, { memories, entries, metadata, tensors });
}

function copyMetadata(metadata: unknown = {}): JsonObject {
  const copy: unknown = isJsonObject(metadata) && JSON.parse(stringify('metadata', metadata));
  if (isJsonObject(copy)) return copy;
  throw invalidValue('metadata', 'a plain object', metadata);
}

function checkTensors(named: unknown): Map<string, Tensor> {
  const isIterable = typeof named === 'object' && named !== null && Symbol.iterator in named;
  if (!isIterable && (!isJsonObject(named) || named instanceof Tensor))
    throw invalidValue('tensors', 'an object or a Map of tensors by name', named);
  const tensors = new Map<string, Tensor>();
  for (const pair of isIterable ? (named as Iterable<unknown>) : Object.entries(named)) {
    if (!Array.isArray(pair)) throw invalidValue('each item of tensors', '[name, tensor]', pair);
    const name = checkString("a tensor's name", pair[0]);
    const tensor: unknown = pair[1];
    const label = (): string => `tensors[${JSON.stringify(name)}]`;
    if (!(tensor instanceof Tensor)) throw invalidValue(label(), 'a Tensor', tensor);
    if (tensors.has(name))
      throw new MemlaneError('INVALID_PARAM', `${label()} is given twice; rename one`);
    if (tensor.slot) {
      const message = `${label()} is in a channel's pool, whose slots are reused; copy it to other memory`;
      throw new MemlaneError('UNSUPPORTED', message);
    }
    checkSetLimit('tensors', tensors.set(name, tensor as Tensor).size);
  }
  return tensors;
}

export async function openTensors(
  context: Context,
  key: string,
  options: OpenOptions = {},
): Promise<TensorSet> {
  const state = context.live();
  const ticket = parseKey(key, 'tensor set');
  checkOpenOptions('openTensors', options);

  async function readManifest(mapping: Mapping): Promise<Manifest> {
    const { byteLength } = mapping;
    checkManifestBytes(byteLength);
    const bytes = new Uint8Array(byteLength);
    await routeCopy({ mapping, offset: 0, byteLength }, bytes, {}, state.hostDomain);
    return decodeManifest(bytes);
  }

  const opening = openSetKey(state, ticket, options, readManifest);
  return adoptOpened(
    state,
    'tensor set',
    opening,
    options.signal,
    ({ mapping, tenancy, manifest, members }) => {
      const memories = members.map(
        (member) => new Memory(context, member, { mapping: member, tenancy }, options.strict),
      );
      return setOwning(context, { ...manifest, memories, owner: Owner.of(tenancy) }, mapping);
    },
  );
}

/** Keeps a set from being garbage-collected while a memory that it would release is reachable. */
const setByMemory = new WeakMap<Memory, TensorSet>();

/** Makes a set whose `release()` releases its memories, and the manifest that it was opened from. */
export function setOwning(context: Context, contents: SetContents, manifest?: Mapping): TensorSet {
  const resource = resourceOwning(
    [contents.memories.map((memory) => memory.resource), manifest ?? []].flat(),
  );
  const set = new TensorSet(context, resource, {
    ...contents,
    memories: Object.freeze(contents.memories),
  });
  for (const memory of contents.memories) setByMemory.set(memory, set);
  return set;
}

/** Apart from `setOwning`, so that its closures cannot refer to the set. */
function resourceOwning(mappings: readonly Mapping[]): Resource {
  const resource = new Resource('tensor set');
  resource.onRelease(() => void releaseAll(mappings));
  resource.defer(() => releaseAll(mappings));
  return resource;
}
