"""memlane's background threads."""

from __future__ import annotations

import _thread
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from . import fork, unpatched

_T = TypeVar("_T")
# Seconds to pause after a failure, so that one that persists does not spin.
_FAILURE_PAUSE = 0.05


def report_exception() -> None:
    """Prints the exception being handled, which has no caller to be raised to."""
    with suppress(BaseException):
        sys.excepthook(*sys.exc_info())


def per_process(create: Callable[[], _T]) -> Callable[[], _T]:
    """Caches a thread's state. A forked child creates its own, and leaves its parent's alone."""
    created: dict[int, _T] = {}

    def get() -> _T:
        pid = fork.pid
        if pid not in created:
            with fork.lock:
                if pid not in created:
                    created[pid] = create()
        return created[pid]

    return get


class Worker:
    """A daemon thread that calls `step` repeatedly. An exception is reported, and it carries on."""

    def __init__(self, name: str, step: Callable[[], object]) -> None:
        self._name = name
        self._step = step
        # The process in which the thread runs. A forked child needs a thread of its own.
        self._pid: int | None = None
        self._thread_token = object()
        self._thread_id: int | None = None

    def start(self) -> None:
        """Does nothing if the thread is running."""
        with fork.lock:
            if self._pid == os.getpid():
                return
            # An interrupted start may have left a thread behind. The new token makes it exit.
            self._thread_token = token = object()
            if _thread.start_new_thread is unpatched.start_new_thread:
                threading.Thread(None, self._run, self._name, [token], daemon=True).start()
            else:
                unpatched.start_new_thread(self._run, (token,))
            self._pid = os.getpid()

    def is_other_thread(self) -> bool:
        """Whether the thread has been started, and is not the caller's."""
        return self._pid == os.getpid() and self._thread_id != unpatched.get_ident()

    def stop(self) -> None:
        """The thread exits after its current step."""
        with fork.lock:
            self._pid, self._thread_token = None, object()

    def _run(self, token: object) -> None:
        with fork.lock:
            if self._pid != os.getpid():
                return
            self._thread_id = unpatched.get_ident()
        while self._thread_token is token:
            try:
                self._step()
            except BaseException:
                report_exception()
                unpatched.sleep(_FAILURE_PAUSE)
