"""Finds the address and layout of a `View`, or of another library's tensor."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol, TypedDict, runtime_checkable

from .._checks import invalid
from .._cuda.context import primary_context
from .._cuda.devices import device_at
from .._cuda.driver import LEGACY_STREAM, call, get_int, get_uint64
from .._errors import MemlaneError
from .._mapping import Mapping, mapping_at
from .._system.cleanup import Cleanup
from .._view import View
from . import dlpack, pybuffer
from .dtypes import BY_DLPACK, BY_TYPESTR, UINT8, DType
from .layout import Layout, make_layout, packed_strides


@runtime_checkable
class SupportsDLPack(Protocol):
    def __dlpack__(self, *, stream: int | None, max_version: tuple[int, int] = ...) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


class _CudaArrayInterface(TypedDict, total=False):
    data: tuple[int, bool]
    shape: Sequence[int]
    typestr: str
    strides: Sequence[int] | None
    stream: int | None


@dataclass(eq=False)
class TensorInfo:
    """A tensor's bytes stay valid for as long as this object lives."""

    # Of the first element. An empty tensor's may be 0.
    address: int
    layout: Layout
    # The ordinal of its GPU, or `None` on the host.
    device: int | None
    read_only: bool
    # Writes to it may still be queued on this stream.
    stream: int | None
    # The memory of memlane's that it starts in, if any.
    mapping: Mapping | None
    # With `mapping`, these keep the bytes from being freed.
    holders: list[object]
    cleanup: Cleanup = field(default_factory=Cleanup)


def describe_tensor(tensor: object, stream: int | None = LEGACY_STREAM) -> TensorInfo:
    """Describes a `View`, or an object with DLPack or `__cuda_array_interface__`.

    A DLPack producer makes `stream` wait for a GPU tensor's queued work. `None` orders nothing.
    """
    if isinstance(tensor, View):
        info = _from_view(tensor, stream)
    elif isinstance(tensor, SupportsDLPack):
        info = _from_dlpack(tensor, stream)
    elif interface := getattr(tensor, "__cuda_array_interface__", None):
        info = _from_interface(tensor, interface)
    else:
        raise invalid("tensor", "a View, or have DLPack or __cuda_array_interface__", tensor)
    return _checked(info)


def describe_buffer(buffer: memoryview) -> TensorInfo:
    """Each item becomes a last axis of bytes. Holding the buffer keeps it from being resized."""
    address = pybuffer.address_of(buffer)
    shape, strides = [*(buffer.shape or ()), buffer.itemsize], [*(buffer.strides or ()), 1]
    layout = _layout_of(UINT8, 8, shape, strides)
    mapping = mapping_at(address)
    return _checked(TensorInfo(address, layout, None, buffer.readonly, None, mapping, [buffer]))


def _checked(info: TensorInfo) -> TensorInfo:
    if mapping := info.mapping:
        mapping.check_not_inherited()
        if info.address + info.layout.span > mapping.address + mapping.nbytes:
            message = "The tensor runs past the end of its allocation; correct its shape"
            raise MemlaneError("OUT_OF_RANGE", message)
        # PyTorch and CuPy forget that memory is read-only.
        info.read_only |= mapping.access == "read"
    return info


def _from_view(view: View, stream: int | None) -> TensorInfo:
    stream = None if view.device is None else stream
    mapping, holders = view._ref.mapping, view._ref.holders()
    return TensorInfo(view.address, view._layout, view.device, False, stream, mapping, holders)


