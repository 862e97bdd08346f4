// The `tensor` field of a grant: the geometry of the tensor that the key was made from.
import { MemlaneError } from '@memlane/topology';
import type { Memory } from '../memory/memory.js';
import type { Geometry } from './geometry.js';
import { Tensor } from './tensor.js';

/** Checks what another process has said of an opened memory's bytes. */
export function describedTensor(memory: Memory, description: unknown): Tensor {
  const { extent } = memory;
  if (description === undefined || description === null) {
    const message = "This memory was not opened from a tensor's key; pass a dtype and a shape";
    throw new MemlaneError('INVALID_PARAM', message);
  }
  // `Tensor.create` checks each field, as it does a user's.
  const { dtype, shape, strides } = description as Geometry;
  if (!Array.isArray(strides)) throw unreadable('it lacks strides');
  let tensor: Tensor;
  try {
    tensor = Tensor.create(memory.region(0), dtype, shape, { strides });
  } catch (error) {
    throw error instanceof MemlaneError ? unreadable(error.message) : error;
  }
  if (tensor.spanBytes === extent.byteLength) return tensor;
  throw unreadable(`it spans ${tensor.spanBytes} bytes, and the key has ${extent.byteLength}`);
}

function unreadable(problem: string): MemlaneError {
  const message = `This key's tensor cannot be read (${problem}); update memlane, or pass a dtype and a shape`;
  return new MemlaneError('UNSUPPORTED', message);
}
