"""A one-time event."""

from __future__ import annotations

from functools import partial

from . import green
from .waiting import Callback, Pause
from .wakeup import Wakeup


class Latch:
    """Like `threading.Event`, whose internal lock `KeyboardInterrupt` can leave held for good."""

    def __init__(self) -> None:
        self.is_set = False
        self._callbacks: set[Callback] = set()

    def set(self) -> None:
        self.is_set = True
        for callback in list(self._callbacks):
            callback()

    def subscribe(self, callback: Callback) -> Callback:
        """Calls back at least once when it is set, or now. Returns a function that unsubscribes."""
        self._callbacks.add(callback)
        if self.is_set:
            callback()
        return partial(self._callbacks.discard, callback)

    def pause(self, timeout: float) -> Pause:
        return Pause(timeout, self.wait, self.subscribe)

    def wait(self, timeout: float) -> bool:
        """Returns `is_set`."""
        if green.is_active():
            return green.wait_until(lambda: self.is_set, timeout)
        wakeup = Wakeup()
        try:
            self._callbacks.add(wakeup.wake)
            if not self.is_set:
                wakeup.sleep(timeout)
        finally:
            self._callbacks.discard(wakeup.wake)
        return self.is_set
