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
from .payload import PayloadRef, Received, Slot
from .pool import following_stream, span_of
from .progress import Deadline
from .ring import DECLINE, RELEASE, REQUEST, Incoming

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
            if error.code != "TIMED_OUT":
                raise
        return self.aborted


class Message(Received):
    """Its bytes lie in the channel's pool. Releasing a request with no reply fails it."""

    def __init__(self, inbox: InboxState, record: Incoming) -> None:
        kind, number, offset, nbytes, header = record
        ref = PayloadRef(inbox, inbox.pool._ref, partial(inbox.answer, RELEASE, number), nbytes)
        self._aborted = inbox.unanswered.get(number) if kind == REQUEST else None
        if self._aborted:
            ref.on_release = partial(inbox.answer, DECLINE, number)
        super().__init__(ref, offset, nbytes, header)
        self._inbox = inbox
        self._number = number

    @property
    def is_request(self) -> bool:
        """Whether its sender awaits a reply."""
        return self._aborted is not None

    @property
    def signal(self) -> Signal:
        return Signal(self._inbox, self._aborted or Latch())

    def reply(
        self, slot: Slot | None = None, *, header: object = None, stream: object = None
    ) -> None:
        """Answers a request. If nobody awaits the reply any more, it is dropped."""
        run(self._replying(slot, header, stream))

    async def reply_async(
        self, slot: Slot | None = None, *, header: object = None, stream: object = None
    ) -> None:
        """`reply`, for asyncio."""
        await run_async(self._replying(slot, header, stream))

    def _replying(self, slot: Slot | None, header: object, stream: object) -> Steps[None]:
        inbox, data = self._inbox, encode_header(header)
        if slot is not None or stream is not None:
            yield from following_stream(slot, inbox.reply_pool, stream, _NO_DEADLINE)
        with fork.lock:
            self._payload.check_live()
            if self._number not in inbox.unanswered:
                message = (
                    "This request has been answered; reply only once"
                    if self.is_request
                    else "This message is not a request, so it takes no reply; check is_request"
                )
                raise MemlaneError("INVALID_PARAM", message)
            written = inbox.reply(self._number, span_of(slot, inbox.reply_pool), data)
            self._payload.on_release = None
        if written:
            yield from inbox.waiting(written, _NO_DEADLINE, "")
