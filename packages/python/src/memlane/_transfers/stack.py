"""Series of equal elements, which are what a transfer moves."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from .._tensors.describe import TensorInfo
from .byte_layout import ByteLayout, byte_layout


class Part(NamedTuple):
    """One tensor's share of each element. Block `i` starts at `address + i * block_stride`."""

    address: int
    block_stride: int
    layout: ByteLayout


class Stack:
    """`count` elements of one shape. Element `i` is block `i` of each part, end to end.

    It keeps `tensors`, in which the parts lie, alive.
    """

    def __init__(
        self, count: int, parts: Sequence[Part], tensors: Sequence[TensorInfo] = ()
    ) -> None:
        self.count = count
        self.parts = [part for part in parts if part.layout.nbytes]
        self.tensors = tensors
        # The position in an element at which each part ends.
        self.ends = list(accumulate(part.layout.nbytes for part in self.parts))
        # Of one element.
        self.nbytes = self.ends[-1] if self.ends else 0
        self.piece_count = sum(part.layout.nbytes // part.layout.piece_bytes for part in self.parts)
        # `None` stands for the host.
        self.devices = frozenset(tensor.device for tensor in tensors)
        # These cache checks that have passed.
        self.is_valid_target = False
        self.is_pinned = None not in self.devices

    def find(self, position: int) -> tuple[Part, int]:
        """Returns the part that has this position of an element, and the position in that part."""
        at = bisect_right(self.ends, position)
        part = self.parts[at]
        return part, position - self.ends[at] + part.layout.nbytes

    def address_of(self, index: int) -> int:
        """Returns where an element starts."""
        part = self.parts[0]
        return part.address + index * part.block_stride


# Contiguous memory as a stack: element `i` is the bytes from address `i` on.
FLAT = Stack(0, [Part(0, 1, byte_layout(2**62))])
