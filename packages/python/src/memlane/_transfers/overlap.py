"""Decides exactly whether strided bytes overlap.

So interleaved slices of one tensor can be copied to each other. Two bytes coincide when a sum of
strides times index differences is 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from .._errors import MemlaneError
from .stack import Part

# A stride, times any integer from a minimum to a maximum.
_Term = tuple[int, int, int]

# The problem is NP-complete, so a search gives up after this many steps, and as many again for
# every 256 parts. Slices and permutations of a dense tensor need a few steps for each axis.
_MAX_STEPS = 1 << 18


class _Search:
    def __init__(self, part_count: int) -> None:
        self._steps_left = _MAX_STEPS * (1 + part_count / 256)

    def overlaps_itself(self, count: int, part: Part) -> bool:
        """Whether any two pieces of a part share a byte, in one block or in two."""
        axes = [axis for axis in (*part.layout.axes, (count, part.block_stride)) if axis[0] > 1]
        either_way = [(stride, 1 - n, n - 1) for n, stride in axes]
        reach = part.layout.piece_bytes - 1
        # Axis `first` is the first in which the two pieces' indices differ.
        return any(
            self._reaches([(stride, 1, n - 1), *either_way[first + 1 :]], -reach, reach)
            for first, (n, stride) in enumerate(axes)
        )

    def overlap_each_other(self, count: int, a: Part, b: Part) -> bool:
        """Whether, for some `i` below `count`, block `i` of `a` shares a byte with that of `b`."""
        drift = a.block_stride - b.block_stride
        terms = [
            *((stride, 0, n - 1) for n, stride in a.layout.axes),
            *((stride, 1 - n, 0) for n, stride in b.layout.axes),
            (drift, 0, count - 1) if drift > 0 else (-drift, 1 - count, 0),
        ]
        distance = b.address - a.address
        low, high = distance - a.layout.piece_bytes + 1, distance + b.layout.piece_bytes - 1
        return self._reaches(terms, low, high)

    def any_overlap(self, count: int, parts: Sequence[Part]) -> bool:
        """Compares only the parts whose ranges meet, so that a pool's layers cost only a sort."""
        # Blocks move together by the smallest stride, which therefore does not widen their ranges.
        shared = min((part.block_stride for part in parts), default=0)
        parts = sorted(parts, key=attrgetter("address"))
        for i, part in enumerate(parts):
            end = part.address + (count - 1) * (part.block_stride - shared) + part.layout.span
            for j in range(i + 1, len(parts)):
                if parts[j].address >= end:
                    break
                if self.overlap_each_other(count, part, parts[j]):
                    return True
        return False

    def _reaches(self, terms: Sequence[_Term], low: int, high: int) -> bool:
        """Whether the terms can add up to something from `low` to `high`."""
        by_stride: dict[int, _Term] = {}
        for stride, first, last in sorted(terms, reverse=True):
            self._step()
            if stride:
                _, other_first, other_last = by_stride.get(stride, (0, 0, 0))
                by_stride[stride] = (stride, first + other_first, last + other_last)
        return self._reaches_from(list(by_stride.values()), low, high)

    def _reaches_from(self, terms: Sequence[_Term], low: int, high: int) -> bool:
        """Tries each multiple of the largest stride from which the rest could reach the range."""
        self._step()
        if not terms:
            return low <= 0 <= high
        (stride, first, last), *rest = terms
        first = max(first, -((sum(step * n for step, _, n in rest) - low) // stride))
        last = min(last, (high - sum(step * n for step, n, _ in rest)) // stride)
        return any(
            self._reaches_from(rest, low - n * stride, high - n * stride)
            for n in range(first, last + 1)
        )

    def _step(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise MemlaneError(
                "LIMIT",
                "These strides interleave too finely to rule out an overlap; "
                "copy the tensors one slice at a time",
            )


def check_no_self_overlap(count: int, parts: Sequence[Part]) -> None:
    search = _Search(len(parts))
    if any(search.overlaps_itself(count, part) for part in parts):
        cause = "its strides put two elements on the same bytes"
    elif search.any_overlap(count, parts):
        cause = "two of its stacked blocks share bytes"
    else:
        return
    message = f"The target overlaps itself: {cause}; use such a view only as a source"
    raise MemlaneError("INVALID_PARAM", message)


def parts_overlap(a: Part, b: Part) -> bool:
    """Whether the first blocks of two parts share a byte."""
    return _Search(2).overlap_each_other(1, a, b)
