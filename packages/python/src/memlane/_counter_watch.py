"""Wakes the tasks that await counters.

An add wakes a futex. A plain store, a release and the owner's death do not, so counters are polled
too, a page at a time: on a GPU, one copy reads a page about as fast as it reads one counter.
"""

from __future__ import annotations

import bisect
import itertools
import math
import struct
from collections.abc import Iterable
from functools import partial

from ._errors import MemlaneError
from ._mapping import MappingRef
from ._system import fork, futexes
from ._system.poller import Poll
from ._system.waiting import Callback

_COUNTER = struct.Struct("Q")
_PAGE_BYTES = 4096
# The shortest time between polls of a page, in seconds, and what each of its counters adds to it.
_MIN_INTERVAL = 0.0005
_INTERVAL_PER_COUNTER = 0.00001

_pages: dict[tuple[MappingRef, int], _Page] = {}
_tie_breaker = itertools.count()


def watch(ref: MappingRef, offset: int, at_least: int, seen: int, wake: Callback) -> Callback:
    """Calls `wake` once the wait may be over. Returns a function that unsubscribes.

    `seen` is the value that the counter's futex word had before the counter was last read.
    """
    key = (ref, offset // _PAGE_BYTES)
    with fork.lock:
        page = _pages.get(key) or _pages.setdefault(key, _Page(key))
        unsubscribe = page.add(offset, at_least, wake)
    page.check(offset, [offset], seen)
    return unsubscribe


class _Page:
    """The awaited counters in one page of a mapping. It does not keep released memory mapped."""

    def __init__(self, key: tuple[MappingRef, int]) -> None:
        self._key = key
        self._ref = key[0]
        # By offset, and sorted by goal.
        self._waiters: dict[int, list[tuple[int, int, Callback]]] = {}
        # What stops each futex watch: by offset, or under `None` for the doorbell of a GPU.
        self._futexes: dict[int | None, Callback | None] = {}
        # The last read, if no waiter has come since: its bytes, and the counters checked in them.
        self._checked: tuple[bytes, list[int]] | None = None
        self._poll = Poll(self._is_over, self._close)

    def add(self, offset: int, at_least: int, wake: Callback) -> Callback:
        waiters = self._waiters.setdefault(offset, [])
        self._poll.start(_MIN_INTERVAL + _INTERVAL_PER_COUNTER * len(self._waiters))
        mapping = self._ref.mapping
        word, woken = (offset, [offset]) if mapping.type == "host" else (None, self._waiters)
        if not self._futexes.get(word):
            on_wake = partial(self.check, offset, woken)
            self._futexes[word] = futexes.watch(*mapping.futex(offset), on_wake)
        waiter = (at_least, next(_tie_breaker), wake)
        bisect.insort(waiters, waiter)
        self._checked = None
        return partial(waiters.remove, waiter)

    def check(self, offset: int, woken: Iterable[int], seen: int) -> int | None:
        """Returns the futex word of `offset`. If that has changed, reads the `woken` counters."""
        try:
            _, current = self._ref.mapping.futex(offset)
            if current != seen:
                self._wake_reached(woken)
        except MemlaneError:  # The next poll meets the same error.
            return None
        return current

    def _wake_reached(self, awaited: Iterable[int]) -> None:
        if not (offsets := sorted(awaited)):
            return
        first = offsets[0]
        data = self._ref.mapping.snapshot(first, offsets[-1] - first + _COUNTER.size)
        if (data, offsets) == self._checked:
            return
        self._checked = (data, offsets)
        for offset in offsets:
            if waiters := self._waiters.get(offset):
                [value] = _COUNTER.unpack_from(data, offset - first)
                for _, _, wake in waiters[: bisect.bisect(waiters, (value, math.inf))]:
                    wake()

    def _is_over(self) -> bool:
        with fork.lock:
            for offset in [offset for offset, waiters in self._waiters.items() if not waiters]:
                del self._waiters[offset]
                if stop := self._futexes.pop(offset, None):
                    stop()
        self._wake_reached(self._waiters)
        return not self._waiters or self._ref.owner_is_gone()

    def _close(self) -> None:
        """Each remaining task reads its counter again, and finds the error or waits anew."""
        with fork.lock:
            del _pages[self._key]
        for stop in filter(None, self._futexes.values()):
            stop()
        for _, _, wake in list(itertools.chain.from_iterable(self._waiters.values())):
            wake()
