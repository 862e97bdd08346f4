"""Drives one end of a channel.

One thread at a time, the leader, sleeps on the sockets. A blocked caller takes that role if it is
free, which spares a switch of threads. Otherwise the end's own thread does, while there is a need.
All state is guarded by `fork.lock`.
"""

from __future__ import annotations

import math
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from functools import partial
from typing import Generic, TypeVar

from .._checks import check_timeout
from .._errors import MemlaneError
from .._keys.connection import MAX_POLL_SECONDS
from .._system import fork, green, unpatched
from .._system.cleanup import consume, lazily
from .._system.latch import Latch
from .._system.threads import Worker
from .._system.waiting import Callback, Pause, Steps
from .._system.wakeup import Wakeup
from .._tensors import exports
from .endpoint import Endpoint
from .socket_set import SocketSet
from .spin import spin_while

_T = TypeVar("_T")


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        self.limit = check_timeout(timeout)
        self._at = time.monotonic() + self.limit

    def has_passed(self) -> bool:
        return time.monotonic() >= self._at

    def left(self, problem: str) -> float:
        """Returns the seconds that are left, or raises `TIMED_OUT`."""
        if (left := self._at - time.monotonic()) > 0:
            return left
        raise MemlaneError("TIMED_OUT", f"{problem} after {self.limit} s; allow more time")


class Wait(Latch, Generic[_T]):
    """A pending call. Only the first `settle` counts."""

    def settle(self, outcome: _T | MemlaneError) -> None:
        if not self.is_set:
            self._outcome = outcome
            self.set()

    def has_outcome(self) -> bool:
        return hasattr(self, "_outcome")

    def result(self) -> _T:
        """Hands the outcome over, so that only the caller holds it."""
        outcome: _T | MemlaneError = vars(self).pop("_outcome")
        if isinstance(outcome, MemlaneError):
            raise outcome
        return outcome


