"""Runs a wait in an asyncio task."""

from __future__ import annotations

import math
import weakref
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from .jobs import Job, JobQueue
from .waiting import LEAVE_LOOP, Callback, Pause, Steps, run

if TYPE_CHECKING:
    from asyncio import Future

_T = TypeVar("_T")
_slow_calls = JobQueue("memlane-calls")


async def run_async(steps: Steps[_T]) -> _T:
    """Like `waiting.run`, but the event loop runs during the pauses."""
    try:
        while (pause := next(steps)) is not LEAVE_LOOP:
            await _pause(pause)
    except StopIteration as stop:
        result: _T = stop.value
        return result
    except BaseException:
        steps.close()
        raise
    job = Job(partial(run, steps))
    del steps  # Cancelling a job that has not started drops the last reference, which closes it.
    try:
        _slow_calls.submit(job)
        await _pause(job.done.pause(math.inf))
        return job.result()
    finally:
        job.cancel()


async def _pause(pause: Pause) -> None:
    import asyncio  # Importing it is slow, and only programs that already have come here.

    loop = asyncio.get_running_loop()
    future: Future[None] = loop.create_future()
    # The loop's timer keeps the task alive, and the subscription does not. So if the loop is
    # closed with the task pending, the task is collected, which unsubscribes.
    timer = loop.call_later(pause.seconds, _resolve, future)
    subscriptions: list[Callback] = []
    try:
        subscriptions.append(pause.subscribe(partial(_wake, weakref.ref(future), subscriptions)))
        await future
    finally:
        _unsubscribe(subscriptions)
        timer.cancel()


def _wake(reference: weakref.ref[Future[None]], subscriptions: list[Callback]) -> None:
    _unsubscribe(subscriptions)
    if future := reference():
        with suppress(RuntimeError):  # The loop is closed.
            future.get_loop().call_soon_threadsafe(_resolve, future)


def _unsubscribe(subscriptions: list[Callback]) -> None:
    with suppress(IndexError):  # Another thread was first.
        subscriptions.pop()()


def _resolve(future: Future[None]) -> None:
    if not future.done():
        future.set_result(None)
