"""Keeps memory mapped for consumers that release a buffer and go on using its address.

For a class with `__buffer__`, CPython sets `Py_buffer.obj` to a hidden wrapper object, and empties
the wrapper when the buffer is released. `torch.frombuffer` and `torch.asarray` release the buffer
at once and keep only `Py_buffer.obj`, so their tensor holds nothing of ours. The wrapper's refcount
is then the only sign that the tensor is alive.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import chain, compress, islice, repeat
from operator import is_

from .._system.cleanup import consume, lazily
from . import exports

# Flags of a buffer request.
WRITABLE = 1
FORMAT = 4


class _Probe:
    def __buffer__(self, flags: int) -> memoryview:
        return memoryview(b"")


@cache
def _wrapper_type() -> type:
    return type(memoryview(_Probe()).obj)


class _WrapperExport(exports.Export):
    def __init__(self, holder: object, wrapper: object) -> None:
        self.holder = holder
        self._wrapper = wrapper
        self._unreferenced = object()

    def other_references(self) -> int:
        return sys.getrefcount(self._wrapper) - sys.getrefcount(self._unreferenced)

    def is_finished(self) -> bool:
        return self.other_references() <= 0


def export_if_retained(data: memoryview) -> exports.Export | None:
    """Call it during the release of `data`. Returns an export if the consumer kept the wrapper."""
    export = _WrapperExport(data.obj, _find_wrapper(data))
    # One reference is the `Py_buffer`'s own.
    return export if export.other_references() > 1 else None


def _find_wrapper(data: memoryview) -> object:
    # The wrapper is nearly always the newest one, so avoid searching the whole heap.
    youngest, referrers = partial(gc.get_objects, 0), partial(gc.get_referrers, data)
    for list_objects, max_count in ((youngest, 1), (youngest, None), (referrers, None)):
        for wrapper in _newest_wrappers(list_objects, max_count):
            if any(map(partial(is_, data), gc.get_referents(wrapper))):
                return wrapper
    return object()


def _newest_wrappers(
    list_objects: Callable[[], list[object]], max_count: int | None
) -> list[object]:
    objects: list[object] = []
    found: list[object] = []
    # Compare types, because `isinstance` can run an object's own code, or raise.
    types = map(type, chain.from_iterable(map(reversed, [objects])))
    is_wrapper = map(is_, types, repeat(_wrapper_type()))
    wrappers = compress(chain.from_iterable(map(reversed, [objects])), is_wrapper)
    search = lazily(partial(found.extend, islice(wrappers, max_count)), objects.clear)
    # This is one C call, so that no other thread runs while we refer to its half-built objects.
    consume(chain(map(objects.extend, lazily(list_objects)), search))
    return found
