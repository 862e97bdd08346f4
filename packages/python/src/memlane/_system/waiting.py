"""Waits that are written once, and then either block or are awaited.

A wait is a generator that yields a `Pause` wherever it would sleep. `run` drives it on the calling
thread, and `aio.run_async` in an asyncio task. It is closed if its caller is interrupted.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")
Callback = Callable[[], object]


class Pause(NamedTuple):
    """A sleep until something has happened, for at most `seconds`."""

    seconds: float
    # Sleeps on this thread, for up to the given seconds.
    block: Callable[[float], object]
    # Has a callback called, from any thread, once it has happened. Returns a function that
    # unsubscribes. That is called once, perhaps by a finalizer, so it must not take a lock.
    subscribe: Callable[[Callback], Callback]


Steps = Generator[Pause, None, _T]

# Yield this before slow calls. Under asyncio, the rest of the generator runs on another thread.
LEAVE_LOOP = Pause(0, bool, lambda _: tuple)


def sleep(seconds: float) -> Pause:
    return Pause(seconds, time.sleep, lambda _: tuple)


def run(steps: Steps[_T]) -> _T:
    try:
        while True:
            pause = next(steps)
            pause.block(pause.seconds)
    except StopIteration as stop:
        result: _T = stop.value
        return result
    finally:
        steps.close()
