"""What an inbox has taken."""

from __future__ import annotations

from functools import partial

from .._errors import MemlaneError
from .._system import fork
from .._system.aio import run_async
from .._system.latch import Latch
from .._system.waiting import Steps, run
from .header import encode_header
from .inbox_state import InboxState
from .payload import Payload, Received, Slot
from .pool import order_of, span_of
from .progress import Deadline
from .ring import RELEASE, REQUEST, Incoming
from .stream_order import StreamOrder

_NO_DEADLINE = Deadline(None)


class Signal:
    """Tells whether a request was aborted, or its channel ended, before it was answered."""

    def __init__(self, inbox: InboxState, aborted: Latch) -> None:
        self._inbox = inbox
        self._aborted = aborted

    @property
    def aborted(self) -> bool:
        if not self._aborted.is_set:
            self._inbox.check_sockets()
        return self._aborted.is_set

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for `aborted`, or for `timeout` seconds. Returns `aborted`."""
        return run(self._waiting(timeout))

    async def wait_async(self, timeout: float | None = None) -> bool:
        """`wait`, for asyncio."""
        return await run_async(self._waiting(timeout))

    def _waiting(self, timeout: float | None) -> Steps[bool]:
        try:
            yield from self._inbox.waiting(self._aborted, Deadline(timeout), "")
        except MemlaneError as error:
            if error.code != "TIMED_OUT" and not self._aborted.is_set:
                raise
        return self.aborted


class Message(Received):
    """Its bytes lie in the channel's pool. Releasing a request with no reply fails it."""

    _end: InboxState

    def __init__(self, inbox: InboxState, record: Incoming) -> None:
        kind, self._number, self._offset, self._nbytes, self._header = record
        self._end = inbox
        self._request = inbox.unanswered.get(self._number) if kind == REQUEST else None
        self._pool = inbox.pool._ref

    @property
    def is_request(self) -> bool:
        """Whether its sender awaits a reply."""
        return self._request is not None

    @property
    def signal(self) -> Signal:
        return Signal(self._end, self._request or Latch())

    def reply(
        self, slot: Slot | None = None, *, header: object = None, stream: object = None
    ) -> None:
        """Answers a request. If nobody awaits the reply any more, it is dropped."""
        data = b"" if header is None else encode_header(header)
        if slot is None and stream is None:
            steps = self._post(None, data)
        else:
            steps = self._start_reply(slot, data, stream)
        if steps:
            run(steps)

    async def reply_async(
        self, slot: Slot | None = None, *, header: object = None, stream: object = None
    ) -> None:
        """`reply`, for asyncio."""
        if steps := self._start_reply(slot, encode_header(header), stream):
            await run_async(steps)

    def _start_reply(self, slot: Slot | None, data: bytes, stream: object) -> Steps[None] | None:
        """Returns what is left to wait for, which is usually nothing."""
        if order := order_of(slot, self._end.reply_pool, stream):
            return self._replying_after(order, slot, data)
        return self._post(slot, data)

    def _replying_after(self, order: StreamOrder, slot: Slot | None, data: bytes) -> Steps[None]:
        yield from order.reaching(_NO_DEADLINE)
        yield from self._post(slot, data) or ()

    def _post(self, slot: Slot | None, data: bytes) -> Steps[None] | None:
        inbox = self._end
        with fork.lock:
            if not (self._pool and inbox.is_live and self._number in inbox.unanswered):
                self._check_live()
                message = (
                    "This request has been answered; reply only once"
                    if self.is_request
                    else "This message is not a request, so it takes no reply; check is_request"
                )
                raise MemlaneError("INVALID_PARAM", message)
            span = None if slot is None else span_of(slot, inbox.reply_pool)
            written = inbox.reply(self._number, span, data)
        return inbox.waiting(written, _NO_DEADLINE, "") if written else None

    def _let_go(self, order: StreamOrder | None) -> None:
        if self._number in self._end.unanswered:
            self._end.call_soon(partial(self._end.decline, self._number))
        Payload._let_go(self, order)

    def _give_back(self) -> None:
        self._end.endpoints[0].post((RELEASE, self._number, 0, 0, b""))
