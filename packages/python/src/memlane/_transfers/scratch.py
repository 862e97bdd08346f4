"""Pinned memory, with a twin on the GPU, for what the kernels read."""

from __future__ import annotations

import ctypes
from array import array
from collections import defaultdict
from functools import partial

from .._cuda.gpu import Gpu
from .._errors import MemlaneError
from .._system.cleanup import Cleanup, lazily
from .._system.mutex import Mutex

_MIN_BLOCK_BYTES = 256
# The driver packs smaller allocations together, and a legacy handle to one exposes the others.
_MIN_SLAB_BYTES = 2 << 20


class Scratch:
    """A block, which is reused once this object is dropped."""

    def __init__(self, free: list[tuple[int, int]], block: tuple[int, int]) -> None:
        # On a GPU that is full the two are the same, and a kernel reads over PCIe.
        self.pinned, self.on_gpu = block
        self._cleanup = Cleanup()
        self._cleanup.defer(lazily(partial(free.append, block)))

    def write(self, words: array[int]) -> None:
        (ctypes.c_char * (8 * len(words))).from_address(self.pinned).raw = words.tobytes()


class ScratchPool:
    """Freeing either kind of memory would wait for every stream, so it is kept until exit."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._lock = Mutex()
        self._free: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        # The unused end of the latest slab: its two addresses, and its length.
        self._rest = (0, 0, 0)

    def take(self, nbytes: int) -> Scratch:
        size = max(1 << (nbytes - 1).bit_length(), _MIN_BLOCK_BYTES)
        with self._lock:
            free = self._free[size]
            return Scratch(free, free.pop() if free else self._cut(size))

    def _cut(self, size: int) -> tuple[int, int]:
        pinned, on_gpu, room = self._rest if size <= self._rest[2] else self._allocate(size)
        self._rest = (pinned + size, on_gpu + size, room - size)
        return pinned, on_gpu

    def _allocate(self, size: int) -> tuple[int, int, int]:
        size = max(size, _MIN_SLAB_BYTES)
        pinned = self._gpu.allocate_pinned(size)
        try:
            return pinned, self._gpu.context.get_uint64("cuMemAlloc_v2", size), size
        except MemlaneError as error:
            self._rest = (pinned, pinned, size)
            if error.code != "NO_MEMORY":
                raise
            return self._rest
