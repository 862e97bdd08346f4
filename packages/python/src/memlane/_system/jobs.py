"""Slow calls that run in order on a background thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from .latch import Latch
from .threads import Worker, per_process
from .unpatched import SimpleQueue
from .waiting import Callback

_T = TypeVar("_T")


class Job(Generic[_T]):
    """One call. What the function refers to is dropped before `done` is set."""

    def __init__(self, function: Callable[[], _T]) -> None:
        self.done = Latch()
        self._function = [function]
        self._outcome: list[_T | BaseException] = []

    def result(self) -> _T:
        """Once `done` is set, returns or raises what the function did."""
        if isinstance(outcome := self._outcome[0], BaseException):
            raise outcome
        return outcome

    def cancel(self) -> None:
        """Skips the call if it has not started, and drops its result if it has."""
        self._function.clear()
        self.done.subscribe(self._outcome.clear)

    def run(self) -> None:
        try:
            self._outcome.append(self._function.pop()())
        except BaseException as error:
            self._outcome.append(error)
        self.done.set()


class JobQueue:
    """One thread, which starts with the first job. A forked child runs none of its parent's."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._calls = per_process(self._start_thread)

    def submit(self, job: Job[_T]) -> None:
        self._calls().put(job.run)

    def _start_thread(self) -> SimpleQueue[Callback]:
        calls: SimpleQueue[Callback] = SimpleQueue()
        Worker(self._name, lambda: calls.get()()).start()
        return calls
