"""Groups tensors by the allocation that they lie in, so that an importer maps each only once."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .._cuda.driver import LEGACY_STREAM
from .._cuda.exporting import check_exportable
from .._cuda.pointers import describe_pointer
from .._memory import allocate, describe_spare
from .._system.cleanup import Cleanup
from .._tensors.describe import TensorInfo, describe_tensor
from .._tensors.layout import bytes_layout

# A group starts at a multiple of this, so that a tensor's offset is as aligned as its address.
_ALIGNMENT = 256


class Extent(NamedTuple):
    """What an importer must map to reach a tensor. Extents of one `space` merge if they touch."""

    space: Hashable
    start: int
    end: int


@dataclass
class Group:
    # The bytes from the first tensor to the end of the last. It keeps all of them alive.
    info: TensorInfo
    # The offset of each tensor in those bytes, by name.
    offsets: dict[str, int]


def extent_of(tensor: TensorInfo) -> Extent:
    """The tensor is not empty."""
    end = tensor.address + tensor.layout.span
    if mapping := tensor.mapping:
        return Extent(mapping, 0, 0)
    if tensor.device is None:
        return Extent(None, tensor.address, end)
    first = describe_pointer(tensor.address)
    check_exportable(first)
    if first.is_legacy:
        return Extent(first.base, 0, 0)
    last = describe_pointer(end - 1)
    return Extent((first.base, first.ordinal), first.chunk, last.chunk + last.chunk_bytes)


def group(
    tensors: dict[str, TensorInfo], extents: dict[str, Extent], label: str | None
) -> list[Group]:
    """`extents` has that of each tensor that is not empty. `label` is for what this allocates."""
    by_space: dict[Hashable, list[str]] = {}
    for name, extent in extents.items():
        by_space.setdefault(extent.space, []).append(name)
    pageable = _touching(by_space.pop(None, []), extents)
    groups = [
        _span(run, tensors) for names in by_space.values() for run in _touching(names, extents)
    ]
    if pageable:
        groups.append(_copy_to_shared_memory([_span(run, tensors) for run in pageable], label))

    by_device = {each.info.device: each for each in groups}
    for name in tensors.keys() - extents.keys():
        device = tensors[name].device
        if device not in by_device:
            groups.append(by_device.setdefault(device, Group(describe_spare(device, label), {})))
        by_device[device].offsets[name] = 0
    return groups


def _touching(names: Iterable[str], extents: dict[str, Extent]) -> list[list[str]]:
    runs: list[list[str]] = []
    end = -1
    for name in sorted(names, key=lambda name: extents[name].start):
        if extents[name].start > end:
            runs.append([])
        runs[-1].append(name)
        end = max(end, extents[name].end)
    return runs


def _span(names: list[str], tensors: dict[str, TensorInfo]) -> Group:
    members = [tensors[name] for name in names]
    start = min(each.address for each in members)
    start -= start % _ALIGNMENT
    end = max(each.address + each.layout.span for each in members)
    info = dataclasses.replace(
        members[0],
        address=start,
        layout=bytes_layout(end - start),
        stream=None if members[0].device is None else LEGACY_STREAM,
        holders=[each.holders for each in members],
        cleanup=Cleanup(),
    )
    return Group(info, {name: tensors[name].address - start for name in names})


def _copy_to_shared_memory(groups: list[Group], label: str | None) -> Group:
    """No other process can map ordinary host memory. Tensors that overlap there still do."""
    sizes = [each.info.layout.nbytes for each in groups]
    copy = describe_tensor(
        allocate(sum(n + -n % _ALIGNMENT for n in sizes), type="host", label=label)
    )
    offsets, start = {}, 0
    for each, nbytes in zip(groups, sizes):
        first = min(each.offsets.values())  # The bytes before it are not the tensors'.
        ctypes.memmove(copy.address + start + first, each.info.address + first, nbytes - first)
        offsets.update({name: start + offset for name, offset in each.offsets.items()})
        start += nbytes + -nbytes % _ALIGNMENT
    return Group(copy, offsets)
