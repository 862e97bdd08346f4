"""A GPU's primary context, which PyTorch and CuPy use too, and memlane's own work in it."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterable
from contextlib import suppress
from ctypes import c_int, c_uint64, c_void_p

from .._errors import MemlaneError
from .._keys.messages import Access
from .._system.mutex import Mutex
from .context import primary_context
from .unmapping import Unmapper

_STREAM_NON_BLOCKING = 1
_HOST_PORTABLE_AND_MAPPED = 3
_ON_DEVICE = 1
_ACCESS_FLAGS = {"read": 1, "read-write": 3}

# The kernel's parameter is { increments, count }, and each increment is { address, amount }. Only a
# kernel can add atomically to GPU memory.
# The fence makes earlier writes visible to whoever sees the new value.
ADD_COUNTERS_PTX = b"""
.version 8.0
.target sm_60
.address_size 64

.visible .entry add_counters(.param .align 8 .b8 work[16])
{
    .reg .b64 %increment, %address, %amount, %before;

    ld.param.u64 %increment, [work];
    ld.volatile.u64 %address, [%increment];
    ld.volatile.u64 %amount, [%increment+8];
    membar.sys;
    atom.sys.add.u64 %before, [%address], %amount;
    ret;
}
"""


class Gpu:
    """Per-GPU state, which lasts until exit."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.context = primary_context(ordinal)
        self._add_lock = Mutex()
        self._kernel = 0
        # A non-blocking stream, so that memlane's work never waits for the user's.
        self.stream = self.create_stream()
        self._increment = self.allocate_pinned(16)
        # Load the kernel now: a module load waits for every stream, so it would deadlock later if
        # one of them were waiting for our add. A driver that cannot compile PTX still shares
        # memory, and fails at the first add.
        with suppress(MemlaneError):
            self._load_kernel()
        self.unmapper = Unmapper(self.context)

    def create_stream(self) -> int:
        return self.context.get_uint64("cuStreamCreate", _STREAM_NON_BLOCKING)

    def allocate_pinned(self, nbytes: int) -> int:
        return self.context.get_uint64("cuMemHostAlloc", nbytes, _HOST_PORTABLE_AND_MAPPED)

    def load_kernels(self, ptx: bytes, names: Iterable[str]) -> list[int]:
        module = self.context.get_uint64("cuModuleLoadDataEx", ptx, 0, None, None)
        return [self.context.get_uint64("cuModuleGetFunction", module, n.encode()) for n in names]

    def set_access(self, address: int, nbytes: int, access: Access) -> None:
        """Gives this GPU access to a whole VMM mapping."""
        rights = (c_int * 3)(_ON_DEVICE, self.ordinal, _ACCESS_FLAGS[access])
        self.context.call("cuMemSetAccess", address, nbytes, rights, 1)

    def copy(self, target: int, source: int, nbytes: int, stream: int) -> None:
        self.context.run(stream, "cuMemcpyAsync", target, source, nbytes, stream)

    def read(self, address: int, nbytes: int) -> bytes:
        copy = ctypes.create_string_buffer(nbytes)
        self.copy(ctypes.addressof(copy), address, nbytes, self.stream)
        return copy.raw

    def add(self, address: int, amount: int) -> None:
        work = (c_uint64 * 2)(self._increment, 1)
        parameters = (c_void_p * 1)(ctypes.addressof(work))
        one_thread = (1, 1, 1, 1, 1, 1)
        with self._add_lock:
            kernel = self._kernel or self._load_kernel()
            (c_uint64 * 2).from_address(self._increment)[:] = [address, amount]
            launch = (kernel, *one_thread, 0, self.stream, parameters, None)
            self.context.run(self.stream, "cuLaunchKernel", *launch)

    def _load_kernel(self) -> int:
        [self._kernel] = self.load_kernels(ADD_COUNTERS_PTX, ["add_counters"])
        return self._kernel


@functools.cache
def gpu_of(ordinal: int) -> Gpu:
    return Gpu(ordinal)
