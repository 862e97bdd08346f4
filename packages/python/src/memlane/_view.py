"""A typed range of memory, which tensor libraries can use with no copy."""

from __future__ import annotations

import builtins
import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ._checks import MAX_UINT64, check_integer, invalid
from ._counter import Counter
from ._errors import ExportError, MemlaneError
from ._mapping import MappingRef, MemoryType
from ._tensors import buffers, capsules, copies, dlpack, exports, pybuffer
from ._tensors.dtypes import DType, dtype_of
from ._tensors.layout import Layout, make_layout

if TYPE_CHECKING:
    from typing_extensions import Buffer

_COUNTER_BYTES = 8
_HOST = (dlpack.CPU, 0)
# DLPack asks for data that is aligned to this many bytes.
_COPY_ALIGNMENT = 256


class View:
    """Typed elements with a shape and strides. Tensors made from it keep the memory mapped."""

    def __init__(
        self,
        ref: MappingRef,
        offset: int,
        dtype: DType,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> None:
        mapping = ref.mapping
        self._ref = ref
        self._offset = offset
        self._layout = Layout(dtype, shape, strides)
        self._type = mapping.type
        self._device = mapping.device
        self._read_only = mapping.access == "read"
        self._exported: object = None

    @property
    def type(self) -> MemoryType:
        return self._type

    @property
    def device(self) -> int | None:
        """The ordinal of the GPU that uses it. `None` for host memory."""
        return self._device

    @property
    def read_only(self) -> bool:
        return self._read_only

    @property
    def dtype(self) -> str:
        return self._layout.dtype.name

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements, as in PyTorch and DLPack."""
        return self._layout.strides

    @property
    def nbytes(self) -> int:
        """The size of the elements, without any gaps between them."""
        return self._layout.nbytes

    @property
    def address(self) -> int:
        """The address of the first byte in this process. It does not keep the memory mapped."""
        mapping = self._ref.mapping
        mapping.expose()
        return mapping.address + self._offset

    @property
    def _address(self) -> int:
        return self._ref.mapping.address + self._offset

    def view(
        self,
        dtype: object = "uint8",
        shape: int | Sequence[int] | None = None,
        *,
        offset: int = 0,
        strides: Sequence[int] | None = None,
    ) -> View:
        """Returns a view that starts at byte `offset`. With no `shape`, it runs to the end.

        `strides` are in elements, and row-major by default.
        """
        self._check_contiguous()
        return view_of(self._ref, self._offset, self.nbytes, dtype, shape, offset, strides)

    def counter(self, offset: int) -> Counter:
        """Returns the 8 aligned bytes at `offset`, as an unsigned counter."""
        offset = check_integer("offset", offset)
        self._check_contiguous()
        _check_range(self._address, self.nbytes, offset, _COUNTER_BYTES, _COUNTER_BYTES)
        return Counter(self._ref, self._offset + offset)

    def read(self) -> bytes:
        """Returns the elements in row-major order. On a GPU, it copies on the default stream."""
        data = pybuffer.new_bytes(self.nbytes)
        copies.read(self._ref.mapping, self._offset, self._layout, pybuffer.address_of(data))
        return data

    def write(self, data: Buffer) -> None:
        """Copies in exactly `nbytes` bytes. On a GPU, the copy runs on the default stream."""
        self._ref.mapping.check_writable()
        try:
            source = memoryview(data)
        except TypeError:
            raise invalid("data", "a bytes-like object", data) from None
        if source.nbytes != self.nbytes:
            message = f"data has {source.nbytes} bytes and the view {self.nbytes}; make them equal"
            raise MemlaneError("INVALID_PARAM", message)
        if self._layout.may_overlap:
            message = f"With strides {self.strides}, elements overlap; write to each only once"
            raise MemlaneError("INVALID_PARAM", message)
        copies.write(self._ref.mapping, self._offset, self._layout, source)

    def memoryview(self) -> memoryview:
        """Returns host memory's bytes with no copy. Like a tensor, it keeps the memory mapped."""
        self._check_contiguous()
        return self._span()

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST if self._device is None else (dlpack.CUDA, self._device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        # memlane's calls are synchronous, so the consumer's stream has nothing to wait for.
        if stream not in (None, dlpack.NO_STREAM):
            if self._type == "host":
                raise invalid("stream", "None for host memory", stream)
            check_integer("stream", stream, minimum=1, maximum=MAX_UINT64)
        own = self.__dlpack_device__()
        device = own if dl_device is None else (dl_device[0], dl_device[1])
        if device != own and (device != _HOST or copy is False):
            message = f"This memory is on DLPack device {own}; export it there, or copy to the host"
            raise ExportError("UNSUPPORTED", message)
        layout = self._layout
        if copy or device != own:
            layout, flags = make_layout(layout.dtype, layout.shape), dlpack.IS_COPIED
            holder, address = self._copy_to_host() if device == _HOST else self._copy_on_gpu()
        else:
            flags = dlpack.READ_ONLY if self._read_only else 0
            holder, address = self._ref.array_holder(), self.address
        versioned = max_version is not None and max_version[0] >= dlpack.VERSION[0]
        return capsules.export(
            self._ref, holder, address, device, layout, versioned=versioned, flags=flags
        )

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if self._type != "cuda":
            raise AttributeError("Host memory has no __cuda_array_interface__")
        interface = self._interface((self._address if self.nbytes else 0, self._read_only))
        # This protocol has no deleter. The array references this view, so the view must keep
        # the memory mapped even after `release`.
        self._exported = self._ref.array_holder()
        self._ref.mapping.expose()
        return {**interface, "stream": None}

    @property
    def __array_interface__(self) -> dict[str, object]:
        return self._interface(self._span())

    def __buffer__(self, flags: int) -> Buffer:
        """The buffer protocol, from Python 3.12."""
        data, code = self._span(), self._layout.dtype.format
        if not code or not self.nbytes:
            message = "The buffer protocol cannot describe these elements; use memoryview()"
            raise ExportError("UNSUPPORTED", message)
        if flags <= buffers.WRITABLE:
            vars(data.obj)["may_be_retained"] = True
        elif not flags & buffers.FORMAT:
            # `numpy.ndarray(buffer=view)` releases the buffer at once, and keeps only this view.
            self._exported = self._ref.array_holder()
        if not self._layout.is_contiguous:
            # CPython refuses it to a consumer that needs row-major order.
            return pybuffer.with_strides(data, self._layout)
        return data.cast(code.decode(), self.shape)  # type: ignore[call-overload,no-any-return]

    def __release_buffer__(self, buffer: builtins.memoryview) -> None:
        # `numpy.frombuffer` keeps its buffer open only if this method exists.
        try:
            may_be_retained = "may_be_retained" in buffer.obj.__dict__
        except (AttributeError, ValueError):  # The garbage collector has already cleared it.
            return
        if may_be_retained and (export := buffers.export_if_retained(buffer)):
            exports.track(self._ref, export)

    def __repr__(self) -> str:
        place = "host" if self._device is None else f"cuda:{self._device}"
        return f"<memlane.{type(self).__name__} {self.dtype}{list(self.shape)} on {place}>"

    def __reduce__(self) -> str:
        message = "Memory cannot be pickled or copied; send a key, and open it there"
        raise MemlaneError("UNSUPPORTED", message)

    def _span(self) -> builtins.memoryview:
        """Returns the bytes from the first element to the last."""
        if self._type != "host":
            message = "The CPU cannot access GPU memory; use PyTorch or CuPy, or copy with read()"
            raise ExportError("UNSUPPORTED", message)
        pages = (ctypes.c_ubyte * self._layout.span).from_address(self._address)
        vars(pages)["holder"] = self._ref.array_holder()
        data = memoryview(pages).cast("B") if self.nbytes else memoryview(bytearray())
        return data.toreadonly() if self._read_only else data

    def _copy_to_host(self) -> tuple[object, int]:
        """Returns the holder and the address of a contiguous copy."""
        holder = pybuffer.new_bytes(self.nbytes + _COPY_ALIGNMENT)
        address = pybuffer.address_of(holder)
        address += -address % _COPY_ALIGNMENT
        copies.read(self._ref.mapping, self._offset, self._layout, address)
        return holder, address

    def _copy_on_gpu(self) -> tuple[object, int]:
        from ._memory import allocate  # That module imports this one.

        copy = allocate(max(self.nbytes, 1), device=self._device)
        if self._layout.is_contiguous:
            self._ref.mapping.copy(copy._address, self._address, self.nbytes)
        else:
            copy.write(self.read())
        return copy, copy.address

    def _interface(self, data: object) -> dict[str, object]:
        dtype = self._layout.dtype
        if not dtype.typestr:
            message = f"The array interfaces have no {self.dtype}; use from_dlpack"
            raise ExportError("UNSUPPORTED", message)
        strides = tuple(stride * dtype.bits // 8 for stride in self.strides)
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": dtype.typestr,
            "strides": None if self._layout.is_contiguous else strides,
            "data": data,
        }

    def _check_contiguous(self) -> None:
        if not self._layout.is_contiguous:
            message = "This view is not contiguous, so it is no range of bytes; use its Memory"
            raise ExportError("UNSUPPORTED", message)


def view_of(
    ref: MappingRef,
    start: int,
    nbytes: int,
    dtype: object,
    shape: object,
    offset: object,
    strides: object,
) -> View:
    """Checks the arguments of `View.view`, for the `nbytes` bytes at `start` in a mapping."""
    element = dtype_of(dtype)
    offset = check_integer("offset", offset)
    if shape is None:
        shape = math.ceil(8 * max(nbytes - offset, 0) / element.bits)
    layout = make_layout(element, shape, strides)
    span = layout.nbytes if strides is None else layout.span
    _check_range(ref.mapping.address + start, nbytes, offset, span, element.alignment)
    return View(ref, start + offset, *layout)


def _check_range(address: int, limit: int, offset: int, nbytes: int, alignment: int) -> None:
    if offset + nbytes > limit:
        message = f"{nbytes} bytes at offset {offset} do not fit in {limit}; ask for less"
        raise MemlaneError("OUT_OF_RANGE", message)
    if (address + offset) % alignment:
        message = f"offset {offset} is not aligned to {alignment} bytes; choose one that is"
        raise MemlaneError("INVALID_PARAM", message)
