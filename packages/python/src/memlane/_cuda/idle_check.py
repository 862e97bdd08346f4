"""The cheapest way to learn that a stream has no work, for a caller that asks for each message."""

from __future__ import annotations

import functools
from ctypes import byref, c_int, c_void_p

from .._system.cleanup import lazily
from . import driver
from .context import mode_swap, primary_context


class IdleCheck:
    """Its driver calls are bound in advance. They share their results, so it serves one thread."""

    def __init__(self, ordinal: int, stream: int) -> None:
        handle, swap = c_void_p(stream), mode_swap()
        self._context = primary_context(ordinal).handle
        self._current, self._capture_status = c_void_p(), c_int()
        self._get_current = driver.bind("cuCtxGetCurrent", byref(self._current))
        self._get_capture_status = (
            driver.bind("cuStreamIsCapturing", handle, byref(self._capture_status))
            if "cuStreamIsCapturing" in driver.functions()
            else int
        )
        self._query = (swap, driver.bind("cuStreamQuery", handle), swap)

    def is_surely_idle(self) -> bool:
        """It is false if the stream's context is not current, or if a capture forbids a query."""
        self._get_current()
        if self._current.value != self._context:
            return False
        if self._get_capture_status() or self._capture_status.value:
            return False
        _, result, _ = lazily(*self._query)
        return not result


@functools.lru_cache
def idle_check(_thread_id: int, ordinal: int, stream: int) -> IdleCheck:
    return IdleCheck(ordinal, stream)
