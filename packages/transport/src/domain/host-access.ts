import type { MemoryAccessor } from '@memlane/native';
import { addon } from '../base/addon.js';
import type { AccessorBinding } from './ops.js';
import type { Mapping } from './mapping.js';

let writable: MemoryAccessor | undefined;
let readOnly: MemoryAccessor | undefined;

/** A link copies what it sends through this one, since UCX registers send buffers for writing. */
export const readOnlyHostAccessor = (): MemoryAccessor => (readOnly ??= addon.hostAccessor(true));

/** Native access to host memory. */
export const hostAccess = {
  supports: (mapping: Mapping): boolean => mapping.isHost,
  open: (mapping?: Mapping): AccessorBinding => ({
    accessor:
      mapping?.access === 'read' ? readOnlyHostAccessor() : (writable ??= addon.hostAccessor()),
    doorbell: 0,
  }),
};
