"""Closes memlane's fds in a forked child.

An inherited fd would keep memory allocated, and keep a connection open after the parent has died.
"""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol, TypeVar

from .cleanup import Cleanup, consume, lazily, store_result
from .libc import checked
from .mutex import Mutex

# Guards the package's shared state, and is held across a fork to keep it consistent in the child.
lock = Mutex()

_first_pid = os.getpid()
# For hot paths. In a sandbox such as gVisor, `os.getpid()` takes half a microsecond.
pid = _first_pid

# PyDLL keeps the GIL, so no thread can fork between closing an fd and forgetting its number.
_close = ctypes.PyDLL(None).close


class Closable(Protocol):
    def close(self) -> None: ...


_ClosableT = TypeVar("_ClosableT", bound=Closable)
_to_close: weakref.WeakSet[Closable] = weakref.WeakSet()
_fds: dict[int, Fd] = {}


def close_on_fork(resource: _ClosableT) -> _ClosableT:
    """Makes a forked child close its copy. Take `lock` before creating the resource."""
    _to_close.add(resource)
    return resource


class Fd:
    """A file descriptor that `cleanup` closes, and that no child inherits.

    It starts empty. Fill it with `open`, or write to `cell` with `lock` held.
    """

    def __init__(self, cleanup: Cleanup) -> None:
        self.cell = ctypes.c_int(-1)
        # If this is alive at a fork, the child keeps the fd after all, until its copy of this dies.
        self.inherited_with: weakref.ref[Cleanup] | None = None
        cleanup.defer(self.closing())
        _fds[id(self)] = self

    @property
    def number(self) -> int:
        return self.cell.value

    def open(self, function: Callable[[], int]) -> None:
        """`function` is a libc call that returns an fd, or -1."""
        with lock:
            store_result(self.cell, function)
        checked(self.number)

    def closing(self) -> Iterator[object]:
        """Returns a cleanup step that closes the fd, if it is still open by then."""
        return lazily(
            partial(_close, self.cell),
            partial(setattr, self.cell, "value", -1),
            partial(_fds.pop, id(self), self),
        )


def is_forked_child() -> bool:
    return os.getpid() != _first_pid


def has_open_fds() -> bool:
    return bool(_fds)


def _close_in_child() -> None:
    global pid
    try:
        pid = os.getpid()
        for resource in list(_to_close):
            resource.close()
        for fd in list(_fds.values()):
            if cleanup := fd.inherited_with and fd.inherited_with():
                cleanup.defer(fd.closing())
            else:
                consume(fd.closing())
    finally:
        lock.release()


os.register_at_fork(
    before=lock.acquire, after_in_parent=lock.release, after_in_child=_close_in_child
)
