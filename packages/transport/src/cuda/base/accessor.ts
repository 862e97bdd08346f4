import type { MemoryAccessor } from '@memlane/native';
import { addon } from '../../base/addon.js';
import { Resource } from '../../base/resource.js';
import { maxAccessorBytes } from '../../domain/host-access.js';
import type { NativeAccessOps } from '../../domain/ops.js';
import { CudaMapping } from './cuda-mapping.js';
import type { Gpu } from './gpu.js';
import { PinnedSlab } from './slabs.js';

export const cudaNativeAccess: NativeAccessOps = {
  supports: (mapping) => mapping instanceof CudaMapping,
  open: ({ gpu, doorbell }: CudaMapping) => ({
    accessor: gpu.accessor,
    doorbell: doorbell.address,
  }),
};

/** A GPU's memory accessor, with a stream and a pinned staging buffer that nothing else uses. */
export class CudaAccessor extends Resource {
  readonly handle: MemoryAccessor;

  constructor({ context, kernels }: Gpu) {
    super('memory accessor');
    this.handle = this.releaseOnError(() => {
      const { start } = this.adopt(PinnedSlab.create(context, maxAccessorBytes));
      const stream = this.own(addon.cudaCreateStream(context)).address;
      return this.own(
        addon.cudaAccessor(context, stream, start, maxAccessorBytes, kernels.addCountersKernel),
      );
    });
  }
}
