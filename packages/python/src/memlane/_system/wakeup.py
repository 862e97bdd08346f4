"""A sleep with a timeout, which another thread can end."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from threading import TIMEOUT_MAX

from .cleanup import consume, lazily
from .unpatched import allocate_lock


class Wakeup:
    """For one sleeper. A wake that comes first ends its next sleep.

    Use this, and never `SimpleQueue.get` with a timeout. In CPython 3.11 and 3.12 at least, that
    blocks for good if the timeout runs out just as the call begins.
    """

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._lock.acquire()

    def wake(self, *, after: Callable[[], object] = tuple) -> None:
        """`KeyboardInterrupt` cannot come between `after`, a C callable, and the wake."""
        with suppress(RuntimeError):  # An earlier wake is still pending.
            consume(lazily(after, self._lock.release))

    def sleep(self, seconds: float) -> None:
        self._lock.acquire(timeout=min(max(seconds, 0), TIMEOUT_MAX))
