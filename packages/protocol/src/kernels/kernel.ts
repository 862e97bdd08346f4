import {
  checkChoice,
  checkOptions,
  checkSize,
  invalidValue,
  MemlaneError,
} from '@memlane/topology';
import type { DeviceKernel } from '@memlane/transport';
import { holdingSlots } from '../memory/holding-slots.js';
import type { Module } from './module.js';
import { parameterCodecs, type KernelArgument, type ParameterType } from './parameters.js';
import { streamHandle, type StreamLike } from './stream.js';

/** A count, or one for each of x, y and z. */
export type Dimensions = number | readonly number[];

export interface LaunchOptions {
  /** Blocks in the grid. The default is 1. */
  readonly grid?: Dimensions | undefined;
  /** Threads in a block. The default is 1. */
  readonly block?: Dimensions | undefined;
  /** Bytes of dynamic shared memory. */
  readonly sharedBytes?: number | undefined;
  /** The stream to launch on. The default is one that the module's kernels share. */
  readonly stream?: StreamLike | undefined;
}

const parameterTypes = Object.keys(parameterCodecs) as ParameterType[];

/** A kernel of a module, with the types of its parameters. */
export class Kernel {
  readonly name: string;
  readonly #module: Module;
  readonly #kernel: DeviceKernel;
  readonly #types: readonly ParameterType[];

  /** @internal */
  static create(module: Module, name: string, parameters: unknown): Kernel {
    return new Kernel(module, name, parameters);
  }

  private constructor(module: Module, name: string, parameters: unknown) {
    if (!Array.isArray(parameters))
      throw invalidValue('parameters', 'an array of types', parameters);
    this.#types = Array.from(parameters, (type, i) =>
      checkChoice(`parameters[${i}]`, type, parameterTypes),
    );
    this.name = name;
    this.#module = module;
    this.#kernel = module.live().kernel(name);

    const declared = this.#types.map((type) => parameterCodecs[type].size).join(', ');
    const actual = this.#kernel.parameterSizes?.join(', ') ?? declared;
    if (actual !== declared) {
      const message = `The parameters of ${name} have [${actual}] bytes, and the types given have [${declared}]; match its declaration`;
      throw new MemlaneError('INVALID_PARAM', message);
    }
  }

  /** Enqueues the kernel before returning, and holds its arguments until the promise settles. */
  async launch(args: readonly KernelArgument[], options: LaunchOptions = {}): Promise<void> {
    this.#module.live();
    if (!Array.isArray(args)) throw invalidValue('args', 'an array', args);
    if (args.length !== this.#types.length) {
      throw new MemlaneError(
        'INVALID_PARAM',
        `${this.name} takes ${this.#types.length} arguments, not ${args.length}`,
      );
    }
    checkOptions('launch', options, ['grid', 'block', 'sharedBytes', 'stream']);
    const { grid = 1, block = 1, sharedBytes = 0, stream } = options;
    const shape = {
      grid: checkDimensions('grid', grid),
      block: checkDimensions('block', block),
      sharedBytes: checkCount('sharedBytes', sharedBytes, 0),
    };
    const lowered = this.#types.map((type, i) =>
      parameterCodecs[type].lower(`args[${i}]`, args[i]),
    );
    const handle = stream === undefined ? undefined : streamHandle(stream);
    await holdingSlots(args, this.#kernel.launch(shape, lowered, handle));
  }
}

function checkCount(name: string, value: unknown, least: number): number {
  const count = checkSize(name, value, least);
  if (count < 2 ** 31) return count;
  throw invalidValue(name, 'less than 2^31', value);
}

function checkDimensions(name: string, value: unknown): [number, number, number] {
  if (!Array.isArray(value)) return [checkCount(name, value, 1), 1, 1];
  if (value.length < 1 || value.length > 3)
    throw invalidValue(name, 'a number, or one to three of them', value);
  const [x, y = 1, z = 1] = Array.from(value, (count, i) =>
    checkCount(`${name}[${i}]`, count, 1),
  ) as [number, number?, number?];
  return [x, y, z];
}
