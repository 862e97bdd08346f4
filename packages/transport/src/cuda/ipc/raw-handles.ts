import { types } from 'node:util';
import { checkOptions, checkSize, invalidValue, MemlaneError } from '@memlane/topology';
import { addon, nativeCode } from '../../base/addon.js';
import { whileUsing } from '../../base/resource.js';
import { CudaMapping } from '../base/cuda-mapping.js';
import type { Gpu } from '../base/gpu.js';
import type { Gpus } from '../base/gpus.js';
import type { RawHandle, RawHandleOptions, RawHandles } from '../../domain/contract.js';
import type { Mapping } from '../../domain/mapping.js';
import type { MemoryDomain } from '../../domain/memory-domain.js';
import { handleBytes } from './details.js';

/** `cudaIpcMemHandle_t`, for programs that know nothing of memlane. */
export class CudaRawHandles implements RawHandles {
  readonly #domain: MemoryDomain;
  readonly #gpus: Gpus;

  constructor(domain: MemoryDomain, gpus: Gpus) {
    this.#domain = domain;
    this.#gpus = gpus;
  }

  get(mapping: Mapping): RawHandle {
    if (!(mapping instanceof CudaMapping) || mapping.allocator !== 'legacy') {
      const message =
        'Only this process\'s "legacy" memory has a CUDA IPC handle; allocate with method "legacy"';
      throw new MemlaneError('UNSUPPORTED', message);
    }
    mapping.checkNotReleased();
    const { gpu, base, start } = mapping;
    return { handle: addon.cudaExportLegacy(gpu.context, base), offset: start - Number(base) };
  }

  async open(handle: Uint8Array, options: RawHandleOptions = {}): Promise<Mapping> {
    if (!types.isUint8Array(handle)) throw invalidValue('handle', 'a Uint8Array', handle);
    if (handle.length !== handleBytes) {
      const message = `A CUDA IPC handle has ${handleBytes} bytes, not ${handle.length}; pass all of it, decoded from any base64`;
      throw new MemlaneError('INVALID_PARAM', message);
    }
    checkOptions('openCudaIpcHandle', options, ['offset', 'byteLength', 'device']);
    const { offset = 0, byteLength, device } = options;
    checkSize('offset', offset);
    if (byteLength !== undefined) checkSize('byteLength', byteLength, 1);
    const copy = Uint8Array.from(handle);
    const gpu = await this.#gpus.chooseAsync(device);
    return whileUsing([gpu], () => this.#map(gpu, copy, offset, byteLength));
  }

  async #map(
    gpu: Gpu,
    handle: Uint8Array,
    offset: number,
    wanted: number | undefined,
  ): Promise<Mapping> {
    await gpu.loadKernelsAsync();
    const memory = await addon.cudaImportLegacyAsync(gpu.context, handle).catch(explainRefusal);
    try {
      const base = memory.address;
      const found = addon.cudaDescribePointer(base);
      const baseBytes = found ? found.rangeBytes - Number(base - found.rangeStart) : 0;
      const byteLength = wanted ?? Math.max(baseBytes - offset, 1);
      if (!found || byteLength > baseBytes - offset) {
        const message = `${byteLength} bytes at offset ${offset} do not fit in the handle's allocation of ${baseBytes} bytes`;
        throw new MemlaneError('OUT_OF_RANGE', message);
      }
      const mapping = new CudaMapping(this.#domain, {
        gpu,
        home: this.#gpus.devices.find(({ ordinal }) => ordinal === found.ordinal) ?? gpu.device,
        allocator: 'imported',
        address: base + BigInt(offset),
        byteLength,
        base,
        baseBytes,
        access: 'read-write',
        origin: 'opened',
      });
      mapping.own(memory);
      return mapping;
    } catch (error) {
      await addon.release(memory);
      throw error;
    }
  }
}

function explainRefusal(error: unknown): never {
  if (!/_(INVALID_(VALUE|HANDLE|CONTEXT)|MAP_FAILED)$/.test(nativeCode(error) ?? '')) throw error;
  const message =
    'The driver refuses this handle; it must refer to live memory of another process, on a GPU that this process can see';
  throw new MemlaneError('INVALID_KEY', message, { cause: (error as Error).cause });
}
