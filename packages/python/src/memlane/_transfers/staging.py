"""GPU memory in which scattered pieces are packed for DMA. It is taken when needed, up to a cap."""

from __future__ import annotations

import time
from functools import partial
from weakref import WeakSet

from .._cuda.devices import can_share_vmm
from .._cuda.events import Event
from .._cuda.gpu import Gpu
from .._cuda.vmm import allocate_private
from .._errors import MemlaneError
from .._system.cleanup import Cleanup
from .._system.mutex import Mutex
from .._system.poller import Poll

_UNIT_BYTES = 2 << 20
MAX_BYTES = 512 << 20
# Half of the cap, so that an upload and a download can run at once.
MAX_BUFFER_BYTES = MAX_BYTES // 2
# Seconds without a transfer after which a buffer is freed.
_IDLE_TIME = 1.0


class StagingBuffer:
    """It is freed when it is dropped, so each transfer that uses it must hold it."""

    def __init__(self, gpu: Gpu, nbytes: int) -> None:
        self.nbytes = nbytes
        with Cleanup() as self._cleanup:
            self.address = allocate_private(self._cleanup, gpu, nbytes)
            # It is recorded on `stream` after the latest use.
            self.event = Event(gpu.context)
        self.stream = 0


class Staging:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._lock = Mutex()
        self._all: WeakSet[StagingBuffer] = WeakSet()
        self._returned: dict[object, StagingBuffer] = {}

    def take(self, nbytes: int, stream: int) -> StagingBuffer | None:
        """Returns a buffer for work on `stream`, perhaps a smaller one, or `None` if none fits."""
        # Freeing any other kind of GPU memory would wait for every stream.
        if not can_share_vmm(self._gpu.ordinal):
            return None
        wanted = min(nbytes + -nbytes % _UNIT_BYTES, MAX_BUFFER_BYTES)
        with self._lock:
            buffer = self._take_returned(stream)
            room = MAX_BYTES - sum(each.nbytes for each in self._all)
            if min(wanted, room) > (buffer.nbytes if buffer else 0):
                try:
                    buffer = StagingBuffer(self._gpu, min(wanted, room))
                    self._all.add(buffer)
                except MemlaneError as error:
                    if error.code != "NO_MEMORY":
                        raise
            return buffer

    def give_back(self, buffer: StagingBuffer, stream: int) -> None:
        """Call it once the work is queued. Later work on the same stream may reuse the buffer."""
        buffer.event.record(stream)
        buffer.stream = stream
        token, expiry = object(), time.monotonic() + _IDLE_TIME
        drop = partial(self._returned.pop, token, None)
        Poll(lambda: time.monotonic() >= expiry, drop).start(_IDLE_TIME / 4)
        self._returned[token] = buffer

    def _take_returned(self, stream: int) -> StagingBuffer | None:
        for token, buffer in sorted(self._returned.copy().items(), key=lambda it: -it[1].nbytes):
            if buffer.stream == stream or buffer.event.is_complete():
                self._returned.pop(token, None)
                return buffer
        return None
