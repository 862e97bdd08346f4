import { fileURLToPath } from 'node:url';
import { types } from 'node:util';
import { checkOptions, checkString, invalidValue, type SysDevice } from '@memlane/topology';
import type { DeviceModule } from '@memlane/transport';
import type { Context } from '../context/context.js';
import { ResourceHandle } from '../context/resource-handle.js';
import { Kernel } from './kernel.js';
import type { ParameterType } from './parameters.js';

/** The folder to give a compiler's `-I` for `#include <memlane/device.cuh>`. */
export const includeDir: string = fileURLToPath(new URL('include', import.meta.url));

export interface DeviceOptions {
  /** By default, it is chosen as for `allocate`. */
  readonly device?: SysDevice | undefined;
}

export interface CompileOptions extends DeviceOptions {
  /** More flags for NVRTC, such as `-DMEMLANE_DEVICE_ENABLE_PARAMS_CHECK`. */
  readonly flags?: readonly string[] | undefined;
}

/** Kernels that are loaded on one GPU. */
export class Module extends ResourceHandle {
  /** @internal */
  declare readonly resourceType: DeviceModule;
  /** Keeps the context reachable, since garbage collection would release it. @internal */
  readonly context: Context;

  /** @internal */
  constructor(context: Context, module: DeviceModule) {
    super(context.resource.resources.add(module));
    this.context = context;
  }

  get device(): SysDevice {
    return this.resource.device;
  }

  /** Finds a kernel that is declared `extern "C"`, given the types of its parameters. */
  kernel(name: string, parameters: readonly ParameterType[]): Kernel {
    return Kernel.create(this, checkString('name', name), parameters);
  }
}

export async function loadModule(
  context: Context,
  image: string | Uint8Array,
  options: DeviceOptions = {},
): Promise<Module> {
  const state = context.live();
  if (typeof image !== 'string' && !types.isUint8Array(image)) {
    throw invalidValue('image', 'PTX text or a Uint8Array', image);
  }
  checkOptions('loadModule', options, ['device']);
  const module = await state
    .requireCompute(options.device)
    .loadModule(Buffer.from(image), options.device);
  module.releaseOnError(() => state.checkNotReleased());
  return new Module(context, module);
}

export async function compile(
  context: Context,
  source: string,
  options: CompileOptions = {},
): Promise<Module> {
  const state = context.live();
  checkString('source', source);
  checkOptions('compile', options, ['device', 'flags']);
  const { device, flags = [] } = options;
  if (!Array.isArray(flags)) throw invalidValue('flags', 'an array of strings', flags);
  const all = [
    `-I${includeDir}`,
    ...Array.from(flags, (flag, i) => checkString(`flags[${i}]`, flag)),
  ];
  return loadModule(context, await state.requireCompute(device).compile(source, all, device), {
    device,
  });
}
