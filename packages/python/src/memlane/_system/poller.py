"""One thread that polls whatever cannot wake a thread by itself, such as a CUDA event."""

from __future__ import annotations

import heapq
import itertools
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from .green import poll_interval
from .threads import Worker, per_process
from .unpatched import SimpleQueue
from .waiting import Callback
from .wakeup import Wakeup

_MIN_INTERVAL = poll_interval(0)
# Beyond this many polls, the intervals grow in proportion, so that the total cost does not.
_MAX_FULL_RATE_POLLS = 32


class Poll:
    """Calls `is_ready` ever less often, and then `callback` once it returns true or raises.

    Both run on the poller's thread, so they must not block. They are dropped when the poll ends.
    """

    def __init__(self, is_ready: Callback, callback: Callback) -> None:
        self._calls: tuple[Callback, Callback] | None = (is_ready, callback)
        self._started = 0.0
        self._min_interval = _MIN_INTERVAL
        self.due = math.inf

    def start(self, min_interval: float = _MIN_INTERVAL) -> Poll:
        """If it is running already, goes back to polling often."""
        self._started, self._min_interval = time.monotonic(), min_interval
        if self.due > self._started + min_interval:
            _poller().add(self)
        return self

    def cancel(self) -> None:
        self._calls = None

    def interval(self, now: float, slowdown: float) -> float:
        waited = now - self._started
        return max(min(poll_interval(waited) * slowdown, waited), self._min_interval)

    def run(self) -> bool:
        """Returns whether to poll again."""
        if calls := self._calls:
            is_ready, callback = calls
            with suppress(Exception):
                if not is_ready():
                    return True
            self.cancel()
            callback()
        return False


def when(is_ready: Callable[[], object], callback: Callback) -> Callback:
    """Starts a `Poll`, and returns the function that cancels it."""
    return Poll(is_ready, callback).start().cancel


class _Poller:
    def __init__(self) -> None:
        self._added: SimpleQueue[Poll] = SimpleQueue()
        self._wakeup = Wakeup()
        self._heap: list[tuple[float, int, Poll]] = []
        self._tie_breaker = itertools.count()
        Worker("memlane-poll", self._step).start()

    def add(self, poll: Poll) -> None:
        self._wakeup.wake(after=partial(self._added.put, poll))

    def _step(self) -> None:
        self._wakeup.sleep(self._heap[0][0] - time.monotonic() if self._heap else math.inf)
        while not self._added.empty():
            self._schedule(self._added.get())
        now = time.monotonic()
        while self._heap and self._heap[0][0] <= now:
            due, _, poll = heapq.heappop(self._heap)
            # A poll that was started again has left its old entry behind.
            if due == poll.due and poll.run():
                self._schedule(poll)

    def _schedule(self, poll: Poll) -> None:
        now = time.monotonic()
        interval = poll.interval(now, max(len(self._heap) / _MAX_FULL_RATE_POLLS, 1))
        # Polls with the same interval fall due together, and so cost one wakeup.
        poll.due = (now // interval + 1) * interval
        heapq.heappush(self._heap, (poll.due, next(self._tie_breaker), poll))


_poller = per_process(_Poller)
