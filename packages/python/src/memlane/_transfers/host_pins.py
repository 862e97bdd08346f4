"""Whether the copy engines can reach host memory, and pinning memlane's own for them."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakSet

from .._cuda.pointers import describe_pointer
from .._errors import MemlaneError
from .._host import HostMapping
from .._tensors.describe import TensorInfo
from .stack import Stack

# A large pin takes long to fail, so it is tried only once.
_unpinnable: WeakSet[HostMapping] = WeakSet()


def are_pinned(stacks: Iterable[Stack]) -> bool:
    for stack in stacks:
        stack.is_pinned = stack.is_pinned or all(map(_is_reachable, stack.tensors))
        if not stack.is_pinned:
            return False
    return True


def pin(stacks: Iterable[Stack]) -> None:
    """Never pins other memory: its library may pin it later, or keep other data in its pages."""
    for tensor in (tensor for stack in stacks for tensor in stack.tensors):
        mapping = tensor.mapping
        if isinstance(mapping, HostMapping) and mapping not in _unpinnable:
            try:
                if not _is_reachable(tensor):
                    mapping.pin()
            except (MemlaneError, OSError):
                _unpinnable.add(mapping)


def _is_reachable(tensor: TensorInfo) -> bool:
    if tensor.device is not None or not tensor.layout.nbytes:
        return True
    if isinstance(tensor.mapping, HostMapping) and tensor.mapping.pinned:
        return True
    pointer = describe_pointer(tensor.address)
    room = pointer.base + pointer.base_bytes - tensor.address
    return bool(pointer.context) and tensor.layout.span <= room <= pointer.base_bytes
