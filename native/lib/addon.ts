import type { CoreFunctions } from './core.js';
import type { CudaFunctions } from './cuda.js';
import type { HostFunctions } from './host.js';
import type { KeyFunctions } from './keys.js';
import type { UcxFunctions } from './ucx.js';
import type { ZeFunctions } from './ze.js';

export interface Addon
  extends CoreFunctions, HostFunctions, KeyFunctions, CudaFunctions, UcxFunctions, ZeFunctions {}
