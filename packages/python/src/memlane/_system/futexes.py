"""A few threads that each sleep on many futex words at once, with `futex_waitv`."""

from __future__ import annotations

import ctypes
import errno
import struct
from collections.abc import Callable
from functools import partial
from typing import Optional

from . import atomics, fork
from .libc import libc
from .threads import Worker, per_process
from .waiting import Callback

_FUTEX_WAITV = ctypes.c_long(449)
# The kernel's `struct futex_waitv`: the expected value, the address, and flags.
_WAITV_ENTRY = struct.Struct("QQI4x")
_32_BITS = 2
# The kernel takes 128, and one is the sleeper's own.
_WORDS_PER_SLEEPER = 127
_MAX_SLEEPERS = 8

# Gets the last value seen. Returns the current one, or `None` if the word has been unmapped.
_OnWake = Callable[[int], Optional[int]]


def watch(address: int, seen: int, on_wake: _OnWake) -> Callback | None:
    """Calls `on_wake` whenever the word may have changed. Returns a function that stops that.

    It returns `None` instead if all the threads are full, or Linux is older than 5.16.
    """
    with fork.lock:
        sleepers = _sleepers()
        sleeper = next((each for each in sleepers if len(each.words) < _WORDS_PER_SLEEPER), None)
        if not sleeper:
            if len(sleepers) == _MAX_SLEEPERS or not _has_waitv():
                return None
            sleepers.append(sleeper := _Sleeper())
        return sleeper.add(_Word(address, seen), on_wake)


class _Word:
    def __init__(self, address: int, seen: int) -> None:
        self._address = address
        self.expect(seen)

    def expect(self, seen: int) -> None:
        self.seen = seen
        self.entry = _WAITV_ENTRY.pack(seen & 0xFFFFFFFF, self._address, _32_BITS)


class _Sleeper:
    def __init__(self) -> None:
        self.words: dict[_Word, _OnWake] = {}
        # The thread's own futex word, which counts the words that were added.
        self._additions = ctypes.c_uint64()
        Worker("memlane-watch", self._sleep).start()

    def add(self, word: _Word, on_wake: _OnWake) -> Callback:
        self.words[word] = on_wake
        atomics.add(ctypes.addressof(self._additions), 1)
        return partial(self.words.pop, word, None)

    def _sleep(self) -> None:
        own = _Word(ctypes.addressof(self._additions), self._additions.value)
        words = [own, *self.words]
        woken = _waitv([word.entry for word in words])
        if woken >= 0:
            self._wake(words[woken])
        elif own.seen == self._additions.value:
            # Some word had changed before the sleep began. The newest is the likeliest.
            for word in reversed(words):
                self._wake(word)

    def _wake(self, word: _Word) -> None:
        if on_wake := self.words.get(word):
            if (seen := on_wake(word.seen)) is None:
                self.words.pop(word, None)
            else:
                word.expect(seen)


def _waitv(entries: list[bytes]) -> int:
    """Returns the index of a word that was woken, or -1."""
    return int(libc.syscall(_FUTEX_WAITV, b"".join(entries), len(entries), 0, None, 0))


def _has_waitv() -> bool:
    """Where the call exists, it refuses an empty list."""
    return _waitv([]) < 0 and ctypes.get_errno() == errno.EINVAL


_sleepers = per_process(list[_Sleeper])
