"""A transfer whose work is all queued on a CUDA stream."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial

from .._cuda.context import call_in_relaxed_mode
from .._cuda.events import SPIN_QUERIES
from .._errors import MemlaneError
from .._system import fork, poller
from .._system.cleanup import consume
from .._system.green import poll_interval
from .._system.waiting import Pause
from .commands import Commands
from .transfer import Transfer, pending

# `wait` spins for this many seconds, since a sleep takes at least 0.15 ms.
_MAX_SPIN = 0.001


class StreamTransfer(Transfer):
    def __init__(self, commands: Commands) -> None:
        super().__init__((commands.state, commands.users_stream))
        self._commands = commands
        self._event = commands.state.take_event()
        # Each of these two is consumed once, by whichever thread is first.
        self._spare_event = iter([self._event])
        self._signal: Iterator[object] = iter(())
        self._is_over = False

    def run(self, enqueue: Callable[[], object], signal: Iterator[object] | None) -> None:
        """Queues the work. `signal` has C calls that do not block, to be made if it succeeds."""
        sweeper = pending()
        try:
            enqueue()
            self._commands.end_with(self._event)
            if signal:
                self._signal = signal
                poller.when(self._poll, tuple)
            sweeper.add(self)
        except BaseException:
            # What has been queued must still end before its memory can be released.
            self._signal = iter(())
            try:
                self._commands.end_with(self._event)
            except MemlaneError:
                self._commands.state.context.try_call("cuStreamSynchronize", self._commands.stream)
            sweeper.add(self)
            raise

    def wait(self, timeout: float | None = None) -> None:
        """Most transfers end sooner than a general wait could be set up."""
        has_ended = timeout is None and self._pid == fork.pid and self._settle(SPIN_QUERIES)
        if not has_ended or self._failure:
            super().wait(timeout)

    def _poll(self, tries: int = 1) -> bool:
        """Returns whether the work is over, and if so has signalled. It never sleeps."""
        if not self._is_over:
            try:
                if not self._event.is_complete(tries):
                    return False
            except MemlaneError as error:
                # Once it is over, the event may be another transfer's.
                if not self._is_over:
                    self._signal, self._failure = iter(()), MemlaneError(error.code, error.message)
            self._is_over = True
        consume(self._signal)
        return True

    def _settle(self, tries: int = 1) -> bool:
        if not self._poll(tries):
            return False
        if held := self._commands.held:
            self._commands.state.spare_events.extend(self._spare_event)
            # A library may call cudaFree when its tensor goes.
            call_in_relaxed_mode(held.clear)
        return True

    def _pause(self, seconds: float) -> Pause:
        return Pause(seconds, self._block, partial(poller.when, self._poll))

    def _block(self, seconds: float) -> None:
        started = time.monotonic()
        while not self._poll() and (waited := time.monotonic() - started) < seconds:
            if waited > _MAX_SPIN:
                # This adds under 1% to a long transfer.
                time.sleep(min(poll_interval(waited / 4), seconds - waited))
