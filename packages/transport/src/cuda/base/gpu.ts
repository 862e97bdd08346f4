import { readFileSync } from 'node:fs';
import { transferPtxPath, type CudaContext, type MemoryAccessor } from '@memlane/native';
import type { Config } from '@memlane/topology';
import { addon, withErrorMapping } from '../../base/addon.js';
import type { HostCopier } from '../../base/host-copier.js';
import { Resource } from '../../base/resource.js';
import { thresholds } from '../../thresholds.js';
import { Arena } from './arena.js';
import { Contention } from './contention.js';
import type { CudaDevice } from './devices.js';
import { GpuStaging } from './gpu-staging.js';
import { StreamQueue } from './stream-queue.js';
import { CudaAccessor } from './accessor.js';
import { DeviceSlab, PinnedSlab } from './slabs.js';
import { Staging } from './staging.js';
import { WorkTracker } from './work-tracker.js';
import { TransferKernels } from './transfer-kernels.js';

let transferPtx: Uint8Array | undefined;
const readPtx = (): Uint8Array =>
  (transferPtx ??= withErrorMapping(() => readFileSync(transferPtxPath)));

/** One CUDA context, with the streams, kernels and buffers that transfers need in it. */
export class Gpu extends Resource {
  readonly device: CudaDevice;
  readonly context: CudaContext;
  readonly spinTime: number;
  readonly tracker: WorkTracker;
  /** Pinned memory for short-lived kernel inputs and results. */
  readonly scratch: Arena<PinnedSlab>;
  /** GPU memory for device lists. */
  readonly deviceLists: Arena<DeviceSlab>;
  /** GPU memory for short-lived kernel inputs. */
  readonly deviceScratch: Arena<DeviceSlab>;
  readonly staging: Staging;
  readonly gpuStaging: GpuStaging;
  readonly contention = new Contention();

  /**
   * One stream for each kind of work, so that no kind waits behind another. `device`: kernels and
   * device-to-device copies. `upload` and `download`: large copies over PCIe. `small`: small copies
   * over PCIe. `reads`: reads of counters.
   */
  readonly queues: Readonly<
    Record<'device' | 'upload' | 'download' | 'small' | 'reads', StreamQueue>
  >;

  #kernels: TransferKernels | undefined;
  #accessor: CudaAccessor | undefined;

  /** Takes ownership of `context`. */
  constructor(device: CudaDevice, context: CudaContext, config: Config, copier: HostCopier) {
    super('GPU context');
    this.device = device;
    this.context = this.own(context);
    this.spinTime = config.spinTime;
    this.tracker = this.adopt(new WorkTracker(context, config.spinTime));
    this.scratch = this.adopt(new Arena((size) => PinnedSlab.create(context, size)));
    const allocate = (size: number): DeviceSlab => new DeviceSlab(context, device, size);
    this.deviceLists = this.adopt(new Arena(allocate));
    this.deviceScratch = this.adopt(new Arena(allocate));
    this.gpuStaging = this.adopt(new GpuStaging(config.gpuStagingBytes, allocate));
    this.staging = this.adopt(new Staging(this, config.stagingBytes, copier));
    try {
      const queue = (maxDriverCopies: number): StreamQueue =>
        new StreamQueue(this, this.own(addon.cudaCreateStream(context)).address, maxDriverCopies);
      // A kernel launch costs as much as one memcpy call, but causes a GPU context switch to this
      // process. A memcpy to or from the host does not, so `small` allows several.
      this.queues = {
        device: queue(1),
        upload: queue(0),
        download: queue(0),
        small: queue(thresholds.maxSmallDriverCopies),
        reads: queue(0),
      };
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** Created when the network first needs it. */
  get accessor(): MemoryAccessor {
    return (this.#accessor ??= this.adopt(new CudaAccessor(this))).handle;
  }

  get kernels(): TransferKernels {
    return this.loadKernels();
  }

  /**
   * Loading a module waits until every stream is idle. It is therefore done before any memory
   * exists that a stream could wait on. At the first transfer it could deadlock with such a stream.
   */
  loadKernels(): TransferKernels {
    return (this.#kernels ??= new TransferKernels(
      this,
      this.own(addon.cudaLoadModule(this.context, readPtx(), true)),
    ));
  }

  async loadKernelsAsync(): Promise<void> {
    if (this.#kernels) return;
    const module = this.own(await addon.cudaLoadModuleAsync(this.context, readPtx(), true));
    this.#kernels ??= new TransferKernels(this, module);
  }
}