class End(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.is_released = False
        # False once it has been released, and in a forked child.
        self.is_live = True
        # Those whose sockets are open. It is replaced, never changed.
        self.endpoints: list[Endpoint] = []
        self._pid = fork.pid
        self._sockets: SocketSet | None = SocketSet()
        # The thread id of the leader.
        self._leader: int | None = None
        # For each call that is pending without being the leader, what ends its sleep.
        self._followers: set[Latch] = set()
        self._deferred: deque[Callback] = deque()
        self._wakeup = Wakeup()
        self._worker = Worker("memlane-channel", self._serve)
        fork.close_on_fork(self)

    @abstractmethod
    def advance(self) -> None:
        """Reads the rings, and does what has become possible."""

    @abstractmethod
    def wanted(self) -> int:
        """Returns the events that should wake this end."""

    @abstractmethod
    def needs_thread(self) -> bool:
        """Whether the sockets must be watched even with no call pending."""

    def max_sleep(self) -> float:
        return math.inf

    def start(self) -> None:
        self._worker.start()

    def close(self) -> None:
        """A forked child calls this. It must leave the rings and the sockets to its parent."""
        self.is_live = False

    def check_live(self) -> None:
        if self.is_live:
            return
        if self._pid != fork.pid:
            message = (
                f"This {self.name} belongs to the process that forked this one; open a key here"
            )
            raise MemlaneError("RELEASED", message)
        raise MemlaneError("RELEASED", f"This {self.name} has been released; use it before that")

    def update(self) -> None:
        """Call this after any change of state."""
        if self.is_released:
            return
        while self._deferred:
            self._deferred.popleft()()
        if self._leader is not None:
            self._advance_and_sleep()
            return
        self.advance()
        if self._followers or self.needs_thread():
            self._wakeup.wake()

    def call_soon(self, action: Callback) -> None:
        """Runs `action` with the lock held. Any thread or finalizer may call this."""
        if not self.is_live or sys.is_finalizing():
            return
        if fork.lock.is_held_here():  # The state may be halfway through a change.
            self._deferred.append(action)
            self._wakeup.wake()
            self.interrupt_leader()
            return
        with fork.lock:
            if not self.is_released:
                action()
                if self._leader is not None or self._followers or self.needs_thread():
                    self.update()

    def check_sockets(self) -> None:
        """Catches up, without waiting, with all that the other ends have done."""
        if self._pid == fork.pid and not self._lead(Latch(), 0):
            with fork.lock:
                self.update()

    def interrupt_leader(self) -> None:
        if self._sockets and self._leader is not None:
            self._sockets.interrupt()

    def stop(self) -> None:
        """Every pending call then raises `RELEASED`."""
        self.interrupt_leader()
        self.is_released, self.is_live = True, False
        self.endpoints, self._sockets = [], None
        self._deferred.clear()
        self._worker.stop()
        self._wakeup.wake()
        for follower in list(self._followers):
            follower.set()

    def waiting(
        self, wait: Latch, deadline: Deadline, problem: str, *, spins: bool = True
    ) -> Steps[None]:
        while not wait.is_set:
            self.check_live()
            # A dropped tensor may be all that still holds a slot.
            exports.sweep_cheaply()
            if deadline.has_passed():
                self.check_sockets()
                if wait.is_set:
                    break
            left = deadline.left(problem)
            yield Pause(left, partial(self._block, wait, spins), partial(self._subscribe, wait))
        self.check_live()

    def _block(self, wait: Latch, spins: bool, seconds: float) -> None:
        if not green.is_active():
            if spins and self._spin(wait, seconds):
                return
            if not self.needs_thread() and self._lead(wait, seconds):
                return
        try:
            self._follow(wait)
            wait.wait(seconds)
        finally:
            self._followers.discard(wait)

    def _spin(self, wait: Latch, seconds: float) -> bool:
        """Returns whether anything has happened."""
        peek = partial(_peek, wait, self.endpoints)
        seen = peek()
        with fork.lock:
            self.update()
        return wait.is_set or spin_while(peek, seen, seconds)

    def _follow(self, wait: Latch) -> None:
        with fork.lock:
            self.check_live()
            self._followers.add(wait)
            self.update()

    def _subscribe(self, wait: Latch, callback: Callback) -> Callback:
        self._follow(wait)
        return partial(
            consume, lazily(wait.subscribe(callback), partial(self._followers.discard, wait))
        )

    def _lead(self, wait: Latch, seconds: float) -> bool:
        """Sleeps on the sockets. Returns false at once if another thread is doing so."""
        me = unpatched.get_ident()
        ready: list[tuple[int, int]] = []
        try:
            with fork.lock:
                sockets = self._sockets
                if self._leader is not None or not sockets:
                    return False
                self._leader = me
                self.update()
                if wait.is_set:
                    return True
                sockets.watch(self.endpoints)
                seconds = min(seconds, self.max_sleep(), MAX_POLL_SECONDS)
            unsubscribe = wait.subscribe(sockets.interrupt)
            try:
                ready = sockets.poll(1000 * seconds)
            finally:
                unsubscribe()
            return True
        finally:
            with fork.lock:
                if self._leader == me:
                    self._leader = None
                    if self._sockets:
                        self._sockets.read(ready)
                    for endpoint in self.endpoints:
                        endpoint.stay_awake()
                    self.update()

    def _advance_and_sleep(self) -> None:
        """Asks the other ends for wake-ups, and then reads what they wrote before they knew."""
        while True:
            wanted = self.wanted()
            for endpoint in self.endpoints:
                endpoint.sleep(wanted)
            self.advance()
            if not self.wanted() & ~wanted:
                return

    def _serve(self) -> None:
        with fork.lock:
            self.update()
            is_needed = bool(self._followers) or self.needs_thread()
        if not (is_needed and self._lead(Latch(), math.inf)) and not self.is_released:
            self._wakeup.sleep(math.inf)


def _peek(wait: Latch, endpoints: list[Endpoint]) -> object:
    return wait.is_set, [endpoint.peek() for endpoint in endpoints]
