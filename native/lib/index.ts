import { join } from 'node:path';
import type { Addon } from './addon.js';
import { renamedFunctions } from './deprecated.js';
import { loadAddon, packageFolder } from './load.js';

export type * from './addon.js';
export type * from './core.js';
export type * from './cuda.js';
// eslint-disable-next-line @typescript-eslint/no-deprecated -- The old names stay exported.
export type { Descriptor, Port, ZeLedger } from './deprecated.js';
export type * from './host.js';
export type * from './keys.js';
export type * from './ucx.js';
export type * from './ze.js';

/** The addon. It loads with no GPU driver; the first call that needs one looks for it. */
export const native: Addon = loadAddon();

for (const [oldName, name] of Object.entries(renamedFunctions)) {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- The addon's functions ignore `this`.
  Object.assign(native, { [oldName]: native[name] });
}

/** The transfer kernels, as PTX that a CUDA 12.0 driver loads. */
export const transferPtxPath: string = join(packageFolder(), 'kernels/transfer.ptx');
