"""Orders a send or a release after the work on a CUDA stream, with an event and no kernel."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import partial

from .._cuda.context import primary_context
from .._cuda.devices import default_device
from .._cuda.events import SPIN_QUERIES, Event
from .._cuda.streams import current_stream, device_of, parse_stream, torch_uses_cuda
from .._errors import MemlaneError
from .._host import HostMapping
from .._mapping import Mapping
from .._system import poller
from .._system.green import poll_interval
from .._system.waiting import Callback, Pause, Steps
from .progress import Deadline


class StreamOrder:
    """A stream to follow. It keeps the user's stream object and the mapping alive."""

    def __init__(self, mapping: Mapping | None, stream: object, handle: int, device: int) -> None:
        self._holders = (mapping, stream)
        self._handle = handle
        self._context = primary_context(device)
        self._event: Event | None = None

    def reaching(self, deadline: Deadline) -> Steps[None]:
        """Waits for the work that is queued now."""
        event = self._mark()
        started = time.monotonic()
        tries = SPIN_QUERIES
        while event and not event.is_complete(tries):
            tries, interval = 1, poll_interval(time.monotonic() - started)
            left = deadline.left("The stream's work has not finished")
            yield Pause(left, partial(_sleep, interval), partial(poller.when, event.is_complete))

    def then(self, callback: Callback) -> None:
        """Calls back on any thread, after the work that is queued now or a GPU fault."""
        with suppress(MemlaneError):
            if not self._is_reached():
                poller.when(self._is_reached, callback)
                return
        callback()

    def _mark(self) -> Event | None:
        """Returns `None` if the stream is idle, since an event would need a trip to the GPU."""
        self._context.check_not_capturing(self._handle)
        if not self._context.poll(1, "cuStreamQuery", self._handle):
            return None
        event = Event(self._context)
        event.record(self._handle)
        return event

    def _is_reached(self) -> bool:
        if not self._event:
            try:
                self._event = self._mark()
            except MemlaneError as error:
                # An event would become a part of the graph, so wait for the capture to end.
                if error.code == "UNSUPPORTED":
                    return False
                raise
        return not self._event or self._event.is_complete()


def stream_order(mapping: Mapping | None, stream: object) -> StreamOrder | None:
    """With no `stream`, GPU or pinned memory follows PyTorch's current one, or the default."""
    device = mapping.device if mapping else None
    if stream is not None:
        parsed = parse_stream(stream)
        if device is None or parsed.device is not None or not parsed.is_default:
            device = device_of(parsed)
        return StreamOrder(mapping, stream, parsed.handle, device)
    if isinstance(mapping, HostMapping) and mapping.pinned and torch_uses_cuda():
        device = default_device()
    return None if device is None else StreamOrder(mapping, None, current_stream(device), device)


def _sleep(interval: float, seconds: float) -> None:
    time.sleep(min(interval, seconds))
