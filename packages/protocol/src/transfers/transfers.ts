// Checks the arguments of copy, put and get, and converts them to the transport's types.
import { checkBoolean, checkOptions, invalidValue, MemlaneError } from '@memlane/topology';
import type * as transport from '@memlane/transport';
import { PackedList, Pairs, type Mapping, type Selection, type Side } from '@memlane/transport';
import {
  checkCopy,
  checkNotAborted,
  checkNotify,
  checkSide,
  copyByRoute,
  mappingOf,
  pairsOfCopy,
  routeCopy,
  routeList,
  routeOfCopy,
  routeOfList,
  routeOfStrided,
  routeStrided,
  Stack,
  StridedPairs,
  whileUsing,
  withErrorMapping,
  type AnyList,
} from '@memlane/transport/internal';
import type { ContextState } from '../context/context-state.js';
import { afterStream, type StreamLike } from '../kernels/stream.js';
import { Counter } from '../memory/counter.js';
import { Memory, memoryOfBuffer } from '../memory/memory.js';
import { View, type Region } from '../memory/region.js';
import { holdingSlots } from '../memory/holding-slots.js';
import { Tensor } from '../tensors/tensor.js';
import { MemList, type MemListKind } from './mem-list.js';

export type Copyable = Memory | Region | Tensor | ArrayBufferView;

export interface TransferOptions {
  /** Is incremented once the bytes are visible, and never if the transfer failed. */
  readonly notify?: Counter | undefined;
  /** Waits for the work that is queued on this CUDA stream before starting. */
  readonly stream?: StreamLike | undefined;
  /** Cancels the transfer if it has not been launched. */
  readonly signal?: AbortSignal | undefined;
  /** `false` forbids GPU kernels, which take time from a model that runs on the GPU. */
  readonly kernels?: boolean | undefined;
}

export interface ListTransferOptions extends TransferOptions {
  /** The elements to pair. They are copied during the call. The default is 0, 1, 2, … */
  readonly localIndices?: Uint32Array | undefined;
  readonly remoteIndices?: Uint32Array | undefined;
}

const copyOptions = ['notify', 'stream', 'signal', 'kernels'];
const listOptions = [...copyOptions, 'localIndices', 'remoteIndices'];
const noOptions: transport.TransferOptions = {};

function lower(
  call: string,
  options: TransferOptions | undefined,
  known: readonly string[],
): transport.TransferOptions {
  if (options === undefined) return noOptions;
  checkOptions(call, options, known);
  const { notify, signal, kernels } = options;
  if (kernels !== undefined) checkBoolean('kernels', kernels);
  if (notify !== undefined && !(notify instanceof Counter))
    throw invalidValue('notify', 'a Counter', notify);
  checkNotAborted(signal);
  return { notify: notify?.extent, signal, kernels };
}

function sideOf(name: 'source' | 'target', side: unknown): Side | Stack {
  if (side instanceof View || side instanceof Memory) return side.extent;
  if (side instanceof Tensor) return side.stack.toRun() ?? side.stack;
  if (!ArrayBuffer.isView(side))
    throw invalidValue(name, 'a Memory, a Region, a Tensor or an ArrayBufferView', side);
  // A view of memlane's host memory is treated as that memory, which a GPU reaches without staging.
  const mapping = memoryOfBuffer(side.buffer)?.live();
  // A view of read-only memory is copy-on-write, and may hold the user's own stores: read the view.
  if (!mapping || (mapping.access === 'read' && name === 'source')) return side;
  return { mapping, offset: side.byteOffset, byteLength: side.byteLength };
}

export function copy(
  state: ContextState,
  source: Copyable,
  target: Copyable,
  options?: TransferOptions,
): Promise<void> {
  return holdingSlots([source, target], startCopy(state, source, target, options));
}

