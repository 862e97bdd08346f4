import type { CudaContext, CudaMemory, HostMapping } from '@memlane/native';
import { addon } from '../../base/addon.js';
import { Resource } from '../../base/resource.js';
import { roundUp } from '../../base/segments.js';
import type { Block, Slab } from './arena.js';
import type { CudaDevice } from './devices.js';

/** The address at which kernels see a block of pinned memory. */
export const devicePointerOf = ({ slab, offset }: Block<PinnedSlab>): number =>
  slab.devicePointer + offset;

const devicePointers = new WeakMap<ArrayBufferLike, number>();

/** The device pointer of a view, if it lies in a pinned slab. */
export function pinnedAddress(view: ArrayBufferView): number | undefined {
  const start = devicePointers.get(view.buffer);
  return start === undefined ? undefined : start + view.byteOffset;
}

/** Private, pinned host memory. */
export class PinnedSlab extends Resource implements Slab {
  readonly start: number;
  readonly byteLength: number;
  /** Where kernels see it. On WSL2 this is not `start`. */
  devicePointer = 0;
  readonly #pages: HostMapping;
  #words: Uint32Array | undefined;

  private constructor(byteLength: number) {
    super('staging buffer');
    this.#pages = this.own(addon.mapHost(undefined, byteLength, 'read-write'));
    this.start = Number(this.#pages.address);
    this.byteLength = byteLength;
  }

  static create(context: CudaContext, byteLength: number): PinnedSlab {
    const slab = new PinnedSlab(byteLength);
    return slab.releaseOnError(() =>
      slab.#adoptPin(addon.cudaPin(context, slab.start, byteLength, false)),
    );
  }

  static async createAsync(context: CudaContext, byteLength: number): Promise<PinnedSlab> {
    const slab = new PinnedSlab(byteLength);
    try {
      return slab.#adoptPin(await addon.cudaPinAsync(context, slab.start, byteLength, false));
    } catch (error) {
      slab.release();
      throw error;
    }
  }

  get words(): Uint32Array {
    if (!this.#words) {
      this.#words = new Uint32Array(addon.mappingBuffer(this.#pages, 0, this.byteLength));
      devicePointers.set(this.#words.buffer, this.devicePointer);
    }
    return this.#words;
  }

  #adoptPin(pin: CudaMemory): this {
    this.devicePointer = Number(this.own(pin).address);
    return this;
  }
}

/** VMM memory if the GPU has it, because `cuMemFree` waits for the whole GPU and unmapping does not. */
export class DeviceSlab extends Resource implements Slab {
  readonly start: number;
  readonly byteLength: number;

  constructor(context: CudaContext, device: CudaDevice, byteLength: number) {
    super('GPU buffer');
    const { vmm } = device.features;
    this.byteLength = vmm
      ? roundUp(byteLength, addon.cudaGranularity(device.ordinal, 'none'))
      : byteLength;
    const memory = vmm
      ? addon.cudaAllocateVirtual(context, this.byteLength, 'none')
      : addon.cudaAllocateClassic(context, this.byteLength, false);
    this.start = Number(this.own(memory).address);
  }
}
