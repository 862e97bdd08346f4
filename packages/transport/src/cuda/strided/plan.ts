// Writes what `copy_strided` reads. The layout is in native/kernels/strided.cuh.
import { MemlaneError } from '@memlane/topology';
import { addon } from '../../base/addon.js';
import { writeUint64 } from '../../base/segments.js';
import type { Slice } from '../../strided/slices.js';
import type { Part, Stack } from '../../strided/stack.js';
import type { AnyList, Block } from '../../strided/strided-list.js';
import type { Gpu } from '../base/gpu.js';
import { shiftOf } from '../base/pins.js';
import { devicePointerOf } from '../base/slabs.js';
import type { Batch } from '../base/stream-queue.js';

/** The sizes of the kernel's structs. */
const bytesOf = { stack: 16, part: 64, pair: 48 };

/** Writes the pairs and then their stacks, and returns the address at which the kernel reads them. */
export function uploadPlan(
  gpu: Gpu,
  stream: bigint,
  batch: Batch,
  slices: readonly Slice[],
): number {
  const offsets = new Map<Stack, number>();
  let byteLength = bytesOf.pair * slices.length;
  const place = (side: Block | number): void => {
    if (typeof side === 'number' || isContiguous(side) || offsets.has(side.stack)) return;
    offsets.set(side.stack, byteLength);
    byteLength += tableOf(side.stack).byteLength;
  };
  for (const { source, target } of slices) {
    place(source);
    place(target);
  }

  const pinned = batch.scratch(byteLength);
  const onGpu = unlessFull(() => batch.deviceScratch(byteLength));
  // On a GPU that is full, the kernel reads its plan over PCIe, which is slower.
  const plan = onGpu ?? devicePointerOf(pinned);
  const { words } = pinned.slab;
  let at = pinned.offset / 4;
  offsets.forEach((offset, stack) => words.set(tableOf(stack), at + offset / 4));
  const writeSide = (side: Block | number, begin: number): void => {
    const offset = typeof side === 'number' ? undefined : offsets.get(side.stack);
    writeUint64(words, at, offset === undefined ? 0 : plan + offset);
    writeUint64(
      words,
      at + 2,
      offset === undefined ? addressOf(side, begin) : (side as Block).index,
    );
    at += 4;
  };
  for (const { source, target, begin, end } of slices) {
    writeSide(source, begin);
    writeSide(target, begin);
    writeUint64(words, at, begin);
    writeUint64(words, at + 2, end);
    at += 4;
  }
  if (onGpu) addon.cudaCopy(gpu.context, stream, pinned.start, onGpu, byteLength);
  return plan;
}

function unlessFull<T>(allocate: () => T): T | undefined {
  try {
    return allocate();
  } catch (error) {
    if (error instanceof MemlaneError && error.code === 'NO_MEMORY') return undefined;
    throw error;
  }
}

const isContiguous = ({ stack }: Block): boolean => stack.pieceCount === 1;

const kernelAddressOf = ({ mapping, offset }: Part): number =>
  mapping.start + shiftOf(mapping) + offset;

/** The address of a contiguous side's first byte in a slice. */
function addressOf(side: Block | number, begin: number): number {
  if (typeof side === 'number') return side;
  const part = side.stack.parts[0];
  return kernelAddressOf(part) + side.index * part.blockStride + begin;
}

const residents = new WeakMap<AnyList, Map<Gpu, number>>();

/**
 * The address of a list's only stack in GPU memory, where it stays for as long as the list lives.
 * It is uploaded on the `device` stream, before any kernel that reads it. `undefined` if there is
 * no room.
 */
export function residentStack(gpu: Gpu, list: AnyList, stack: Stack): number | undefined {
  const known = residents.get(list)?.get(gpu);
  if (known !== undefined) return known;

  const table = tableOf(stack);
  const block = unlessFull(() => gpu.deviceLists.allocate(table.byteLength));
  if (!block) return undefined;
  list.hold(gpu);
  list.defer(() => gpu.deviceLists.free(block));
  const { batch, stream } = gpu.queues.device;
  const pinned = batch.scratch(table.byteLength);
  pinned.slab.words.set(table, pinned.offset / 4);
  addon.cudaCopy(gpu.context, stream, pinned.start, block.start, table.byteLength);
  residents.set(list, (residents.get(list) ?? new Map<Gpu, number>()).set(gpu, block.start));
  return block.start;
}

const tables = new WeakMap<Stack, Uint32Array>();

function tableOf(stack: Stack): Uint32Array {
  let table = tables.get(stack);
  if (!table) tables.set(stack, (table = encodeStack(stack)));
  return table;
}

/** A `Stack`, its `Part`s and their `Axis`es. It can be copied to any address. */
export function encodeStack({ parts, ends }: Stack): Uint32Array {
  const isEven = parts.every(({ layout }) => layout.byteLength === ends[0]);
  const fields = [parts.length, isEven ? ends[0] : 0];
  const axisFields: number[] = [];
  parts.forEach((part, i) => {
    const { pieceBytes, axes, byteLength } = part.layout;
    const axesAt = bytesOf.stack + bytesOf.part * parts.length + 8 * axisFields.length;
    let inner = { count: pieceBytes, stride: 1 };
    let lowBits = pieceBytes | 16;
    for (const axis of axes) {
      axisFields.push(inner.count, inner.stride);
      lowBits |= axis.stride;
      inner = axis;
    }
    fields.push(kernelAddressOf(part), part.blockStride, ends[i] - byteLength, ends[i]);
    fields.push(axesAt, axes.length, inner.stride, lowBits & -lowBits);
  });
  const words = new Uint32Array(2 * (fields.length + axisFields.length));
  fields.concat(axisFields).forEach((value, i) => writeUint64(words, 2 * i, value));
  return words;
}