def _from_interface(source: object, interface: _CudaArrayInterface) -> TensorInfo:
    address, read_only = interface["data"]
    typestr, strides = interface["typestr"], interface.get("strides")
    itemsize = int(typestr[2:])
    if strides and any(stride % itemsize for stride in strides):
        message = "This tensor's strides are not whole elements; make a contiguous copy"
        raise MemlaneError("UNSUPPORTED", message)
    strides = strides and [stride // itemsize for stride in strides]
    layout = _layout_of(BY_TYPESTR.get(typestr), 8 * itemsize, interface["shape"], strides)
    stream, mapping = interface.get("stream"), mapping_at(address)
    device = mapping.device if mapping else device_at(address)
    return TensorInfo(address, layout, device, read_only, stream, mapping, [source])


def _from_dlpack(source: SupportsDLPack, stream: int | None) -> TensorInfo:
    device: int | None
    device_type, device = source.__dlpack_device__()
    if device_type in (dlpack.CPU, dlpack.CUDA_HOST):
        device, stream, capsule = None, None, _get_capsule(source, None)
    elif device_type in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        with _on_device(source, device):
            capsule = _get_capsule(source, stream or dlpack.NO_STREAM)
    else:
        message = f"This tensor is on DLPack device type {device_type}; use host or CUDA memory"
        raise MemlaneError("UNSUPPORTED", message)
    # The capsule is kept and never consumed, so its own destructor releases the tensor.
    tensor, flags = _read_capsule(capsule)
    element = (tensor.code, tensor.bits, tensor.lanes)
    bits = tensor.bits * tensor.lanes
    is_padded = flags & dlpack.IS_PADDED and bits % 8
    dtype, bits = (None, bits + -bits % 8) if is_padded else (BY_DLPACK.get(element), bits)
    strides = tensor.strides[: tensor.ndim] if tensor.strides else None
    layout = _layout_of(dtype, bits, tensor.shape[: tensor.ndim], strides)
    address = tensor.data + tensor.byte_offset
    holders = [source, capsule]
    if hasattr(source, "untyped_storage"):
        # `tensor.data = other` and `tensor.set_(other)` would free a PyTorch tensor's storage.
        holders.append(source.untyped_storage())
    read_only = bool(flags & dlpack.READ_ONLY)
    return TensorInfo(address, layout, device, read_only, stream, mapping_at(address), holders)


def _read_capsule(capsule: object) -> tuple[dlpack.Tensor, int]:
    """Returns the tensor and its flags."""
    if not dlpack.capsule_has_name(capsule, dlpack.VERSIONED_NAME):
        pointer = dlpack.capsule_pointer(capsule, dlpack.LEGACY_NAME)
        return dlpack.Legacy.from_address(pointer).tensor, 0
    managed = dlpack.Versioned.from_address(dlpack.capsule_pointer(capsule, dlpack.VERSIONED_NAME))
    # Another major version may lay out everything after the deleter differently.
    if managed.major != dlpack.VERSION[0]:
        message = f"The tensor's library exports DLPack {managed.major}, and memlane reads 1"
        raise MemlaneError("UNSUPPORTED", f"{message}; update memlane")
    if managed.flags & dlpack.IS_COPIED:
        message = "The tensor's library exports only a copy; use memory from memlane.allocate"
        raise MemlaneError("UNSUPPORTED", message)
    return managed.tensor, managed.flags


def _layout_of(
    dtype: DType | None, bits: int, shape: Sequence[int], strides: Sequence[int] | None
) -> Layout:
    """An element of a type that memlane has no name for becomes a last axis of bytes."""
    strides = strides or packed_strides(shape)
    if 0 not in shape and any(n > 1 and stride < 0 for n, stride in zip(shape, strides)):
        message = "This tensor has a negative stride, as a reversed array does; make a copy of it"
        raise MemlaneError("UNSUPPORTED", message)
    strides = [abs(stride) for stride in strides]
    if dtype:
        return make_layout(dtype, shape, strides)
    if bits % 8:
        message = f"memlane does not know this tensor's {bits}-bit type; view it as uint8"
        raise MemlaneError("UNSUPPORTED", message)
    return make_layout(UINT8, [*shape, bits // 8], [*(n * bits // 8 for n in strides), 1])


@contextmanager
def _on_device(source: object, ordinal: int) -> Iterator[None]:
    """Makes the tensor's GPU current, since its library exports from the current GPU's stream."""
    torch = sys.modules.get("torch")
    if torch and isinstance(source, torch.Tensor):
        # PyTorch keeps its own record of the current GPU.
        with torch.cuda.device(ordinal):
            yield
        return
    current = get_uint64("cuCtxGetCurrent")
    if current and get_int("cuCtxGetDevice") == ordinal:
        yield
        return
    context = primary_context(ordinal)
    try:
        call("cuCtxPushCurrent_v2", context.handle)
        yield
    finally:
        if get_uint64("cuCtxGetCurrent") != current:
            get_uint64("cuCtxPopCurrent_v2")


def _get_capsule(source: SupportsDLPack, stream: int | None) -> object:
    try:
        try:
            return source.__dlpack__(stream=stream, max_version=dlpack.VERSION)
        except TypeError:  # The producer is older than DLPack 1.0.
            return source.__dlpack__(stream=stream)
    except (BufferError, RuntimeError) as error:
        message = f"The tensor's library does not export it: {error}"
        raise MemlaneError("UNSUPPORTED", message) from error
