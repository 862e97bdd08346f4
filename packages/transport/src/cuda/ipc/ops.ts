import type { Config } from '@memlane/topology';
import { checkInside } from '../../domain/addresses.js';
import type { OpsDeclaration } from '../../domain/declare-ops.js';
import { Mapping } from '../../domain/mapping.js';
import type { MemoryDomain } from '../../domain/memory-domain.js';
import { unsupported } from '../../domain/ops.js';
import { MemHandles } from '../../keys/mem-handles.js';
import { CudaMapping } from '../base/cuda-mapping.js';
import { detectCuda } from '../base/detect.js';
import type { Gpus } from '../base/gpus.js';
import { registerCuda } from '../base/register.js';
import { packCudaKey, packCudaMember } from './export.js';
import { unpackCudaKey } from './import.js';
import { CudaRawHandles } from './raw-handles.js';

/** Shares CUDA memory by VMM fds, fabric handles and legacy IPC handles. */
export function cudaIpcOps(domain: MemoryDomain, gpus: Gpus, config: Config): OpsDeclaration {
  function allocationAt(address: bigint): Mapping {
    const own = Mapping.allocatedAt(address);
    if (own) return own;
    const { base, byteLength } = checkInside(detectCuda(gpus.devices, address), address, 1);
    return registerCuda(domain, gpus, base, byteLength);
  }

  function checkCuda(mapping: Mapping): CudaMapping {
    if (mapping instanceof CudaMapping) return mapping;
    throw unsupported(domain, `share "${mapping.type}" memory`);
  }

  return {
    sharing: {
      types: ['cuda'],
      packKey: (mapping, access) => packCudaKey(checkCuda(mapping), access),
      packMember: (mapping, access, set) => packCudaMember(checkCuda(mapping), access, set),
      unpackKey: (key, device) => unpackCudaKey(domain, gpus, key, device),
    },
    ipc: domain.adopt(new MemHandles(domain, config, allocationAt)),
    cudaHandles: new CudaRawHandles(domain, gpus),
  };
}
