"""Driver calls in a given CUDA context."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_uint64, c_void_p
from itertools import chain, islice, repeat, starmap
from operator import not_
from typing import TypeVar, cast

from .._errors import MemlaneError
from .._system.cleanup import Cleanup, consume, lazily, only_if
from . import driver
from .driver import NOT_READY, Functions

# A driver function's name and its arguments.
Call = tuple[str, tuple[object, ...]]
_T = TypeVar("_T")

_CAPTURE_MODE_RELAXED = 2
_CAPTURE_IMPLICIT = 906


def in_relaxed_mode(calls: Iterator[object]) -> Iterator[object]:
    """Runs `calls` with this thread in CUDA's relaxed capture mode, and then restores its mode.

    In the default mode, an allocation, a query or a wait on any thread invalidates a graph capture,
    even if it has nothing to do with the captured stream.
    """
    swap = mode_swap()
    return chain(lazily(swap), calls, lazily(swap))


def call_in_relaxed_mode(call: Callable[[], _T]) -> _T:
    """A faster `in_relaxed_mode`, for one C callable that does not raise."""
    swap = mode_swap()
    _, result, _ = lazily(swap, call, swap)
    return cast("_T", result)


def mode_swap() -> Callable[[], object]:
    """The first call of the result enters relaxed mode, and the second leaves it."""
    exchange = driver.functions().get("cuThreadExchangeStreamCaptureMode")
    return functools.partial(exchange, byref(c_int(_CAPTURE_MODE_RELAXED))) if exchange else tuple


class Context:
    """Each call pushes the context, runs in relaxed mode, and pops it, all in one C call."""

    def __init__(self, handle: int) -> None:
        self.handle = handle
        self._push = driver.bind("cuCtxPushCurrent_v2", handle)
        self._pop = driver.bind("cuCtxPopCurrent_v2", byref(c_void_p()))

    def call(self, name: str, *arguments: object) -> None:
        if result := self.try_call(name, *arguments):
            driver.check(name, result)

    def try_call(self, name: str, *arguments: object) -> int:
        """Returns the CUresult."""
        results: list[int] = []
        consume(self._calls(results, driver.bind(name, *arguments)))
        return results[-1]

    def direct(self) -> Functions:
        """A faster `try_call`, for a run of calls on this thread that cannot disturb a capture."""
        functions = driver.functions()
        return functions if self._is_current(functions) else self._pushing

    def poll(self, tries: int, name: str, *arguments: object) -> int:
        """A faster `try_call`, which repeats a query up to `tries` times while it is not ready."""
        functions = driver.functions()
        if not self._is_current(functions):
            return self.try_call(name, *arguments)
        results = filter(NOT_READY.__ne__, starmap(functions[name], repeat(arguments, tries)))
        query: Callable[[], int] = functools.partial(next, results, NOT_READY)
        return call_in_relaxed_mode(query)

    def run(self, stream: int, name: str, *arguments: object) -> None:
        """Makes a call that queues work on `stream`, and waits for the work.

        `KeyboardInterrupt` cannot come in between, so the work never outlives its memory.
        """
        results: list[int] = []
        calls = (driver.bind(name, *arguments), driver.bind("cuStreamSynchronize", stream))
        consume(self._calls(results, *calls))
        if any(results):
            for failed, result in zip((name, name, "cuStreamSynchronize"), results):
                driver.check(failed, result)

    def get_uint64(self, name: str, *arguments: object) -> int:
        """Calls a function whose first parameter receives an address, a handle or a size."""
        result = c_uint64()
        self.call(name, byref(result), *arguments)
        return result.value

    def check_not_capturing(self, stream: int, direct: Functions | None = None) -> None:
        """Raises if using `stream` now would join or invalidate a graph capture."""
        query, status = (direct or self.direct()).get("cuStreamIsCapturing"), c_int()
        result = query(stream, byref(status)) if query else 0
        # The legacy stream is unusable while any blocking stream is being captured.
        if status.value if result == 0 else result == _CAPTURE_IMPLICIT:
            message = "This call needs a stream that is in a CUDA graph capture"
            raise MemlaneError("UNSUPPORTED", f"{message}; make it after the capture")

    def acquire(
        self, cleanup: Cleanup, call: Call, undo: Call, if_undo_fails: Callable[[], object] = tuple
    ) -> None:
        """Makes `call`. If it succeeds, `cleanup` makes `undo`.

        A failed `undo` is logged. A retry could be a double free, so there is none.
        """
        results: list[int] = []
        succeeded = map(not_, islice(results, 1, None))
        undo_results: list[int] = []
        warnings = map(functools.partial(_warn_once, undo[0]), filter(None, undo_results))
        on_failure = only_if(map(any, [undo_results]), lazily(if_undo_fails))
        undo_call = driver.bind(undo[0], *undo[1])
        undoing = chain(self._calls(undo_results, undo_call), warnings, on_failure)
        # A forked child cannot call the driver, and the resource is its parent's.
        cleanup.defer(only_if(driver.is_usable, only_if(succeeded, undoing)))
        consume(self._calls(results, driver.bind(call[0], *call[1])))
        driver.check(call[0], results[-1])

    @functools.cached_property
    def _pushing(self) -> Functions:
        return {name: functools.partial(self.try_call, name) for name in driver.functions()}

    def _is_current(self, functions: Functions) -> bool:
        current = c_void_p()
        functions["cuCtxGetCurrent"](byref(current))
        return current.value == self.handle

    def _calls(self, results: list[int], *calls: Callable[[], int]) -> Iterator[object]:
        """Appends the push's CUresult to `results` and, if that succeeded, those of `calls`."""
        push = map(results.append, lazily(self._push))
        relaxed = in_relaxed_mode(map(results.append, lazily(*calls)))
        return chain(push, only_if(map(not_, results), chain(relaxed, lazily(self._pop))))


@functools.cache
def _warn_once(name: str, result: int) -> None:
    """A broken driver fails every release, so each error is logged only the first time."""
    try:
        driver.check(name, result)
    except MemlaneError as error:
        message = "A release failed, so its resource may be held until the process exits: %s"
        logging.getLogger("memlane").warning(message, str(error))


@functools.cache
def primary_context(ordinal: int) -> Context:
    """PyTorch and CuPy use it too. Like the CUDA runtime, memlane retains it until exit."""
    return Context(driver.get_uint64("cuDevicePrimaryCtxRetain", ordinal))
