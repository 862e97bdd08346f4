"""Orders a send or a release after the work on a CUDA stream, with an event and no kernel."""

from __future__ import annotations

import time
from functools import partial

from .._cuda.context import primary_context
from .._cuda.devices import default_device
from .._cuda.events import SPIN_QUERIES, Event
from .._cuda.idle_check import idle_check
from .._cuda.streams import current_stream, device_of, parse_stream, torch_uses_cuda
from .._errors import MemlaneError
from .._host import HostMapping
from .._mapping import Mapping
from .._system import poller
from .._system.green import poll_interval
from .._system.unpatched import get_ident
from .._system.waiting import Pause, Steps
from .progress import Deadline


class StreamOrder:
    """A stream to follow. `holders` keeps the user's stream object and the mapping alive."""

    _event: Event | None = None

    def __init__(self, holders: object, handle: int, device: int) -> None:
        self._holders, self._handle, self._device = holders, handle, device

    def reaching(self, deadline: Deadline) -> Steps[None]:
        """Waits for the work that is queued now."""
        event = self._mark()
        started = time.monotonic()
        tries = SPIN_QUERIES
        while event and not event.is_complete(tries):
            tries, interval = 1, poll_interval(time.monotonic() - started)
            left = deadline.left("The stream's work has not finished")
            yield Pause(left, partial(_sleep, interval), partial(poller.when, event.is_complete))

    def is_reached(self) -> bool:
        """Whether the work queued at the first call has finished, or the GPU has faulted."""
        try:
            self._event = self._event or self._mark()
            return not self._event or self._event.is_complete()
        except MemlaneError as error:
            # An event would become a part of a graph, so wait for its capture to end.
            return error.code != "UNSUPPORTED"

    def _mark(self) -> Event | None:
        """Returns `None` if the stream is idle, since an event would need a trip to the GPU."""
        handle = self._handle
        if idle_check(get_ident(), self._device, handle).is_surely_idle():
            return None
        context = primary_context(self._device)
        context.check_not_capturing(handle)
        if not context.poll(1, "cuStreamQuery", handle):
            return None
        event = Event(context)
        event.record(handle)
        return event


def stream_order(mapping: Mapping | None, stream: object) -> StreamOrder | None:
    """With no `stream`, GPU or pinned memory follows PyTorch's current one, or the default."""
    device = mapping.device if mapping else None
    if stream is not None:
        parsed = parse_stream(stream)
        if device is None or parsed.device is not None or not parsed.is_default:
            device = device_of(parsed)
        primary_context(device)  # A bad GPU is an error now, and not when the stream is polled.
        return StreamOrder((mapping, stream), parsed.handle, device)
    if device is None:
        if not (isinstance(mapping, HostMapping) and mapping.pinned and torch_uses_cuda()):
            return None
        device = default_device()
    return StreamOrder(mapping, current_stream(device), device)


def _sleep(interval: float, seconds: float) -> None:
    time.sleep(min(interval, seconds))
