"""The entry points `copy`, `put` and `get`."""

from __future__ import annotations

from .._counter import Counter
from .._errors import MemlaneError
from .indices import check_indices
from .mem_list import MemList, elements_of
from .overlap import parts_overlap
from .pairs import Elements, Pairs, Selection
from .routes import start, start_inline
from .sides import whole
from .transfer import Transfer


def copy(
    source: object,
    target: object,
    *,
    notify: Counter | None = None,
    stream: object = None,
    kernels: bool = True,
) -> Transfer:
    """Copies bytes, in each side's row-major order. A side is a `View`, a tensor or a buffer."""
    here, there = whole("source", source), whole("target", target)
    if here.nbytes != there.nbytes:
        message = f"The source has {here.nbytes} bytes and the target {there.nbytes}"
        raise MemlaneError("INVALID_PARAM", f"{message}; make them equal")
    pairs = Pairs(
        Selection("source", Elements([here]), None, 1),
        Selection("target", Elements([there]), None, 1),
    )
    if pairs.nbytes and parts_overlap(here.parts[0], there.parts[0]):
        message = "The source and the target overlap; copy through a temporary buffer"
        raise MemlaneError("INVALID_PARAM", message)
    return start(pairs, pairs.source, notify, stream, kernels)


def put(
    local: MemList,
    remote: MemList,
    *,
    local_indices: object = None,
    remote_indices: object = None,
    notify: Counter | None = None,
    stream: object = None,
    kernels: bool = True,
) -> Transfer:
    """Copies element `local_indices[i]` to element `remote_indices[i]`, for each `i`."""
    return _move(True, local, remote, local_indices, remote_indices, notify, stream, kernels)


def get(
    local: MemList,
    remote: MemList,
    *,
    local_indices: object = None,
    remote_indices: object = None,
    notify: Counter | None = None,
    stream: object = None,
    kernels: bool = True,
) -> Transfer:
    """As `put`, but from the remote list to the local one."""
    return _move(False, local, remote, local_indices, remote_indices, notify, stream, kernels)


def _move(
    is_put: bool,
    local: MemList,
    remote: MemList,
    local_indices: object,
    remote_indices: object,
    notify: Counter | None,
    stream: object,
    kernels: bool,
) -> Transfer:
    here, there = elements_of("local", local), elements_of("remote", remote)
    i = None if local_indices is None else check_indices("local", local_indices, here.length)
    j = None if remote_indices is None else check_indices("remote", remote_indices, there.length)
    if i is None and j is None and here.length != there.length:
        problem = f"The local list has {here.length} elements and the remote list {there.length}"
        raise MemlaneError("INVALID_PARAM", f"{problem}; pass indices to pair some of them")
    if i is not None and j is not None and len(i) != len(j):
        message = f"local_indices has {len(i)} indices and remote_indices {len(j)}; make them equal"
        raise MemlaneError("INVALID_PARAM", message)
    if i and j and here.resident and there.resident and kernels is True:
        sides = (here.resident, there.resident, i, j)
        if not is_put:
            sides = (there.resident, here.resident, j, i)
        if transfer := start_inline(*sides, notify, stream):
            return transfer
    given = j if i is None else i
    count = here.length if given is None else len(given)
    ours, theirs = Selection("local", here, i, count), Selection("remote", there, j, count)
    pairs = Pairs(ours, theirs) if is_put else Pairs(theirs, ours)
    return start(pairs, ours, notify, stream, kernels)
