import type { MemoryType } from '@memlane/topology';
import { Mapping, type Access, type MappingAttributes } from '../../domain/mapping.js';
import { addMarker, addMarkerSoon, createMemfdName } from '../../domain/memfd-name.js';
import type { MemoryDomain } from '../../domain/memory-domain.js';
import type { GpuMapping } from '../../gpu/vendor.js';
import { hasAtomics, type CudaDevice } from './devices.js';
import { Doorbell, mapDoorbellPage } from '../../gpu/doorbell.js';
import type { Gpu } from './gpu.js';
import type { Gpus } from './gpus.js';

export type CudaAllocator = 'vmm' | 'legacy' | 'imported' | 'managed' | 'pool';

export interface CudaAttributes {
  /** The context that it was allocated or opened in. */
  readonly gpu: Gpu;
  /** The GPU that it is on. This differs from `gpu.device` if it was opened for a peer GPU. */
  readonly home: CudaDevice;
  readonly allocator: CudaAllocator;
  readonly address: bigint;
  readonly byteLength: number;
  /** The start and size of the driver allocations that contain it. */
  readonly base: bigint;
  readonly baseBytes: number;
  readonly access: Access;
  readonly origin: MappingAttributes['origin'];
  /** Opens a context on `home`. Absent if such a context could not be given access to it. */
  readonly gpus?: Gpus | undefined;
  readonly label?: string | undefined;
}

export class CudaMapping extends Mapping implements GpuMapping {
  readonly gpu: Gpu;
  readonly home: CudaDevice;
  readonly allocator: CudaAllocator;
  readonly base: bigint;
  readonly baseBytes: number;
  /** Contexts on other GPUs that have been given access to it. */
  readonly peers = new WeakSet<Gpu>();
  readonly gpus: Gpus | undefined;
  /** What `memlane ps` lists it by. Opened memory has none of its own. */
  readonly memfdName: string | undefined;
  #isMarked = false;
  #doorbell: Doorbell | undefined;
  #hasAtomics: boolean | undefined;

  constructor(domain: MemoryDomain, attributes: CudaAttributes) {
    const type: MemoryType = attributes.allocator === 'managed' ? 'cuda-managed' : 'cuda';
    super(domain, { ...attributes, type, device: attributes.home.sysDevice });
    this.gpu = attributes.gpu;
    this.home = attributes.home;
    this.allocator = attributes.allocator;
    this.base = attributes.base;
    this.baseBytes = attributes.baseBytes;
    this.gpus = attributes.gpus;
    this.memfdName = this.origin === 'opened' ? undefined : createMemfdName(this, attributes.label);
    this.hold(attributes.gpu);
    if (this.memfdName && this.origin === 'allocated')
      addMarkerSoon(this, this.memfdName, () => this.#isMarked || this.#doorbell !== undefined);
  }

  /** Lists this process as a holder, even while it has no doorbell with the memory's name. */
  mark(memfdName = this.memfdName): void {
    if (memfdName && !this.#isMarked) addMarker(this, memfdName);
    this.#isMarked = true;
  }

  /** Whether an add from its own context is atomic with other GPUs' adds. */
  get hasAtomics(): boolean {
    return (this.#hasAtomics ??= this.hasAtomicsFrom(this.gpu.device));
  }

  hasAtomicsFrom(device: CudaDevice): boolean {
    // Managed memory migrates to the GPU that adds.
    return this.allocator === 'managed' || hasAtomics(device, this.home);
  }

  /** Created when the memory is first shared or waited on. */
  get doorbell(): Doorbell {
    return (this.#doorbell ??= this.adopt(new Doorbell(mapDoorbellPage, this.memfdName)));
  }

  set doorbell(owners: Doorbell) {
    this.#doorbell = this.adopt(owners);
  }

  /** Rings the doorbell. If there is none yet, nobody can be waiting. */
  ring(): void {
    this.#doorbell?.ring();
  }
}
