"""A reentrant mutex that `KeyboardInterrupt` cannot leave locked."""

from __future__ import annotations

import _thread
import sys
from typing import TYPE_CHECKING

from .cleanup import lazily


class Mutex:
    # Only the lock's methods are stored. eventlet replaces any lock that it finds with a green one.
    __slots__: tuple[str, ...] = ("__exit__", "acquire", "is_held_here", "release")

    if TYPE_CHECKING:

        def acquire(self) -> bool: ...
        def release(self) -> None: ...
        def __enter__(self) -> None: ...
        def __exit__(self, *exception: object) -> None: ...
        def is_held_here(self) -> bool:
            """Whether this thread holds it, as it may when a finalizer runs."""

    elif sys.version_info < (3, 14):
        __slots__ += ("__enter__",)

    else:

        def __enter__(self) -> None:
            """Python 3.14 can run a signal handler between a C `__enter__` and the `with` body.

            It runs none after a Python `__enter__` returns, and none before a C `__exit__`.
            """
            acquired: list[bool] = []
            try:
                acquired.extend(lazily(self.acquire))
            except BaseException:
                if acquired:
                    self.release()
                raise

    def __init__(self) -> None:
        lock = vars(_thread)["RLock"]()
        for name in self.__slots__:
            setattr(self, name, getattr(lock, "_is_owned" if name == "is_held_here" else name))
