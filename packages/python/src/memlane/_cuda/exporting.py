"""Exports another library's GPU tensor for other processes to map."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from ctypes import byref
from typing import NamedTuple

from .._errors import MemlaneError
from .._keys.messages import Access, ExportBatch, Grant
from .._memfd_name import create_memfd_name
from .._system import memfd
from .._system.cleanup import lazily, only_if
from .._system.fork import Fd
from .._tensors.describe import TensorInfo
from .chunks import batches_of
from .context import Context, in_relaxed_mode, primary_context
from .details import Details, process_token
from .devices import bus_id, uuids
from .doorbell import Doorbell
from .driver import OpaqueHandle, is_usable
from .mapping import CudaMapping
from .pointers import Pointer, describe_pointer
from .vmm import HANDLE_FABRIC, HANDLE_POSIX_FD, export_fabric, export_fd, retain_handle

_ON_DEVICE = 2


class _Export(NamedTuple):
    details: Details
    fds: list[Fd]
    batches: Sequence[ExportBatch] = ()


def export_tensor(
    tensor: TensorInfo, access: Access, label: str | None, set_doorbell: Doorbell | None = None
) -> tuple[Grant, list[Fd]]:
    """Returns the grant and its fds, which stay open for as long as `tensor` lives.

    The allocations of a tensor set may be many. With `set_doorbell`, this one keeps no fd open: it
    uses that doorbell, and even a single VMM allocation is exported as a chunk, on each request.
    """
    mapping = tensor.mapping if isinstance(tensor.mapping, CudaMapping) else None
    with tensor.cleanup:
        details, fds, batches = (
            _export_own(tensor, mapping) if mapping else _export_other(tensor, label, set_doorbell)
        )
        if details.offset + tensor.layout.span > details.base_bytes:
            message = "The tensor runs past the end of its allocation; correct its shape"
            raise MemlaneError("OUT_OF_RANGE", message)
    # Another library's allocator reuses the bytes as soon as the owner drops the tensor.
    needs_owner = not mapping or details.method != "vmm"
    grant = Grant("cuda_ipc", "cuda", tensor.layout.span, access, needs_owner, details.encode())
    return dataclasses.replace(grant, batches=batches), fds


def _export_own(tensor: TensorInfo, mapping: CudaMapping) -> _Export:
    _wait_for_writes(tensor, mapping.gpu.context)
    details = dataclasses.replace(mapping.details, offset=tensor.address - mapping.address)
    return _Export(details, mapping.pack("read-write")[1])


def _export_other(tensor: TensorInfo, label: str | None, set_doorbell: Doorbell | None) -> _Export:
    pointer = describe_pointer(tensor.address)
    check_exportable(pointer)
    context = Context(pointer.context) if pointer.context else primary_context(pointer.ordinal)
    _wait_for_writes(tensor, context)
    # The last reference may go on memlane's callback thread, and the library may call cudaFree.
    tensor.cleanup.defer(only_if(is_usable, in_relaxed_mode(lazily(tensor.holders.clear))))
    if pointer.is_legacy:
        details, fds, batches = _export_legacy(tensor, pointer, context)
    else:
        details, fds, batches = _export_vmm(tensor, pointer, context, as_chunks=bool(set_doorbell))
    name = create_memfd_name(tensor.layout.span, label, bus_id(pointer.ordinal))
    if set_doorbell:
        # That doorbell cannot have the name of each allocation, so every holder maps a marker.
        memfd.add_marker(tensor.cleanup, name)
        details = dataclasses.replace(details, memfd_name=name)
    return _Export(details, [(set_doorbell or Doorbell(tensor.cleanup, name)).fd, *fds], batches)


def _export_legacy(tensor: TensorInfo, pointer: Pointer, context: Context) -> _Export:
    handle = OpaqueHandle()
    context.call("cuIpcGetMemHandle", byref(handle), pointer.base)
    details = Details(
        method="legacy",
        uuid=uuids()[pointer.ordinal],
        base_bytes=pointer.base_bytes,
        offset=tensor.address - pointer.base,
        handle=bytes(handle),
        process=process_token(),
        base=pointer.base,
    )
    return _Export(details, [])


def _export_vmm(
    tensor: TensorInfo, first: Pointer, context: Context, *, as_chunks: bool
) -> _Export:
    chunks: list[tuple[int, int]] = []
    handle_types = HANDLE_POSIX_FD | HANDLE_FABRIC
    end = first.chunk
    while end < tensor.address + tensor.layout.span:
        pointer = describe_pointer(end)
        if not pointer.memory_type or pointer.base != first.base:
            break
        if (pointer.memory_type, pointer.ordinal) != (_ON_DEVICE, first.ordinal):
            raise _cannot_share("spans VMM allocations on different devices")
        handle, its_types = retain_handle(tensor.cleanup, context, end)
        chunks.append((pointer.chunk_bytes, handle))
        handle_types &= its_types
        end += pointer.chunk_bytes
    if not handle_types:
        raise _cannot_share(
            "is in VMM memory that was made with no shareable handle type "
            "(PyTorch needs TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC=1)"
        )
    location = (uuids()[first.ordinal], end - first.chunk, tensor.address - first.chunk)
    handle_type = "fd" if handle_types & HANDLE_POSIX_FD else "fabric"
    if as_chunks or len(chunks) > 1:
        details = Details("chunks", *location, handle_type=handle_type)
        return _Export(details, [], batches_of(context, chunks, handle_type))
    if handle_type == "fd":
        return _Export(Details("vmm", *location), [export_fd(tensor.cleanup, context, handle)])
    return _Export(Details("fabric", *location, export_fabric(context, handle)), [])


def _wait_for_writes(tensor: TensorInfo, context: Context) -> None:
    if tensor.stream is not None:
        context.check_not_capturing(tensor.stream)
        context.call("cuStreamSynchronize", tensor.stream)


def check_exportable(pointer: Pointer) -> None:
    if pointer.is_managed:
        raise _cannot_share("is in managed memory")
    if pointer.memory_type != _ON_DEVICE:
        raise _cannot_share("is not in GPU memory")
    if pointer.pool:
        raise _cannot_share("is in a stream-ordered pool (cudaMallocAsync)")
    if pointer.context and not pointer.is_legacy:
        raise _cannot_share("is in another process's memory")


def _cannot_share(problem: str) -> MemlaneError:
    hint = "copy it into memory from memlane.allocate"
    return MemlaneError("UNSUPPORTED", f"This tensor {problem}, which cannot be shared; {hint}")
