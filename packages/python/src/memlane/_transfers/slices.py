"""Cuts a transfer's pairs of elements into ranges."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .stack import FLAT, Stack

# A source stack and an index in it, a target stack and an index in it, and the positions in those
# two elements from `begin` up to `end`. It is never empty.
Slice = tuple[Stack, int, Stack, int, int, int]


def in_rounds(
    slices: Iterable[Slice], round_bytes: int, max_slice_bytes: int, max_slices: int = 1 << 14
) -> Iterator[list[Slice]]:
    """Groups slices into rounds of at most `round_bytes`, and cuts them where it must."""
    group: list[Slice] = []
    room = round_bytes
    for source, i, target, j, begin, end in slices:
        while begin < end:
            nbytes = min(end - begin, room, max_slice_bytes)
            group.append((source, i, target, j, begin, begin + nbytes))
            begin += nbytes
            room -= nbytes
            if not room or len(group) == max_slices:
                yield group
                group, room = [], round_bytes
    if group:
        yield group


def through(address: int, slices: Iterable[Slice]) -> tuple[list[Slice], list[Slice]]:
    """Packs slices end to end in a buffer. Returns their copies into it, and out of it."""
    into: list[Slice] = []
    out_of: list[Slice] = []
    for source, i, target, j, begin, end in slices:
        into.append((source, i, FLAT, address - begin, begin, end))
        out_of.append((FLAT, address - begin, target, j, begin, end))
        address += end - begin
    return into, out_of
