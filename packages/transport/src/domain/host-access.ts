import { addon } from '../base/addon.js';
import type { AccessorBinding } from './ops.js';
import type { Mapping } from './mapping.js';

/** The most bytes that a memory accessor is asked to move in one call. */
export const maxAccessorBytes = 256 << 10;

let binding: AccessorBinding | undefined;

/** Native access to host memory, all of which one accessor serves. */
export const hostAccess = {
  supports: (mapping: Mapping): boolean => mapping.isHost,
  open: (): AccessorBinding => (binding ??= { accessor: addon.hostAccessor(), doorbell: 0 }),
};
