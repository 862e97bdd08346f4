"""Where a tensor's elements lie, relative to its first byte."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from .._checks import MAX_SIZE, check_integer, invalid
from .._errors import MemlaneError
from .dtypes import UINT8, DType

# As in NumPy and the buffer protocol.
MAX_AXES = 64


class Runs(NamedTuple):
    """A tensor as equal runs of consecutive bytes, in its row-major order."""

    nbytes: int
    # The length and the stride in bytes of each axis outside a run, outermost first.
    axes: tuple[tuple[int, int], ...]

    def offsets(self) -> Iterator[int]:
        return map(sum, product(*([i * stride for i in range(n)] for n, stride in self.axes)))


class Layout(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    # In elements, and never negative.
    strides: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        """The size of the elements, without the gaps between them."""
        return math.prod(self.shape) * self.dtype.bits // 8

    @property
    def span(self) -> int:
        """The bytes from the first element to the end of the last, gaps included."""
        last = sum((length - 1) * stride for length, stride in zip(self.shape, self.strides))
        return 0 if 0 in self.shape else (last + 1) * self.dtype.bits // 8

    @property
    def is_contiguous(self) -> bool:
        return not self._runs_in_elements()[1]

    @property
    def may_overlap(self) -> bool:
        """Whether axes interleave, so that elements may share bytes. A broadcast's do."""
        extent, axes = self.in_memory_order().runs()
        for length, stride in reversed(axes):
            if stride < extent:
                return True
            extent += (length - 1) * stride
        return False

    def in_memory_order(self) -> Layout:
        """Returns the same elements, with the axes sorted by falling stride."""
        axes = sorted(zip(self.strides, self.shape), reverse=True)
        return Layout(self.dtype, tuple(n for _, n in axes), tuple(stride for stride, _ in axes))

    def runs(self) -> Runs:
        count, axes = self._runs_in_elements()
        bits = self.dtype.bits
        if any(elements * bits % 8 for elements in (count, *(stride for _, stride in axes))):
            raise MemlaneError(
                "INVALID_PARAM",
                f"{self.dtype.name} is packed, so each run of consecutive elements must start and "
                f"end on a byte; shape {self.shape} with strides {self.strides} splits one",
            )
        return Runs(count * bits // 8, tuple((n, stride * bits // 8) for n, stride in axes))

    def _runs_in_elements(self) -> tuple[int, list[tuple[int, int]]]:
        if 0 in self.shape:
            return 0, []
        count, axes = 1, [axis for axis in zip(self.shape, self.strides) if axis[0] > 1]
        while axes and axes[-1][1] == count:
            count *= axes.pop()[0]
        return count, axes


def make_layout(dtype: DType, shape: object, strides: object = None) -> Layout:
    """Checks a layout from a user, a library or another process. The default is row-major."""
    lengths = _check_axes("shape", shape)
    steps = None if strides is None else _check_axes("strides", strides)
    if steps is not None and len(steps) != len(lengths):
        raise invalid("strides", f"as long as shape, which has {len(lengths)} axes", strides)
    return _checked_layout(dtype, lengths, steps)


@lru_cache  # A worker's messages and a model's tensors repeat a few shapes.
def _checked_layout(
    dtype: DType, lengths: tuple[int, ...], steps: tuple[int, ...] | None
) -> Layout:
    layout = Layout(dtype, lengths, packed_strides(lengths) if steps is None else steps)
    if math.prod(filter(None, lengths)) * dtype.bits // 8 > MAX_SIZE:
        message = f"Shape {lengths} has more than {MAX_SIZE} bytes; ask for less"
        raise MemlaneError("OUT_OF_RANGE", message)
    if dtype.bits % 8:
        layout.runs()
    return layout


def bytes_layout(nbytes: int) -> Layout:
    return Layout(UINT8, (nbytes,), (1,))


def packed_strides(shape: Sequence[int]) -> tuple[int, ...]:
    """Returns the strides, in elements, of a contiguous row-major tensor."""
    return tuple(math.prod(filter(None, shape[axis + 1 :])) for axis in range(len(shape)))


def _check_axes(name: str, value: object) -> tuple[int, ...]:
    if type(value) is int and 0 <= value <= MAX_SIZE:
        return (value,)
    axes = value if isinstance(value, (tuple, list, array, Sequence)) else [value]
    if len(axes) > MAX_AXES:
        message = f"{name} has {len(axes)} axes, and the most is {MAX_AXES}; merge some"
        raise MemlaneError("LIMIT", message)
    each = f"Each item of {name}"
    return tuple([check_integer(each, item) for item in axes])
