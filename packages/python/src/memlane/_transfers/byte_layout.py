"""Where a tensor's bytes lie, in its row-major order, with the fewest axes that can say so."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

# A count, and a stride in bytes.
Axis = tuple[int, int]


class ByteLayout(NamedTuple):
    # The length of each contiguous piece.
    piece_bytes: int
    # How the piece repeats, from the innermost axis. A contiguous tensor has none.
    axes: tuple[Axis, ...]
    # The bytes of all pieces.
    nbytes: int
    # From the first byte to the end of the last, gaps included.
    span: int


def byte_layout(item_bytes: int, axes: Sequence[Axis] = ()) -> ByteLayout:
    """`axes` say how `item_bytes` contiguous bytes repeat, from the outermost axis."""
    nbytes = item_bytes * math.prod(count for count, _ in axes)
    if not nbytes:
        return ByteLayout(0, (), 0, 0)
    merged = [(item_bytes, 1)]
    for count, stride in reversed(axes):
        inner_count, inner_stride = merged[-1]
        if stride == inner_count * inner_stride:
            merged[-1] = (inner_count * count, inner_stride)
        elif count > 1:
            merged.append((count, stride))
    span = 1 + sum((count - 1) * stride for count, stride in merged)
    return ByteLayout(merged[0][0], tuple(merged[1:]), nbytes, span)
