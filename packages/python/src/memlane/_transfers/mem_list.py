"""Elements that are prepared once, and moved often."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from .._checks import invalid
from .._errors import MemlaneError
from .._system import fork
from .indices import MAX_ELEMENTS
from .pairs import Elements
from .routes import prepare
from .sides import Blocks, whole
from .stack import Stack

Kind = Literal["local", "remote"]


class MemList:
    """It holds its tensors and memory until it is released or collected."""

    def __init__(self, kind: Kind, items: Blocks | Sequence[object]) -> None:
        items = [items] if isinstance(items, Blocks) else items
        if not isinstance(items, (list, tuple)):
            raise invalid("items", "a list, or what blocks() returns", items)
        length = sum(len(item) if isinstance(item, Blocks) else 1 for item in items)
        if length > MAX_ELEMENTS:
            problem = f"A mem list holds at most {MAX_ELEMENTS} elements, not {length}"
            raise MemlaneError("LIMIT", f"{problem}; use several lists, or larger blocks")
        elements = Elements([_stack_of(kind, f"items[{i}]", item) for i, item in enumerate(items)])
        prepare(elements)
        self._kind = kind
        self._length = length
        self._elements: Elements | None = elements
        self._pid = fork.pid

    @property
    def kind(self) -> Kind:
        return self._kind

    def release(self) -> None:
        """Invalidates the list. Transfers that have started hold its memory until they end."""
        self._elements = None

    def __len__(self) -> int:
        """The number of elements, gaps included."""
        return self._length

    def __enter__(self) -> MemList:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<memlane.MemList of {self._length} {self._kind} elements>"

    def __reduce__(self) -> str:
        message = "A mem list cannot be pickled or copied; send a key, and make a list there"
        raise MemlaneError("UNSUPPORTED", message)


def elements_of(kind: Kind, mem_list: object) -> Elements:
    if not isinstance(mem_list, MemList):
        raise invalid(kind, "a MemList", mem_list)
    if mem_list._kind != kind:
        message = f"{kind} is a {mem_list._kind} list; both put and get take the local list first"
        raise MemlaneError("INVALID_PARAM", message)
    if mem_list._pid != fork.pid:
        message = "This mem list belongs to the process that forked this one; make one here"
        raise MemlaneError("RELEASED", message)
    if elements := mem_list._elements:
        return elements
    raise MemlaneError("RELEASED", "This mem list has been released; make another")


def _stack_of(kind: Kind, name: str, item: object) -> Stack | None:
    if item is None and kind == "local":
        raise MemlaneError("INVALID_PARAM", f"{name} is None; only a remote list may have gaps")
    if isinstance(item, Blocks):
        return item._stack()
    return None if item is None else whole(name, item)


def create_local_mem_list(items: Blocks | Sequence[object]) -> MemList:
    """Each tensor, `View` or buffer is one element, and `Blocks` is one for each block."""
    return MemList("local", items)


def create_remote_mem_list(items: Blocks | Sequence[object]) -> MemList:
    """As `create_local_mem_list`, but `None` leaves a gap."""
    return MemList("remote", items)
