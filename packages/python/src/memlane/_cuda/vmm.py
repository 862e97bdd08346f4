"""Allocation and mapping with CUDA's virtual memory management (VMM) API."""

from __future__ import annotations

import errno
import os
from ctypes import Structure, byref, c_int, c_ubyte, c_uint64, c_void_p

from .._keys.messages import Access
from .._system import fork
from .._system.cleanup import Cleanup
from .context import Context
from .details import Details
from .devices import uuids
from .doorbell import Doorbell
from .driver import OpaqueHandle, check
from .gpu import Gpu
from .mapping import CudaMapping

HANDLE_POSIX_FD = 1
HANDLE_FABRIC = 8

_PINNED = 1
_ON_DEVICE = 1
_GRANULARITY_MINIMUM = 0
_OPERATING_SYSTEM = 304


class _Properties(Structure):
    _fields_ = (
        ("type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("location_id", c_int),
        ("windows_metadata", c_void_p),
        ("flags", c_ubyte * 8),
    )


def _acquire_handle(cleanup: Cleanup, context: Context, name: str, *arguments: object) -> int:
    handle = c_uint64()
    context.acquire(cleanup, (name, (byref(handle), *arguments)), ("cuMemRelease", (handle,)))
    return handle.value


def retain_handle(cleanup: Cleanup, context: Context, address: int) -> tuple[int, int]:
    """Returns the allocation that is mapped at `address`, and its shareable handle types."""
    handle = _acquire_handle(cleanup, context, "cuMemRetainAllocationHandle", address)
    properties = _Properties()
    context.call("cuMemGetAllocationPropertiesFromHandle", byref(properties), handle)
    return handle, properties.handle_types


def import_handle(cleanup: Cleanup, gpu: Gpu, shareable: fork.Fd | bytes) -> int:
    """Imports an fd or a fabric handle."""
    if isinstance(shareable, bytes):
        source: tuple[object, int] = (shareable, HANDLE_FABRIC)
    else:
        source = (shareable.number, HANDLE_POSIX_FD)
    return _acquire_handle(cleanup, gpu.context, "cuMemImportFromShareableHandle", *source)


def export_fd(cleanup: Cleanup, context: Context, handle: int) -> fork.Fd:
    fd = fork.Fd(cleanup)
    name = "cuMemExportToShareableHandle"
    with fork.lock:
        result = context.try_call(name, byref(fd.cell), handle, HANDLE_POSIX_FD, 0)
        # The driver has no error of its own for a process that is out of fds.
        if result == _OPERATING_SYSTEM:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        check(name, result)
        os.set_inheritable(fd.number, False)
    return fd


def export_fabric(context: Context, handle: int) -> bytes:
    exported = OpaqueHandle()
    context.call("cuMemExportToShareableHandle", byref(exported), handle, HANDLE_FABRIC, 0)
    return bytes(exported)


def reserve(cleanup: Cleanup, gpu: Gpu, nbytes: int) -> int:
    address = c_uint64()
    gpu.context.acquire(
        cleanup,
        ("cuMemAddressReserve", (byref(address), nbytes, 0, 0, 0)),
        ("cuMemAddressFree", (address, nbytes)),
    )
    return address.value


def map_at(cleanup: Cleanup, gpu: Gpu, address: int, nbytes: int, handle: int) -> None:
    gpu.context.acquire(
        cleanup, ("cuMemMap", (address, nbytes, 0, handle, 0)), ("cuMemUnmap", (address, nbytes))
    )


def map_handle(cleanup: Cleanup, gpu: Gpu, handle: int, nbytes: int, access: Access) -> int:
    """Maps an allocation in a range of its own, and returns its address."""
    address = reserve(cleanup, gpu, nbytes)
    map_at(cleanup, gpu, address, nbytes, handle)
    gpu.set_access(address, nbytes, access)
    return address


def allocate_private(cleanup: Cleanup, gpu: Gpu, nbytes: int) -> int:
    """Returns the address of memory that is not zeroed. `nbytes` is a multiple of 2 MiB."""
    properties = byref(_Properties(_PINNED, 0, _ON_DEVICE, gpu.ordinal))
    handle = _acquire_handle(cleanup, gpu.context, "cuMemCreate", nbytes, properties, 0)
    return map_handle(cleanup, gpu, handle, nbytes, "read-write")


def allocate_cuda(cleanup: Cleanup, gpu: Gpu, nbytes: int, memfd_name: str) -> CudaMapping:
    properties = byref(_Properties(_PINNED, HANDLE_POSIX_FD, _ON_DEVICE, gpu.ordinal))
    granularity = gpu.context.get_uint64(
        "cuMemGetAllocationGranularity", properties, _GRANULARITY_MINIMUM
    )
    base_bytes = nbytes + -nbytes % granularity
    handle = _acquire_handle(cleanup, gpu.context, "cuMemCreate", base_bytes, properties, 0)
    address = map_handle(cleanup, gpu, handle, base_bytes, "read-write")
    # Zero the padding too, since an importer maps it.
    gpu.context.run(gpu.stream, "cuMemsetD8Async", address, 0, base_bytes, gpu.stream)
    exported = export_fd(cleanup, gpu.context, handle)
    return CudaMapping(
        cleanup,
        gpu=gpu,
        address=address,
        nbytes=nbytes,
        access="read-write",
        details=Details("vmm", uuids()[gpu.ordinal], base_bytes, 0),
        doorbell=Doorbell(cleanup, memfd_name),
        exported=exported,
    )
