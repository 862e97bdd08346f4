"""Copies between a tensor in a mapping and consecutive bytes of host memory."""

from __future__ import annotations

from .._mapping import Mapping
from . import pybuffer
from .layout import Layout, Runs

# One call to the driver takes about as long as a copy of this many bytes.
_BYTES_PER_CALL = 64 << 10


def read(mapping: Mapping, offset: int, layout: Layout, target: int) -> None:
    start = mapping.shared_address + offset
    if layout.is_contiguous:
        mapping.copy(target, start, layout.nbytes)
    elif mapping.type == "host":
        pybuffer.gather(target, start, layout)
    elif runs := _sparse_runs(layout):
        for i, at in enumerate(runs.offsets()):
            mapping.copy(target + i * runs.nbytes, start + at, runs.nbytes)
    else:
        staging = pybuffer.new_bytes(layout.span)
        mapping.copy(pybuffer.address_of(staging), start, layout.span)
        pybuffer.gather(target, pybuffer.address_of(staging), layout)


def write(mapping: Mapping, offset: int, layout: Layout, data: memoryview) -> None:
    """Leaves the gaps between the elements untouched, since another process may be writing them."""
    start = mapping.address + offset
    packed = data if data.c_contiguous else data.tobytes()
    source = pybuffer.address_of(packed)
    if layout.is_contiguous:
        mapping.copy(start, source, layout.nbytes)
    elif mapping.type == "host":
        if start - layout.nbytes < source < start + layout.span:
            packed = data.tobytes()  # The scatter would overwrite its own source.
        pybuffer.scatter(start, pybuffer.address_of(packed), layout)
    elif runs := _sparse_runs(layout):
        for i, at in enumerate(runs.offsets()):
            mapping.copy(start + at, source + i * runs.nbytes, runs.nbytes)
    else:
        staging = pybuffer.new_bytes(layout.span)
        staged = pybuffer.address_of(staging)
        pybuffer.scatter(staged, source, layout)
        runs = layout.in_memory_order().runs()
        for at in runs.offsets():
            mapping.copy(start + at, staged + at, runs.nbytes)


def _sparse_runs(layout: Layout) -> Runs | None:
    """Returns the runs if a driver call for each costs less than a copy of the whole span."""
    runs = layout.runs()
    return runs if layout.nbytes // runs.nbytes * _BYTES_PER_CALL <= layout.span else None
