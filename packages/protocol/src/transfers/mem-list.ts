import { inspect } from 'node:util';
import { invalidValue, MemlaneError } from '@memlane/topology';
import { PackedList, type Resource, type Run } from '@memlane/transport';
import { checkListLength, Stack, StridedList, type AnyList } from '@memlane/transport/internal';
import type { Context } from '../context/context.js';
import { ResourceHandle } from '../context/resource-handle.js';
import { firstDevice } from '../kernels/stream.js';
import { Blocks } from '../memory/blocks.js';
import { Memory } from '../memory/memory.js';
import { View, type Region } from '../memory/region.js';
import { Tensor } from '../tensors/tensor.js';

export type MemListKind = 'local' | 'remote';

/** A `Memory`, a `Region` or a `Tensor` is one element, and `Blocks` is one for each block. */
export type MemListItem = Region | Memory | Tensor | Blocks<unknown>;

/** `memlane::mem_list_version` in the device header. */
const deviceListVersion = 1;

/** Regions that are prepared once and moved often. It holds their memory until it is released. */
export class MemList extends ResourceHandle {
  /** @internal */
  declare readonly resourceType: AnyList;
  readonly #context: Context;
  readonly #kind: MemListKind;
  #packed: PackedList | undefined;

  /** @internal */
  constructor(context: Context, kind: MemListKind, items: unknown) {
    const slots = new Set<Resource>();
    const list = listOf(itemsOf(kind, items, slots));
    const pinnedBytes = list.mappings.reduce((sum, mapping) => sum + mapping.byteLength, 0);
    super(context.resource.resources.add(list), Math.min(list.byteLength, pinnedBytes));
    for (const slot of slots) list.hold(slot);
    this.#context = context;
    this.#kind = kind;
  }

  get kind(): MemListKind {
    return this.#kind;
  }

  /** The number of elements, gaps included. */
  get length(): number {
    return this.resource.length;
  }

  /**
   * The address of the device list that a kernel takes: in GPU memory, or with no GPU in host
   * memory. After this is read, the list is not garbage-collected: call `release()`.
   */
  get address(): bigint {
    const list = this.packed;
    const compute = this.#context.resource.computeFor(firstDevice(list.mappings));
    const address = compute?.deviceListOf(list) ?? list.hostAddress;
    this.keep();
    return address;
  }

  /** The list as kernels take it. A list of tensors is packed when that is first needed. @internal */
  get packed(): PackedList {
    const list = this.live();
    if (list instanceof PackedList) return list;
    return (this.#packed ??= list.adopt(pack(list.stacks.map((stack) => stack && runOf(stack)))));
  }

  /** @internal */
  [inspect.custom](): string {
    const { kind, length, resource } = this;
    return `MemList ${inspect({ kind, length, isReleased: resource.isReleased })}`;
  }
}

function pack(runs: readonly (Run | null)[]): PackedList {
  const list = new PackedList(runs);
  list.words.set([deviceListVersion, list.length]);
  return list;
}

function runOf(stack: Stack): Run {
  const run = stack.toRun();
  if (run) return run;
  throw new MemlaneError(
    'UNSUPPORTED',
    `A strided list has no device list: its elements have ${stack.pieceCount} pieces, and a kernel ` +
      'takes contiguous ones; use put and get, or list each piece with memory.blocks()',
  );
}

/** `null` is a gap. */
type Item = Run | Stack | null;

function listOf(items: readonly Item[]): AnyList {
  if (!items.some((item) => item instanceof Stack)) return pack(items as (Run | null)[]);
  return new StridedList(
    items.map((item) => (item === null || item instanceof Stack ? item : Stack.ofRun(item))),
  );
}

/** Also adds to `slots` the channels' slots that the items lie in. */
function itemsOf(kind: MemListKind, items: unknown, slots: Set<Resource>): Item[] {
  if (items instanceof Blocks) return itemsOf(kind, [items], slots);
  if (!Array.isArray(items))
    throw invalidValue('regions', 'an array, or what blocks() returns', items);
  checkListLength(items.length);
  return Array.from(items, (item: unknown, i) => {
    if (item instanceof View || item instanceof Memory) {
      if (item instanceof View && item.slot) slots.add(item.slot);
      const { mapping, offset, byteLength } = item.extent;
      return { mapping, offset, byteLength, stride: 0, count: 1 };
    }
    if (item instanceof Blocks) {
      for (const slot of item.slots) slots.add(slot);
      return item.run ?? item.stack;
    }
    if (item instanceof Tensor) {
      if (item.slot) slots.add(item.slot);
      return item.stack;
    }
    if (item === null && kind === 'remote') return null;
    const hint = item === null ? 'only a remote list may have gaps' : undefined;
    throw invalidValue(`regions[${i}]`, 'a Region, a Memory, a Tensor or Blocks', item, hint);
  });
}
