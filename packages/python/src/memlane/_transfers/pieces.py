"""Lists a transfer's contiguous pieces, for whatever cannot follow strides by itself."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .slices import Slice
from .stack import Stack

# These bound the memory of the lists, and how long listing holds the GIL at a time.
_MAX_ROW_PIECES = 1024
_MAX_CACHED_PIECES = 1 << 16


class RowSide(NamedTuple):
    # Of the first piece, in element 0.
    address: int
    # From one piece to the next.
    stride: int
    block_stride: int


class Row(NamedTuple):
    """Pieces of one length, evenly spaced on each side."""

    piece_bytes: int
    pieces: int
    source: RowSide
    target: RowSide


class _Cursor:
    def __init__(self, stack: Stack, position: int) -> None:
        (address, self._block_stride, layout), position = stack.find(position)
        rest, in_piece = divmod(position, layout.piece_bytes)
        self.contiguous_bytes = layout.piece_bytes - in_piece
        # How many of the layout's own pieces follow from here, and their stride.
        self._repeats = (1, 0)
        for axis, (count, stride) in enumerate(layout.axes):
            rest, index = divmod(rest, count)
            address += index * stride
            if not axis and not in_piece:
                self._repeats = (count - index, stride)
        self._address = address + in_piece

    def fit(self, piece_bytes: int) -> tuple[int, RowSide]:
        """Returns how many pieces of this length it has, and where."""
        is_whole = piece_bytes == self.contiguous_bytes
        cut = (self.contiguous_bytes // piece_bytes, piece_bytes)
        count, stride = self._repeats if is_whole else cut
        return count, RowSide(self._address, stride, self._block_stride)


def rows(source: Stack, target: Stack, begin: int, end: int) -> Iterator[Row]:
    while begin < end:
        reader, writer = _Cursor(source, begin), _Cursor(target, begin)
        nbytes = min(end - begin, reader.contiguous_bytes, writer.contiguous_bytes)
        (readable, here), (writable, there) = reader.fit(nbytes), writer.fit(nbytes)
        count = min(readable, writable, (end - begin) // nbytes, _MAX_ROW_PIECES)
        yield Row(nbytes, count, here, there)
        begin += nbytes * count


class _Addresses:
    """One side's pieces, in any element.

    Each is a 64-bit lane of one long integer, so one multiplication and one addition move them all.
    """

    def __init__(self, sides: Iterable[tuple[int, RowSide]]) -> None:
        addresses, block_strides = array("Q"), array("Q")
        for count, (address, stride, block_stride) in sides:
            end = address + count * stride
            addresses.extend(range(address, end, stride) if stride else [address] * count)
            block_strides += array("Q", [block_stride]) * count
        self._nbytes = 8 * len(addresses)
        self._first = int.from_bytes(addresses, "little")
        self._step = int.from_bytes(block_strides, "little")

    def in_element(self, index: int) -> bytes:
        return (self._first + index * self._step).to_bytes(self._nbytes, "little")


class _Template:
    """Some rows, listed once for every pair of elements that has them."""

    def __init__(self, some: list[Row]) -> None:
        self.sources = _Addresses((row.pieces, row.source) for row in some)
        self.targets = _Addresses((row.pieces, row.target) for row in some)
        self.sizes = array("Q")
        for row in some:
            self.sizes += array("Q", [row.piece_bytes]) * row.pieces


def _templates(source: Stack, target: Stack, begin: int, end: int) -> Iterator[_Template]:
    some: list[Row] = []
    count = 0
    for row in rows(source, target, begin, end):
        some.append(row)
        count += row.pieces
        if count >= _MAX_ROW_PIECES:
            yield _Template(some)
            some, count = [], 0
    if some:
        yield _Template(some)


class Batch(NamedTuple):
    targets: array[int]
    sources: array[int]
    sizes: array[int]

    def take(self, count: int) -> Batch:
        taken = Batch(*(column[:count] for column in self))
        for column in self:
            del column[:count]
        return taken


def batches(slices: Iterable[Slice], max_pieces: int) -> Iterator[Batch]:
    targets, sources, sizes = listed = Batch(array("Q"), array("Q"), array("Q"))
    cached_for = None
    templates: Iterable[_Template] = ()
    for source, i, target, j, begin, end in slices:
        shape = (source, target, begin, end)
        if source.piece_count == target.piece_count == 1:
            sources.append(source.address_of(i) + begin)
            targets.append(target.address_of(j) + begin)
            sizes.append(end - begin)
            if len(sizes) == max_pieces:
                yield listed.take(max_pieces)
            continue
        if shape != cached_for:
            templates, cached_for = _templates(*shape), None
            if source.piece_count + target.piece_count <= _MAX_CACHED_PIECES:
                templates, cached_for = list(templates), shape
        for template in templates:
            sources.frombytes(template.sources.in_element(i))
            targets.frombytes(template.targets.in_element(j))
            sizes += template.sizes
            while len(sizes) >= max_pieces:
                yield listed.take(max_pieces)
    if sizes:
        yield listed
