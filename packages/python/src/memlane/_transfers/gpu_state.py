"""What the transfers on one GPU share. It lasts until exit."""

from __future__ import annotations

import functools
from importlib import resources
from typing import NamedTuple

from .._cuda import devices
from .._cuda.events import Event
from .._cuda.gpu import gpu_of
from .._system.mutex import Mutex
from .scratch import ScratchPool
from .staging import Staging


class Kernels(NamedTuple):
    copy_strided: int
    add_counters: int


class GpuState:
    def __init__(self, ordinal: int) -> None:
        self.gpu = gpu = gpu_of(ordinal)
        self.context = gpu.context
        self.has_batch_copy = devices.has_batch_copy()
        self.has_host_pointers = devices.has_host_pointers(ordinal)
        self.scratch = ScratchPool(gpu)
        self.staging = Staging(gpu)
        self.spare_events: list[Event] = []
        self._lock = Mutex()
        self._kernels: Kernels | None = None
        self._streams: dict[str, int] = {}

    def kernels(self) -> Kernels:
        """The first call loads them, which waits for every stream and blocks launches meanwhile."""
        if self._kernels:
            return self._kernels
        with self._lock:
            if not self._kernels:
                ptx = resources.files(__package__).joinpath("transfer.ptx").read_bytes()
                self._kernels = Kernels(*self.gpu.load_kernels(ptx, Kernels._fields))
            return self._kernels

    def stream(self, purpose: str) -> int:
        """Returns a non-blocking stream of memlane's own."""
        with self._lock:
            if purpose not in self._streams:
                self._streams[purpose] = self.gpu.create_stream()
            return self._streams[purpose]

    def take_event(self) -> Event:
        try:
            return self.spare_events.pop()
        except IndexError:
            return Event(self.context)


state_of = functools.cache(GpuState)
