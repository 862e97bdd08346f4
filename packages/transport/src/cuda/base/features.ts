// What CUDA makes optional. WSL2, vGPU guests and embedded GPUs each lack some of it.
import { addon } from '../../base/addon.js';

export interface CudaFeatures {
  /** Whether kernels see registered host memory at the address that the CPU does. */
  readonly hostPointers: boolean;
  readonly vmm: boolean;
  /** Whether VMM memory can be exported as an fd. */
  readonly fdExport: boolean;
  readonly readOnlyRegister: boolean;
  /** Whether the driver has `cuMemcpyBatchAsync`, which came with CUDA 12.8. */
  readonly batchCopy: boolean;
}

/** Values of `CUdevice_attribute`, without their prefix. */
const attributes = {
  CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM: 91,
  VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: 102,
  HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED: 103,
  READ_ONLY_HOST_REGISTER_SUPPORTED: 113,
};

export function readFeatures(ordinal: number): CudaFeatures {
  const has = (name: keyof typeof attributes): boolean =>
    addon.cudaDeviceAttribute(ordinal, attributes[name]) !== 0;
  const vmm = has('VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED');
  return {
    hostPointers: has('CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM'),
    vmm,
    fdExport: vmm && has('HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED'),
    readOnlyRegister: has('READ_ONLY_HOST_REGISTER_SUPPORTED'),
    batchCopy: addon.cudaDriverVersion() >= 12080,
  };
}
