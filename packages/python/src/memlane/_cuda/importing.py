"""Maps the GPU memory that a grant describes."""

from __future__ import annotations

from ctypes import byref, c_uint64

from .._keys.lease import Lease
from .._keys.messages import Grant
from .._system import memfd
from .._system.cleanup import Cleanup
from .._system.fork import Fd
from .chunks import import_chunks
from .details import decode_details, process_token
from .devices import device_for, uuids
from .doorbell import Doorbell
from .driver import OpaqueHandle
from .gpu import gpu_of
from .mapping import CudaMapping
from .vmm import import_handle, map_handle

_LAZY_PEER_ACCESS = 1


def import_cuda(
    cleanup: Cleanup,
    grant: Grant,
    fds: list[Fd],
    lease: Lease,
    device: int | None,
) -> CudaMapping:
    details = decode_details(grant, len(fds))
    gpu = gpu_of(device_for(details.uuid, device))
    doorbell = Doorbell(cleanup, fds[0])
    if details.memfd_name:
        memfd.add_marker(cleanup, details.memfd_name)
    if details.method == "legacy" and details.process == process_token():
        # A process cannot open its own legacy handle, so use the address. The lease keeps it valid.
        gpu, base = gpu_of(uuids().index(details.uuid)), details.base
    elif details.method == "legacy":
        opaque, opened = OpaqueHandle.from_buffer_copy(details.handle), c_uint64()
        gpu.context.acquire(
            cleanup,
            ("cuIpcOpenMemHandle_v2", (byref(opened), opaque, _LAZY_PEER_ACCESS)),
            ("cuIpcCloseMemHandle", (opened,)),
        )
        base = opened.value
    elif details.method == "chunks":
        base = import_chunks(cleanup, gpu, details, lease, grant.access)
    else:
        handle = import_handle(cleanup, gpu, fds[1] if details.method == "vmm" else details.handle)
        base = map_handle(cleanup, gpu, handle, details.base_bytes, grant.access)
    return CudaMapping(
        cleanup,
        gpu=gpu,
        address=base + details.offset,
        nbytes=grant.nbytes,
        access=grant.access,
        details=details,
        doorbell=doorbell,
        lease=lease,
    )
