"""Copies between strided host memory, in few calls.

A thread that drops the GIL may wait 5 ms to get it back, so a `memmove` for each piece would crawl
beside a busy thread.
"""

from __future__ import annotations

import ctypes
import os
from array import array
from collections.abc import Iterable, Iterator
from ctypes import c_int, c_size_t, c_ssize_t, c_void_p

from .._system.cleanup import consume
from .._system.libc import libc
from .._tensors import pybuffer
from .._tensors.dtypes import UINT8
from .._tensors.layout import Layout
from .pairs import Pairs
from .pieces import Batch, batches
from .slices import Slice, in_rounds
from .stack import Stack

_IOV_MAX = 1024
# A batch of so few pieces, or of pieces of this mean size, gets a `memmove` for each.
_MAX_SINGLE_PIECES = 8
_MIN_SINGLE_BYTES = 4 << 20
# CPython's own loop over strides is the fastest for pieces smaller than this, if each part has so
# many. It holds the GIL, so it copies only so many at a time, in about 0.2 ms.
_MAX_FINE_BYTES = 512
_MIN_FINE_PIECES = 64
_FINE_ROUND_PIECES = 8192

_write_vectors = libc["process_vm_writev"]
_write_vectors.argtypes = [c_int, c_void_p, c_size_t, c_void_p, c_size_t, c_size_t]
_write_vectors.restype = c_ssize_t


def copy_on_host(pairs: Pairs, slices: Iterable[Slice]) -> None:
    """`slices` are some or all of `pairs`."""
    piece_bytes = pairs.nbytes // max(pairs.piece_count, 1)
    part_count = max(pairs.source.part_count, pairs.target.part_count)
    if 0 < piece_bytes < _MAX_FINE_BYTES and pairs.piece_count >= _MIN_FINE_PIECES * part_count:
        _copy_fine(slices, min(piece_bytes * _FINE_ROUND_PIECES, pairs.nbytes))
        return
    for batch in batches(slices, _IOV_MAX):
        count, nbytes = len(batch.sizes), sum(batch.sizes)
        is_coarse = count <= _MAX_SINGLE_PIECES or nbytes >= count * _MIN_SINGLE_BYTES
        # The system call copies less if a sandbox forbids it, or it cannot pin the pages.
        if is_coarse or _copy_by_system_call(batch) != nbytes:
            consume(map(ctypes.memmove, *batch))


def _copy_by_system_call(batch: Batch) -> int:
    """Writes to this process's own memory. Returns how many bytes it copied."""
    count = len(batch.sizes)
    sources, targets = batch.sizes * 2, batch.sizes * 2
    sources[::2], targets[::2] = batch.sources, batch.targets
    sources[1::2] = targets[1::2] = batch.sizes
    local, remote = sources.buffer_info()[0], targets.buffer_info()[0]
    return int(_write_vectors(os.getpid(), local, count, remote, count, 0))


def _copy_fine(slices: Iterable[Slice], round_bytes: int) -> None:
    buffer = array("B", bytes(round_bytes))
    packed = buffer.buffer_info()[0]
    for group in in_rounds(slices, round_bytes, round_bytes):
        for source, i, target, j, begin, end in group:
            for offset, address, layout in _boxes(source, i, begin, end):
                pybuffer.gather(packed + offset, address, layout)
            for offset, address, layout in _boxes(target, j, begin, end):
                pybuffer.scatter(address, packed + offset, layout)
        libc.sched_yield()  # Drops the GIL.


def _boxes(stack: Stack, index: int, begin: int, end: int) -> Iterator[tuple[int, int, Layout]]:
    """Cuts an element's range into tensors. Yields each one's offset in it, address and layout."""
    position = begin
    while position < end:
        (address, block_stride, layout), rest = stack.find(position)
        shape: list[int] = []
        strides: list[int] = []
        nbytes, is_whole = 1, True
        for count, stride in ((layout.piece_bytes, 1), *layout.axes):
            rest, at = divmod(rest, count)
            address += at * stride
            # A box takes in the next axis only while it spans all of those inside it.
            if is_whole:
                taken = min(count - at, (end - position) // nbytes)
                shape.insert(0, taken)
                strides.insert(0, stride)
                nbytes, is_whole = nbytes * taken, taken == count
        box = Layout(UINT8, tuple(shape), tuple(strides))
        yield position - begin, address + index * block_stride, box
        position += nbytes
