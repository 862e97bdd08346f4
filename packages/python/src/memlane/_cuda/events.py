"""CUDA events."""

from __future__ import annotations

from ctypes import byref, c_void_p

from .._system.cleanup import Cleanup
from . import driver
from .context import Context

_DISABLE_TIMING = 2
# A wait starts with this many queries in one C call, which take about 0.1 ms.
SPIN_QUERIES = 64


class Event:
    """It is destroyed when it is collected."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.handle = c_void_p()
        self._cleanup = Cleanup()
        create = ("cuEventCreate", (byref(self.handle), _DISABLE_TIMING))
        context.acquire(self._cleanup, create, ("cuEventDestroy_v2", (self.handle,)))

    def record(self, stream: int) -> None:
        self._context.call("cuEventRecord", self.handle, stream)

    def is_complete(self, tries: int = 1) -> bool:
        result = self._context.poll(tries, "cuEventQuery", self.handle)
        if result and result != driver.NOT_READY:
            driver.check("cuEventQuery", result)
        return not result
