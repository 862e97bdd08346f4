"""What `copy_strided` reads. The structs are in native/kernels/strided.cuh."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from .slices import Slice
from .stack import Stack

_STACK_BYTES, _PART_BYTES, _PAIR_BYTES = 16, 64, 48
_MIN_PIECE_BYTES, _MAX_PIECE_BYTES = 64, 16 << 10
# Each thread finds its place once, and then copies this much.
_BYTES_PER_THREAD = 256


class Tiling(NamedTuple):
    """How the kernel divides one transfer among its threads."""

    # What one team of threads copies. It is the mean part, so that few pieces span two.
    piece_bytes: int
    # A team has 2**team_shift threads.
    team_shift: int
    # Every slice gets the threads that the longest needs, so longer pairs are cut to this.
    max_slice_bytes: int


@functools.lru_cache
def tiling_of(nbytes: int, count: int, part_count: int) -> Tiling:
    """`part_count` is that of the side with more."""
    mean_part = 16 * -(-nbytes // (16 * part_count))
    piece_bytes = max(min(mean_part, _MAX_PIECE_BYTES), _MIN_PIECE_BYTES)
    # At least two threads for each piece: one would use only half of each 32-byte sector.
    team_shift = ((piece_bytes - 1) // _BYTES_PER_THREAD).bit_length() or 1
    return Tiling(piece_bytes, team_shift, piece_bytes * -(-2 * nbytes // (count * piece_bytes)))


def encode_stack(stack: Stack) -> array[int]:
    """Returns a `Stack`, its `Part`s and their `Axis`es. They can be copied to any address."""
    parts, ends = stack.parts, stack.ends
    is_even = all(part.layout.nbytes == ends[0] for part in parts)
    fields, axis_fields = [len(parts), ends[0] if is_even else 0], list[int]()
    for (address, block_stride, layout), end in zip(parts, ends):
        axes_at = _STACK_BYTES + _PART_BYTES * len(parts) + 8 * len(axis_fields)
        inner, low_bits = (layout.piece_bytes, 1), layout.piece_bytes | 16
        for axis in layout.axes:
            axis_fields += inner
            low_bits |= axis[1]
            inner = axis
        fields += (address, block_stride, end - layout.nbytes, end)
        fields += (axes_at, len(layout.axes), inner[1], low_bits & -low_bits)
    return array("Q", fields + axis_fields)


class Plan:
    """A `Pair` for each slice, and then the stacks of those that are not contiguous."""

    def __init__(self, slices: Sequence[Slice]) -> None:
        self._slices = slices
        self._tables = array("Q")
        self._offsets: dict[Stack, int] = {}
        self.nbytes = _PAIR_BYTES * len(slices)
        for stack in {each[0] for each in slices} | {each[2] for each in slices}:
            if stack.piece_count > 1:
                table = encode_stack(stack)
                self._offsets[stack] = self.nbytes
                self._tables += table
                self.nbytes += 8 * len(table)

    def encode(self, address: int) -> array[int]:
        """`address` is where the kernel will read it."""
        at = {stack: address + offset for stack, offset in self._offsets.items()}
        fields: list[int] = []
        for source, i, target, j, begin, end in self._slices:
            fields += (at[source], i) if source in at else (0, source.address_of(i) + begin)
            fields += (at[target], j) if target in at else (0, target.address_of(j) + begin)
            fields += (begin, end)
        return array("Q", fields) + self._tables
