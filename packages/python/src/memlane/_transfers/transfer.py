"""A transfer that has started, and what holds it until it ends."""

from __future__ import annotations

import atexit
import math
import time
from collections.abc import Generator
from contextlib import suppress

from .._checks import check_timeout
from .._errors import MemlaneError
from .._system import fork, unpatched
from .._system.aio import run_async
from .._system.threads import Worker, per_process
from .._system.waiting import Pause, Steps, run

# How often, in seconds, a thread looks for transfers that have ended with nobody waiting.
_SWEEP_INTERVAL = 0.01
# The longest, in seconds, that the process waits for its transfers as it exits.
_MAX_EXIT_WAIT = 5


class Transfer:
    """It goes on, and holds its tensors, even if this object is dropped."""

    def __init__(self, queue: object = None) -> None:
        # The transfers of one queue end in order.
        self._queue = queue
        self._pid = fork.pid
        self._failure: MemlaneError | None = None

    @property
    def done(self) -> bool:
        """Whether it has ended. If it failed, `wait` raises the cause."""
        if self._pid != fork.pid:
            message = "This transfer belongs to the process that forked this one; wait there"
            raise MemlaneError("RELEASED", message)
        return self._settle()

    def wait(self, timeout: float | None = None) -> None:
        """Waits until the bytes are visible. After `TIMED_OUT`, the transfer still goes on."""
        run(self._waiting(timeout))

    async def wait_async(self, timeout: float | None = None) -> None:
        """`wait`, for asyncio. Awaiting the transfer itself does the same."""
        await run_async(self._waiting(timeout))

    def __await__(self) -> Generator[object, None, None]:
        return self.wait_async().__await__()

    def _waiting(self, timeout: float | None) -> Steps[None]:
        limit = math.inf if timeout is None else check_timeout(timeout)
        started = time.monotonic()
        while not self.done:
            left = started + limit - time.monotonic()
            if left <= 0:
                problem = f"The transfer has not ended after {limit} s, and still goes on"
                raise MemlaneError("TIMED_OUT", f"{problem}; check its stream, or allow more time")
            yield self._pause(left)
        if self._failure:
            raise MemlaneError(self._failure.code, self._failure.message)

    def _settle(self) -> bool:
        """Returns whether it has ended, and if so has dropped what it held."""
        return True

    def _pause(self, seconds: float) -> Pause:
        raise NotImplementedError


class _Pending:
    """Waking a thread would slow every call, so one sweeps at intervals while there is work."""

    def __init__(self) -> None:
        # In the order in which they started.
        self.transfers: dict[Transfer, None] = {}
        self._wakeups: unpatched.SimpleQueue[None] = unpatched.SimpleQueue()
        with suppress(RuntimeError):  # The interpreter is exiting.
            Worker("memlane-transfers", self._sweep).start()
        atexit.register(self._finish, fork.pid)

    def add(self, transfer: Transfer) -> None:
        self.transfers[transfer] = None
        self._wakeups.put(None)

    def _sweep(self) -> None:
        if not self.transfers:
            self._wakeups.get()
        unpatched.sleep(_SWEEP_INTERVAL)
        while not self._wakeups.empty():
            self._wakeups.get()
        busy: set[object] = set()
        for transfer in self.transfers.copy():
            if transfer._queue not in busy and transfer.done:
                self.transfers.pop(transfer, None)
            else:
                busy.add(transfer._queue)

    def _finish(self, pid: int) -> None:
        deadline = time.monotonic() + _MAX_EXIT_WAIT
        for transfer in self.transfers.copy() if pid == fork.pid else ():
            with suppress(MemlaneError):
                transfer.wait(max(deadline - time.monotonic(), 0))


pending = per_process(_Pending)
