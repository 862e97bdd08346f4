"""A channel's record of one receiver.

It has all that is needed to take back what the receiver holds, so nothing depends on the receiver
once it has died.
"""

from __future__ import annotations

import math
import time
from collections import OrderedDict

from .._errors import MemlaneError
from .._keys.connection import Duplicate
from .._mapping import MappingRef
from .endpoint import ON_MESSAGE, Endpoint
from .payload import Reply, Span
from .progress import End, Wait
from .ring import ABORT, DECLINE, RELEASE, REPLY, REQUEST, Incoming, size_of


class OutgoingMessage:
    """A message on its way. Wherever it is kept, it holds its span once."""

    def __init__(self, kind: int, number: int, span: Span | None, header: bytes) -> None:
        self.number = number
        self.record = (kind, number, span.offset if span else 0, span.nbytes if span else 0, header)
        self.size = size_of(len(header))
        self.span = span
        # Set while a request awaits its reply.
        self.reply: Wait[Reply] | None = None

    def hold(self) -> None:
        if self.span:
            self.span.holders += 1

    def drop(self) -> None:
        if self.span:
            self.span.drop()


class Receiver:
    def __init__(
        self,
        end: End,
        connection: Duplicate,
        endpoint: Endpoint,
        pool: MappingRef,
        reply_bytes: int,
    ) -> None:
        """`pool` is its pool for replies. Without one, the channel's stands in, for empty ones."""
        self.connection = connection
        self.endpoint = endpoint
        # What it has been offered and has not taken, with the position and the time of each offer.
        self.offers: OrderedDict[OutgoingMessage, tuple[int, float]] = OrderedDict()
        self.offered_bytes = 0
        # By id: the payloads that it has not released, and the requests that it has not answered.
        self.held: dict[int, OutgoingMessage] = {}
        self._unanswered: dict[int, OutgoingMessage] = {}
        # Whether it has lost an offer by being slow, and has not been free since.
        self.is_stalled = False
        self._end = end
        self._pool: MappingRef | None = pool
        self._reply_bytes = reply_bytes

    def offer(self, message: OutgoingMessage) -> None:
        """Writes a message for which its ring has room."""
        ring = self.endpoint.messages
        self.offers[message] = (ring.position, time.monotonic())
        ring.write(message.record)
        self.offered_bytes += message.size
        self.endpoint.notify(ON_MESSAGE)

    def load(self) -> float:
        """The offers ahead of a new one: -1 if that is awaited, or infinity if it is not free."""
        if self.endpoint.is_waiting():
            self.is_stalled = False
            return -1
        has_room = not self.is_stalled and len(self.offers) < self.endpoint.prefetch()
        return len(self.offers) if has_room else math.inf

    def poll(self) -> None:
        """Reads what it has taken, answered and released."""
        endpoint, ring = self.endpoint, self.endpoint.messages
        # It takes a message before it answers, so reading in this order finds no answer too early.
        has_answers = endpoint.incoming.read_head()
        if self.offers:
            ring.read_tail()
            while self.offers and ring.was_read(next(iter(self.offers.values()))[0]):
                self._mark_taken(self.offers.popitem(last=False)[0])
        if has_answers:
            endpoint.read_incoming(self._handle_answer)
        endpoint.flush()

    def recall(self, before: float = math.inf) -> list[OutgoingMessage]:
        """Takes back the offers that were made before a time, and returns their messages."""
        due = [message for message, (_, offered_at) in self.offers.items() if offered_at < before]
        # Newest first, so that a receiver that is reading gets no message after one it has lost.
        return [message for message in reversed(due) if self._recall(message)][::-1]

    def abort(self, message: OutgoingMessage) -> None:
        """Withdraws a request, if it is this receiver's. If it has been taken, says so instead."""
        if message in self.offers and self._recall(message):
            message.drop()
        elif message.number in self._unanswered:
            self.endpoint.post((ABORT, message.number, 0, 0, b""))

    def disconnect(self, cause: str) -> None:
        """Fails the requests that it has not answered. `cause` continues "The receiver"."""
        self.endpoint.close()
        for message in self._unanswered.values():
            _fail(message, cause)
        self._unanswered.clear()
        self._pool = None

    def reclaim(self) -> None:
        """Call this once it can no longer touch the pool."""
        while self.held:
            self.held.popitem()[1].drop()
        self.connection.close()

    def _recall(self, message: OutgoingMessage) -> bool:
        position, _ = self.offers.pop(message)
        if is_recalled := self.endpoint.messages.recall(position):
            self.offered_bytes -= message.size
        else:
            self._mark_taken(message)
        return is_recalled

    def _mark_taken(self, message: OutgoingMessage) -> None:
        self.offered_bytes -= message.size
        if message.span:
            self.held[message.number] = message
        if message.record[0] == REQUEST:
            self._unanswered[message.number] = message

    def _handle_answer(self, record: Incoming) -> bool:
        kind, number, offset, nbytes, _ = record
        if kind == RELEASE:
            if message := self.held.pop(number, None):
                message.drop()
            return message is not None
        request = self._unanswered.get(number)
        if not request or not self._pool:
            return False
        if kind == DECLINE:
            _fail(request, "released the message")
        elif kind == REPLY and offset + nbytes <= self._reply_bytes:
            if wait := request.reply:
                request.reply = None
                wait.settle(Reply(self._end, self._pool, self.endpoint, record))
            elif nbytes:
                self.endpoint.post((RELEASE, number, 0, 0, b""))
        else:
            return False
        del self._unanswered[number]
        return True


def _fail(request: OutgoingMessage, cause: str) -> None:
    if request.reply:
        problem = f"The receiver that took this request {cause} without replying"
        request.reply.settle(MemlaneError("PEER_GONE", f"{problem}; send it again if that is safe"))
