"""A reentrant mutex that `KeyboardInterrupt` cannot leave locked."""

from __future__ import annotations

import _thread
from typing import TYPE_CHECKING

from .cleanup import lazily


class Mutex:
    """Python 3.14 can run a signal handler between a C `__enter__` and the body of its `with`.

    It runs none after a Python `__enter__` returns, and none before the lock's own C `__exit__`.
    """

    # Only the lock's methods are stored. eventlet replaces any lock that it finds with a green one.
    __slots__ = ("__exit__", "_is_owned", "acquire", "release")

    if TYPE_CHECKING:

        def acquire(self) -> bool: ...
        def release(self) -> None: ...
        def _is_owned(self) -> bool: ...
        def __exit__(self, *exception: object) -> None: ...

    def __init__(self) -> None:
        lock = vars(_thread)["RLock"]()
        for name in self.__slots__:
            setattr(self, name, getattr(lock, name))

    def is_held_here(self) -> bool:
        """Whether this thread holds it, as it may when a finalizer runs."""
        return self._is_owned()

    def __enter__(self) -> None:
        acquired: list[bool] = []
        try:
            acquired.extend(lazily(self.acquire))
        except BaseException:
            if acquired:
                self.release()
            raise
