// Creates what another CUDA library in the process would. All of it is destroyed after the test.
import { addressOf } from '../../stand-ins/cuda/ffi.js';
import { afterTest } from '../../support/cleanup.js';
import { cuda, inPrimaryContext } from '../../support/driver.js';

export { cuda, inPrimaryContext };

export const MiB = 1 << 20;
export const granule = 2 * MiB;

/** Calls a function whose first parameter receives a handle or an address, and returns that. */
export function obtain(name, ...args) {
  const result = new BigUint64Array(1);
  cuda(name, result, ...args);
  return result[0];
}

/** 0n if the thread has none. */
export const currentContext = () => obtain('cuCtxGetCurrent');

export function inContext(context, action) {
  cuda('cuCtxPushCurrent_v2', context);
  try {
    return action();
  } finally {
    obtain('cuCtxPopCurrent_v2');
  }
}

/** Activates a GPU's primary context without making it current. */
export function retainPrimary(ordinal = 0) {
  cuda('cuInit', 0);
  const context = obtain('cuDevicePrimaryCtxRetain', ordinal);
  afterTest(() => cuda('cuDevicePrimaryCtxRelease_v2', ordinal));
  return context;
}

/** A context that is not a primary one, and not current. */
export function userContext(ordinal = 0) {
  cuda('cuInit', 0);
  const context = obtain('cuCtxCreate_v2', 0, ordinal);
  obtain('cuCtxPopCurrent_v2');
  afterTest(() => cuda('cuCtxDestroy_v2', context));
  return context;
}

function maker(make, undo) {
  return (size, context = retainPrimary()) => {
    const made = inContext(context, () => make(size));
    afterTest(() => inContext(context, () => undo(made)));
    return made;
  };
}

function synchronized(result) {
  cuda('cuStreamSynchronize', 0);
  return result;
}

const free = (address) => cuda('cuMemFree_v2', address);

/** Each takes a size and a context, which defaults to GPU 0's primary context. */
export const legacy = maker((size) => obtain('cuMemAlloc_v2', size), free);
export const managed = maker((size) => obtain('cuMemAllocManaged', size, 1), free);
export const pinned = maker(
  (size) => obtain('cuMemHostAlloc', size, 3),
  (address) => cuda('cuMemFreeHost', address),
);
export const pool = maker(
  (size) => synchronized(obtain('cuMemAllocAsync', size, 0)),
  (address) => synchronized(cuda('cuMemFreeAsync', address, 0)),
);

/** A stream that does not synchronize with the default one. */
export function rawStream(context = retainPrimary()) {
  const stream = inContext(context, () => obtain('cuStreamCreate', 1));
  afterTest(() => cuda('cuStreamDestroy_v2', stream));
  return stream;
}

/** VMM locations (`CUmemLocation`) and access flags. */
export const onGpu = (ordinal) => [1, ordinal];
export const onNumaNode = [3, 0];
export const [read, readWrite] = [1, 3];

/**
 * Reserves a range, and maps an allocation for each piece; `null` leaves a hole of one granule.
 * A piece has a `size`, a `location`, `grants` of `[location, rights]`, and may be `shareable`:
 * `true` for an fd, or a handle type.
 */
export function virtual(pieces = [{}]) {
  cuda('cuInit', 0);
  const offsets = [0];
  for (const piece of pieces) offsets.push(offsets.at(-1) + (piece?.size ?? granule));
  const base = obtain('cuMemAddressReserve', offsets.at(-1), 0, 0, 0);
  afterTest(() => cuda('cuMemAddressFree', base, offsets.at(-1)));
  pieces.forEach((piece, i) => {
    if (!piece) return;
    const { location = onGpu(0), grants = [[location, readWrite]], shareable = false } = piece;
    const [address, size] = [base + BigInt(offsets[i]), offsets[i + 1] - offsets[i]];
    const properties = Int32Array.of(1, Number(shareable), ...location, 0, 0, 0, 0);
    const handle = obtain('cuMemCreate', size, properties, 0);
    cuda('cuMemMap', address, size, 0, handle, 0);
    cuda('cuMemRelease', handle);
    afterTest(() => cuda('cuMemUnmap', address, size));
    for (const [user, rights] of grants) {
      cuda('cuMemSetAccess', address, size, Int32Array.of(...user, rights), 1);
    }
  });
  return base;
}

/** Copies through GPU 0's memory, so that the driver cannot choose to do it with the CPU. */
function relay(target, source, byteLength) {
  inPrimaryContext(0, () => {
    const between = obtain('cuMemAlloc_v2', byteLength);
    try {
      cuda('cuMemcpy', between, source, byteLength);
      synchronized(cuda('cuMemcpy', target, between, byteLength));
    } finally {
      free(between);
    }
  });
}

/** Reads and writes at an address with the driver alone. */
export function peek(address, byteLength) {
  const bytes = Buffer.alloc(byteLength);
  relay(bytes, address, byteLength);
  return bytes;
}

export const poke = (address, bytes) => relay(address, bytes, bytes.length);

/** Blocks a stream of GPU 0 until the returned function is called, or the test ends. */
export function blockStream(stream) {
  const word = new BigUint64Array(new SharedArrayBuffer(2 * 4096));
  const index = Number(-addressOf(word) & 4095n) / 8;
  const page = word.subarray(index, index + 512);
  const context = retainPrimary();
  const unblock = () => void Atomics.store(page, 0, 1n);
  inContext(context, () => {
    cuda('cuMemHostRegister_v2', page, page.byteLength, 3);
    cuda('cuStreamWaitValue64_v2', stream, obtain('cuMemHostGetDevicePointer_v2', page, 0), 1, 0);
  });
  afterTest(() => {
    unblock();
    inContext(context, () => {
      cuda('cuCtxSynchronize');
      cuda('cuMemHostUnregister', page);
    });
  });
  return unblock;
}

/** Enqueues a memset on a stream of GPU 0. */
export function enqueueFill(stream, { address, byteLength }, value) {
  inPrimaryContext(0, () => cuda('cuMemsetD8Async', address, value, byteLength, stream));
}
