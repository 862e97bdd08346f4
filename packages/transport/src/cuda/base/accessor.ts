import type { MemoryAccessor } from '@memlane/native';
import { addon } from '../../base/addon.js';
import { Resource } from '../../base/resource.js';
import type { NativeAccessOps } from '../../domain/ops.js';
import { CudaMapping } from './cuda-mapping.js';
import type { Gpu } from './gpu.js';
import { PinnedSlab } from './slabs.js';

/** Room for the messages that two busy links have in flight. Further ones are copied one by one. */
const stagingBytes = 18 << 20;

/**
 * A network message with more ranges than this is batched with others, and copied by a kernel. This
 * many memcpys, at 4 µs each, take about as long as the message takes to cross loopback TCP.
 */
const maxMemcpys = 16;

/** A link waits for the copy of a message up to this size, which takes about 10 µs. */
const maxSyncBytes = 64 << 10;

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
      const { start } = this.adopt(PinnedSlab.create(context, stagingBytes));
      const stream = this.own(addon.cudaCreateStream(context)).address;
      return this.own(
        addon.cudaAccessor(
          context,
          stream,
          start,
          stagingBytes,
          kernels.addCountersKernel,
          kernels.copySegmentsKernel,
          maxMemcpys,
          maxSyncBytes,
        ),
      );
    });
  }
}
