"""The standard library's own threads, queues and blocking calls, whatever has been patched.

gevent and eventlet replace them with versions for green threads, before or after this import.
memlane's threads block in the driver and must serve keys while the hub is busy, so they are real.
"""

from __future__ import annotations

import _socket
import importlib
import sys
from typing import TYPE_CHECKING

__all__ = [
    "SimpleQueue",
    "Socket",
    "allocate_lock",
    "epoll",
    "get_ident",
    "poll",
    "sleep",
    "start_new_thread",
]


def _original(module: str, name: str) -> object:
    if (gevent := sys.modules.get("gevent.monkey")) and gevent.is_module_patched(module):
        return gevent.get_original(module, name)
    if (eventlet := sys.modules.get("eventlet.patcher")) and eventlet.already_patched:
        return getattr(eventlet.original(module), name)
    return getattr(importlib.import_module(module), name)


if TYPE_CHECKING:
    from _thread import allocate_lock, get_ident, start_new_thread
    from queue import SimpleQueue
    from select import epoll, poll
    from time import sleep
else:
    from _queue import SimpleQueue

    allocate_lock = _original("_thread", "allocate_lock")
    get_ident = _original("_thread", "get_ident")
    start_new_thread = _original("_thread", "start_new_thread")
    epoll = _original("select", "epoll")
    poll = _original("select", "poll")
    sleep = _original("time", "sleep")


class Socket(_socket.socket):
    """Even the original `socket.socket` would accept connections as the patched class."""

    def accept(self) -> Socket:
        number, _ = self._accept()  # type: ignore[attr-defined]
        return Socket(self.family, self.type, self.proto, number)
