"""Counters in shared memory."""

from __future__ import annotations

import time
from functools import partial

from . import _counter_watch
from ._checks import MAX_UINT64, check_integer, check_timeout
from ._cuda.streams import parse_stream
from ._errors import MemlaneError
from ._mapping import MappingRef
from ._system import atomics
from ._system.aio import run_async
from ._system.green import poll_interval
from ._system.waiting import Pause, Steps, run


class Counter:
    """An aligned uint64 in shared memory, which processes add to and wait on."""

    def __init__(self, ref: MappingRef, offset: int) -> None:
        self._ref = ref
        self._offset = offset

    def read(self) -> int:
        return self._ref.mapping.load(self._offset)

    def add(self, amount: int = 1, *, stream: object = None) -> None:
        """Adds atomically, once the work queued on the CUDA `stream` has finished. Wraps at 2**64.

        With no `stream`, a counter on a GPU waits for that GPU's default stream, and for the
        current GPU's.
        """
        amount = check_integer("amount", amount, maximum=MAX_UINT64)
        after = None if stream is None else parse_stream(stream)
        self._ref.mapping.check_writable()
        self._ref.mapping.add(self._offset, amount, after)

    def wait(self, at_least: int, timeout: float | None = None) -> int:
        """Returns the value once it is at least `at_least`.

        Raises `TIMED_OUT` after `timeout` seconds, and `PEER_GONE` if the owner releases
        the memory or dies first.
        """
        return run(self._waiting(at_least, timeout))

    async def wait_async(self, at_least: int, timeout: float | None = None) -> int:
        """`wait`, for asyncio."""
        return await run_async(self._waiting(at_least, timeout))

    def _waiting(self, at_least: int, timeout: float | None) -> Steps[int]:
        at_least = check_integer("at_least", at_least, maximum=MAX_UINT64)
        limit = check_timeout(timeout)
        started = time.monotonic()
        while True:
            # Read the counter after these three, so that a last-moment add still counts.
            was_gone = self._ref.owner_is_gone()
            waited = time.monotonic() - started
            address, seen = self._ref.mapping.futex(self._offset)
            value = self.read()
            if value >= at_least:
                return value
            if was_gone:
                raise MemlaneError(
                    "PEER_GONE",
                    "This memory's owner has released it or died; "
                    "the memory stays usable, but the owner will not add to the counter again",
                )
            if waited >= limit:
                raise MemlaneError(
                    "TIMED_OUT",
                    f"The counter is {value} after {limit} s, not yet {at_least}; "
                    "check its writer, or allow more time",
                )
            yield Pause(
                limit - waited,
                partial(_sleep, address, seen, poll_interval(waited)),
                partial(_counter_watch.watch, self._ref, self._offset, at_least, seen),
            )


def _sleep(address: int, seen: int, interval: float, seconds: float) -> None:
    """`add` wakes a waiter at once, but a kernel's store or the owner's death needs a poll."""
    atomics.sleep(address, seen, min(interval, seconds))
