import type { PackedKey } from '../../domain/contract.js';
import { isSize, malformedGrant } from '../../keys/messages.js';

/** The size of a legacy IPC handle, and of a fabric handle. */
export const handleBytes = 64;

export const chunksVersion = 1;

/** What a `cuda_ipc` key says beyond the common fields. `docs/wire-format.md` explains each. */
export type Details = {
  readonly uuid: string;
  /** The size of the allocation or of all the chunks, and where in that the shared bytes start. */
  readonly baseBytes: number;
  readonly offset: number;
  /** The name for a marker, if the doorbell is a whole tensor set's. */
  readonly memfdName?: string;
} & (
  | { readonly method: 'vmm' }
  | {
      readonly method: 'chunks';
      readonly version: typeof chunksVersion;
      readonly handleType: 'fd' | 'fabric';
    }
  | { readonly method: 'fabric'; readonly handle: string }
  | {
      readonly method: 'legacy';
      readonly handle: string;
      readonly process: string;
      readonly base: string;
    }
);

export function checkDetails({ details, descriptors: fds, byteLength }: PackedKey): Details {
  const { method, uuid, baseBytes, offset, handle, process, base, version, handleType } = details;
  const fits = isSize(baseBytes) && isSize(offset) && offset + byteLength <= baseBytes;
  const hasHandle =
    typeof handle === 'string' && Buffer.from(handle, 'base64').length === handleBytes;
  const hasOwner =
    typeof process === 'string' && typeof base === 'string' && /^[\da-f]{1,16}$/.test(base);
  const isComplete =
    method === 'vmm' ||
    (method === 'chunks' &&
      version === chunksVersion &&
      (handleType === 'fd' || handleType === 'fabric')) ||
    (hasHandle && (method === 'fabric' || (method === 'legacy' && hasOwner)));
  const hasFds = fds.length === (method === 'vmm' ? 2 : 1);
  const { memfdName = '' } = details;
  if (typeof uuid === 'string' && fits && isComplete && hasFds && typeof memfdName === 'string')
    return details as unknown as Details;
  throw malformedGrant('does not describe CUDA memory');
}
