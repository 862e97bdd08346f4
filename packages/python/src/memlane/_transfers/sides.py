"""Turns what a user passes into stacks: a tensor as one element, or as `Blocks`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._checks import MAX_SIZE, check_integer, invalid
from .._cuda.driver import LEGACY_STREAM
from .._errors import MemlaneError
from .._tensors.describe import SupportsDLPack, TensorInfo, describe_buffer, describe_tensor
from .._tensors.layout import Layout
from .._view import View
from .byte_layout import ByteLayout, byte_layout
from .stack import Part, Stack

# The most tensors in one stack, which bounds the table that the kernel reads.
_MAX_PARTS = 1 << 16


def _describe(name: str, side: object) -> TensorInfo:
    if isinstance(side, View):
        # Unlike `describe_tensor`, this does not make the unmapping wait for the whole GPU.
        mapping, holders = side._ref.mapping, side._ref.holders()
        return TensorInfo(side._address, side._layout, side.device, False, None, mapping, holders)
    if isinstance(side, SupportsDLPack) or hasattr(side, "__cuda_array_interface__"):
        # A transfer follows PyTorch's current stream by itself, and ordering it here would break a
        # graph capture. Other libraries make the default stream wait for the tensor.
        torch = sys.modules.get("torch")
        is_torch = torch and isinstance(side, torch.Tensor)
        return describe_tensor(side, None if is_torch else LEGACY_STREAM)
    try:
        buffer = memoryview(side)  # type: ignore[arg-type]
    except TypeError:
        raise invalid(name, "a View, a DLPack tensor or a bytes-like object", side) from None
    return describe_buffer(buffer)


def whole(name: str, side: object) -> Stack:
    """Returns a stack whose one element is all of `side`."""
    tensor = _describe(name, side)
    return Stack(1, [Part(tensor.address, 0, byte_layout(*tensor.layout.runs()))], [tensor])


class _Series(NamedTuple):
    """One tensor's blocks. A `View` is described later, so that its memory can be released."""

    tensor: View | TensorInfo
    block_stride: int
    layout: ByteLayout


class Blocks:
    """Equal blocks of one tensor or of several, with no object for each."""

    def __init__(self, count: int, series: Sequence[_Series]) -> None:
        self._count = count
        self._series = series
        self._block_bytes = sum(each.layout.nbytes for each in series)
        if self._block_bytes > MAX_SIZE:
            message = "A stacked block overflows: it must be below 2^53 bytes"
            raise MemlaneError("OUT_OF_RANGE", message)

    @property
    def block_bytes(self) -> int:
        """The bytes of one block."""
        return self._block_bytes

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<memlane.Blocks: {self._count} of {self._block_bytes} bytes>"

    def _stack(self) -> Stack:
        parts, tensors = [], []
        for source, block_stride, layout in self._series:
            tensor = _describe("tensor", source) if isinstance(source, View) else source
            if tensor.mapping:
                tensor.mapping.check_not_inherited()
            parts.append(Part(tensor.address, block_stride, layout))
            tensors.append(tensor)
        return Stack(self._count, parts, tensors)


def blocks(tensor: object, axis: int = 0) -> Blocks:
    """Block `i` is index `i` of the axis: its bytes, in the tensor's row-major order."""
    info = _describe("tensor", tensor)
    dtype, shape, strides = info.layout
    axis = check_integer("axis", axis)
    if axis >= len(shape):
        raise invalid("axis", f"less than {len(shape)}, the number of axes", axis)
    block = Layout(dtype, shape[:axis] + shape[axis + 1 :], strides[:axis] + strides[axis + 1 :])
    layout = byte_layout(*block.runs())
    has_second = shape[axis] > 1 and layout.nbytes
    block_stride, odd_bits = divmod(strides[axis] * dtype.bits if has_second else 0, 8)
    if odd_bits:
        message = f"{dtype.name} is packed, and the blocks of axis {axis} would split a byte"
        raise MemlaneError("INVALID_PARAM", message)
    series = _Series(tensor if isinstance(tensor, View) else info, block_stride, layout)
    return Blocks(shape[axis], [series])


def stack_blocks(blocks: Iterable[Blocks]) -> Blocks:
    """Block `i` of the result is block `i` of each, end to end. They may lie anywhere."""
    members = list(blocks) if isinstance(blocks, Iterable) else []
    if not members:
        raise invalid("blocks", "a sequence of at least one Blocks", blocks)
    series: list[_Series] = []
    for i, member in enumerate(members):
        if not isinstance(member, Blocks):
            raise invalid(f"blocks[{i}]", "what blocks() returns", member)
        if len(member) != len(members[0]):
            problem = f"blocks[0] has {len(members[0])} blocks and blocks[{i}] has {len(member)}"
            raise MemlaneError("INVALID_PARAM", f"{problem}; stack equal numbers")
        series += member._series
        if len(series) > _MAX_PARTS:
            raise MemlaneError("LIMIT", f"At most {_MAX_PARTS} tensors can be stacked")
    return Blocks(len(members[0]), series)
