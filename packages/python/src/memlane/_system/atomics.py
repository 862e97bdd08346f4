"""Words in shared host memory: atomic access through libatomic, and sleep through futex."""

from __future__ import annotations

import ctypes
import functools
import os
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_long, c_uint32, c_uint64, c_void_p
from typing import Protocol

from .._errors import MemlaneError
from . import green
from .cleanup import consume, lazily
from .libc import libc

# Sequential consistency.
ORDER = 5
_FUTEX_CALLS = {"x86_64": 202, "aarch64": 98}
_HAS_ORDERED_LOADS = os.uname().machine == "x86_64"
_FUTEX_WAIT = 0
_FUTEX_WAKE = 1
_ALL_WAITERS = 2**31 - 1


class _Functions:
    def __init__(self) -> None:
        machine = os.uname().machine
        if machine not in _FUTEX_CALLS:
            raise MemlaneError("UNSUPPORTED", f"Counters do not run on {machine}; use x64 or arm64")
        try:
            # These calls are too short to be worth releasing the GIL, so use PyDLL.
            library = ctypes.PyDLL("libatomic.so.1")
        except OSError as error:
            message = "Counters need libatomic.so.1; install libatomic1 (Debian) or libatomic (RPM)"
            raise MemlaneError("UNSUPPORTED", message) from error
        self.futex = c_long(_FUTEX_CALLS[machine])
        self.load = library["__atomic_load_8"]
        self.load.argtypes = [c_void_p, c_int]
        self.add = library["__atomic_fetch_add_8"]
        self.add.argtypes = [c_void_p, c_uint64, c_int]
        self.load.restype = self.add.restype = c_uint64
        # These have no `argtypes`, whose checks would take longer than the call.
        self.load32 = library["__atomic_load_4"]
        self.exchange32 = library["__atomic_exchange_4"]


@functools.cache
def _functions() -> _Functions:
    return _Functions()


class Words:
    """The 32-bit words of shared pages. Every access is sequentially consistent."""

    def __init__(self, pages: ctypes.Array[ctypes.c_ubyte]) -> None:
        functions = _functions()
        self._pages = pages
        # Takes `byref(pages, offset)`, a value and `ORDER`. Returns the old value, as signed.
        self.exchange: Callable[[object, int, int], int] = functions.exchange32
        # `loads[offset // 4]` reads a word. On x64 an ordinary load is ordered, and much faster.
        self.loads: Loads = (
            memoryview(pages).cast("B").cast("I") if _HAS_ORDERED_LOADS else _AtomicLoads(pages)
        )

    def exchanger(self, offset: int) -> Callable[[int, int], int]:
        """Returns `exchange` for one word."""
        return functools.partial(self.exchange, byref(self._pages, offset))


class Loads(Protocol):
    def __getitem__(self, index: int, /) -> int: ...


class _AtomicLoads:
    def __init__(self, pages: ctypes.Array[ctypes.c_ubyte]) -> None:
        self._pages = pages
        self._load: Callable[[object, int], int] = _functions().load32

    def __getitem__(self, index: int) -> int:
        return self._load(byref(self._pages, 4 * index), ORDER) & 0xFFFFFFFF


def require() -> None:
    """Raises `UNSUPPORTED` if libatomic or futex is not available."""
    _functions()


def load(address: int) -> int:
    return int(_functions().load(address, ORDER))


def add(address: int, amount: int) -> None:
    """Adds, and wakes every waiter on the word, in any process."""
    consume(adding(address, amount))


def adding(address: int, amount: int) -> Iterator[object]:
    """Returns `add` as C calls, which are made once however many threads consume them."""
    functions = _functions()
    wake = (functions.futex, c_void_p(address), _FUTEX_WAKE, _ALL_WAITERS, None, None, 0)
    return lazily(
        functools.partial(functions.add, address, amount, ORDER),
        functools.partial(libc.syscall, *wake),
    )


def sleep(address: int, seen: int, seconds: float) -> None:
    """Sleeps until woken or timed out. Returns at once if the low 32 bits differ from `seen`."""
    if green.is_active():  # A futex wait would block the hub, so the caller polls.
        time.sleep(seconds)
        return
    timespec = (c_long * 2)(*divmod(int(seconds * 1e9), 10**9))
    libc.syscall(
        _functions().futex, c_void_p(address), _FUTEX_WAIT, c_uint32(seen), timespec, None, 0
    )
