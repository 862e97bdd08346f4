import { gpuComponent } from '../gpu/gpu-domain.js';
import { cudaNativeAccess } from './base/accessor.js';
import { cudaCounters } from './base/counters.js';
import { CudaMapping } from './base/cuda-mapping.js';
import { Gpus } from './base/gpus.js';
import { copy, copyList } from './base/transfers.js';
import { CudaCompute } from './compute/compute.js';
import { cudaAllocator, cudaTypes } from './copy/allocator.js';
import { cudaIpcOps } from './ipc/ops.js';
import { copyStrided } from './strided/transfers.js';

/** NVIDIA GPUs: the `cuda_copy` and `cuda_ipc` domains. */
export const cudaComponent = gpuComponent({
  name: 'cuda',
  allocates: cudaTypes,
  openDriver: (config) => new Gpus(config),
  isOwnMapping: (mapping) => mapping instanceof CudaMapping,
  copyOps: (domain, gpus) => ({
    allocator: cudaAllocator(domain, gpus),
    compute: new CudaCompute(gpus),
    nativeAccess: cudaNativeAccess,
    copyStrided,
  }),
  ipcOps: (domain, gpus, config) => ({
    ...cudaIpcOps(domain, gpus, config),
    nativeAccess: cudaNativeAccess,
    copyStrided,
  }),
  counters: cudaCounters,
  copy,
  copyList,
});