function startCopy(
  state: ContextState,
  source: Copyable,
  target: Copyable,
  options?: TransferOptions,
): Promise<void> {
  const from = sideOf('source', source);
  const to = sideOf('target', target);
  const lowered = lower('copy', options, copyOptions);
  const stream = options?.stream;
  const viewed = ArrayBuffer.isView(from) ? memoryOfBuffer(from.buffer)?.resource : undefined;
  if (from instanceof Stack || to instanceof Stack)
    return copyStrided(state, from, to, lowered, stream, viewed);

  // A detached DataView throws when its length is read.
  if (ArrayBuffer.isView(from)) checkSide('source', from);
  const route = routeOfCopy(from, to, state.hostDomain);
  return state.meter.measure('copy', route, from, to, from.byteLength, () => {
    if (stream === undefined && !viewed) return copyByRoute(route, from, to, lowered);
    checkCopy(from, to);
    return startAfter(state, stream, lowered, [viewed, mappingOf(from), mappingOf(to)], () =>
      copyByRoute(route, from, to, lowered),
    );
  });
}

/** @param viewed The read-only memory of which `source` is a copy-on-write view, if it is one. */
async function copyStrided(
  state: ContextState,
  source: Side | Stack,
  target: Side | Stack,
  options: transport.TransferOptions,
  stream: StreamLike | undefined,
  viewed: Mapping | undefined,
): Promise<void> {
  // A driver may pin any host memory that it is given, which would cut such a view off its owner.
  const snapshot = viewed && withErrorMapping(() => Buffer.allocUnsafeSlow(source.byteLength));
  using pairs = pairsOfCopy(snapshot ?? source, target, state.hostDomain);
  await state.meter.measure('copy', routeOfStrided(pairs), source, target, pairs.byteLength, () =>
    startAfter(state, stream, options, [viewed, ...pairs.mappings], async () => {
      if (snapshot) await routeCopy(source as Side, snapshot, {}, state.hostDomain);
      await routeStrided(pairs, options);
    }),
  );
}

/** Starts a transfer after the stream's work, if there is a stream, and holds `memory` until it ends. */
function startAfter(
  state: ContextState,
  stream: StreamLike | undefined,
  options: transport.TransferOptions,
  memory: readonly (Mapping | undefined)[],
  start: () => Promise<void>,
): Promise<void> {
  const held = [...memory, checkNotify(options)];
  return stream === undefined
    ? whileUsing(held, start)
    : afterStream(state, { stream, signal: options.signal }, held, start);
}

function selectionOf(
  kind: MemListKind,
  list: unknown,
  indices: Uint32Array | undefined,
): Selection<AnyList> {
  if (!(list instanceof MemList)) throw invalidValue(kind, 'a MemList', list);
  if (list.kind === kind) return { list: list.live(), indices, name: kind };
  throw new MemlaneError(
    'INVALID_PARAM',
    `${kind} is a ${list.kind} list; both put and get take the local list first`,
  );
}

export async function moveList(
  state: ContextState,
  call: 'put' | 'get',
  local: MemList,
  remote: MemList,
  options?: ListTransferOptions,
): Promise<void> {
  const lowered = lower(call, options, listOptions);
  const localSide = selectionOf('local', local, options?.localIndices);
  const remoteSide = selectionOf('remote', remote, options?.remoteIndices);
  const stream = options?.stream;
  const [source, target] = call === 'put' ? [localSide, remoteSide] : [remoteSide, localSide];
  const pairs =
    isPacked(source) && isPacked(target)
      ? new Pairs(source, target)
      : new StridedPairs(source, target);
  try {
    const { source: from, target: to, byteLength } = pairs;
    const route = pairs instanceof Pairs ? routeOfList(pairs) : routeOfStrided(pairs);
    const start = (): Promise<void> =>
      pairs instanceof Pairs ? routeList(pairs, lowered, route) : routeStrided(pairs, lowered);
    await state.meter.measure(call, route, from, to, byteLength, () =>
      stream === undefined
        ? start()
        : startAfter(state, stream, lowered, [...from.mappings, ...to.mappings], start),
    );
  } finally {
    pairs.release();
  }
}

const isPacked = (selection: Selection<AnyList>): selection is Selection =>
  selection.list instanceof PackedList;
