"""Allocation with cuMemAlloc, for a GPU that cannot share VMM memory."""

from __future__ import annotations

from ctypes import byref, c_uint64

from .._system.cleanup import Cleanup
from .details import Details, process_token
from .devices import uuids
from .doorbell import Doorbell
from .driver import OpaqueHandle
from .gpu import Gpu
from .mapping import CudaMapping

# The driver packs smaller allocations into one such block, all of which a legacy handle exposes.
_BLOCK_BYTES = 2 << 20


def allocate_legacy(cleanup: Cleanup, gpu: Gpu, nbytes: int, memfd_name: str) -> CudaMapping:
    base_bytes = nbytes + -nbytes % _BLOCK_BYTES
    base, handle = c_uint64(), OpaqueHandle()
    allocate = ("cuMemAlloc_v2", (byref(base), base_bytes))
    gpu.context.acquire(cleanup, allocate, ("cuMemFree_v2", (base,)))
    # Zero the padding too, since an importer maps it.
    gpu.context.run(gpu.stream, "cuMemsetD8Async", base, 0, base_bytes, gpu.stream)
    gpu.context.call("cuIpcGetMemHandle", byref(handle), base)
    uuid = uuids()[gpu.ordinal]
    return CudaMapping(
        cleanup,
        gpu=gpu,
        address=base.value,
        nbytes=nbytes,
        access="read-write",
        details=Details("legacy", uuid, base_bytes, 0, bytes(handle), process_token(), base.value),
        doorbell=Doorbell(cleanup, memfd_name),
    )
