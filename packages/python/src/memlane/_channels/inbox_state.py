"""A receiver's side of a channel: it takes messages, answers them, and lends its replies' slots."""

from __future__ import annotations

from collections import OrderedDict
from functools import partial

from .._errors import MemlaneError
from .._memory import Memory
from .._system import fork, green
from .._system.latch import Latch
from .._system.waiting import Steps
from .._tensors import exports
from .endpoint import ON_ANSWER, ON_MESSAGE, ON_ROOM, Endpoint
from .payload import Span
from .pool import Pool
from .progress import Deadline, End
from .ring import ABORT, DECLINE, MESSAGE, RELEASE, REPLY, REQUEST, Incoming
from .spin import spin_while


class InboxState(End):
    def __init__(self, pool: Memory, reply_pool: Memory | None) -> None:
        super().__init__("inbox")
        self.pool = pool
        self._pool_bytes = pool.nbytes
        self.reply_pool = Pool(self, reply_pool) if reply_pool else None
        # By id: the requests with no answer yet, each with what is set if it is aborted.
        self.unanswered: dict[int, Latch] = {}
        # By id: the blocks of the replies that the channel holds.
        self._lent: dict[int, Span] = {}
        self._receives: OrderedDict[Latch, None] = OrderedDict()

    def take(self) -> Incoming | None:
        """Takes a message, if one is there."""
        with fork.lock:
            if not self.is_live:
                self.check_live()
            endpoint = self.endpoints[0]
            ring = endpoint.messages
            if not ring.read_head():
                return None
            record = ring.read()
            endpoint.notify(ON_ROOM)
            if not record:
                return None
            kind, number, offset, nbytes, _ = record
            if kind not in (REQUEST, MESSAGE) or offset + nbytes > self._pool_bytes:
                ring.corruption = "a message that is not in the pool"
                return None
            if kind == REQUEST:
                self.unanswered[number] = aborted = Latch()
                aborted.is_set = endpoint.is_closed
            if self._receives:
                endpoint.set_waiting(True)
                self.update()
            return record

    def take_soon(self, seconds: float) -> Incoming | None:
        """For a caller that may block: spins, sleeps at most once, and takes what has come.

        This is several times faster than `receiving`.
        """
        arrival = Latch()
        try:
            with fork.lock:
                self.check_live()
                [endpoint] = self.endpoints
                seen = endpoint.peek()
                endpoint.set_waiting(True)
                has_news = endpoint.messages.read_head()
            if not (has_news or spin_while(endpoint.peek, seen, seconds) or green.is_active()):
                # A dropped tensor may be all that still holds a slot.
                exports.sweep_cheaply()
                with fork.lock:
                    self._receives[arrival] = None
                self._lead(arrival, seconds)
                with fork.lock:
                    self._receives.pop(arrival, None)
            return self.take()
        except BaseException:
            self.call_soon(partial(self._stop_waiting, arrival))
            raise

    def receiving(self, deadline: Deadline) -> Steps[Incoming | None]:
        """Takes the next message. Returns `None` if the channel has ended."""
        while True:
            # The waiter takes the message itself, so that a cancelled wait loses none.
            arrival = Latch()
            try:
                with fork.lock:
                    if record := self.take():
                        return record
                    [endpoint] = self.endpoints
                    if endpoint.is_closed or endpoint.corruption:
                        self.update()
                        _check_ended(endpoint)
                        return None
                    self._receives[arrival] = None
                    endpoint.set_waiting(True)
                yield from self.waiting(arrival, deadline, "No message has come", spins=False)
            except BaseException:
                self.call_soon(partial(self._stop_waiting, arrival))
                raise

    def decline(self, number: int) -> None:
        if self.unanswered.pop(number, None) is not None:
            self.endpoints[0].post((DECLINE, number, 0, 0, b""))

    def reply(self, number: int, span: Span | None, header: bytes) -> Latch | None:
        """If the ring is full, returns what is set once the reply is in it."""
        endpoint = self.endpoints[0]
        del self.unanswered[number]
        offset = nbytes = 0
        if span and not endpoint.is_closed:
            span.holders += 1
            self._lent[number] = span
            offset, nbytes = span.offset, span.nbytes
        if endpoint.post((REPLY, number, offset, nbytes, header)):
            return None
        written = Latch()
        endpoint.backlog.append(written.set)
        return written

    def reclaim(self) -> None:
        """Call this once the channel's owner has unmapped the pool for replies."""
        while self._lent:
            self._lent.popitem()[1].drop()
        for endpoint in self.endpoints:
            endpoint.has_hung_up = True

    def leave(self) -> None:
        for endpoint in self.endpoints:
            self._disconnect(endpoint)
        self.stop()

    def advance(self) -> None:
        for endpoint in self.endpoints:
            if not endpoint.is_closed:
                if endpoint.incoming.read_head():
                    endpoint.read_incoming(self._handle_notice)
                if endpoint.backlog:
                    endpoint.flush()
                if endpoint.has_hung_up or endpoint.corruption:
                    self._disconnect(endpoint)
            if self._receives and (endpoint.messages.read_head() or endpoint.corruption):
                self._receives.popitem(last=False)[0].set()
            while self._receives and endpoint.is_closed:
                self._receives.popitem(last=False)[0].set()

    def wanted(self) -> int:
        needs_room = (self.reply_pool and self.reply_pool.reservations) or self.needs_thread()
        return ON_ANSWER | (ON_ROOM if needs_room else 0) | (ON_MESSAGE if self._receives else 0)

    def needs_thread(self) -> bool:
        return bool(self.endpoints and self.endpoints[0].backlog)

    def _stop_waiting(self, arrival: Latch) -> None:
        self._receives.pop(arrival, None)
        if not self._receives:
            self.endpoints[0].set_waiting(False)

    def _disconnect(self, endpoint: Endpoint) -> None:
        endpoint.close()
        for aborted in self.unanswered.values():
            aborted.set()

    def _handle_notice(self, record: Incoming) -> bool:
        kind, number = record[:2]
        if kind == RELEASE:
            if span := self._lent.pop(number, None):
                span.drop()
            return span is not None
        # An abort may have crossed with the answer.
        if aborted := self.unanswered.get(number):
            aborted.set()
        return kind == ABORT


def _check_ended(endpoint: Endpoint) -> None:
    if corruption := endpoint.corruption:
        cause = f"This receiver's rings had {corruption}, so it has left the channel"
    elif not endpoint.has_ended():
        cause = "The channel's owner has died, or has disconnected this receiver"
    else:
        return
    raise MemlaneError("PEER_GONE", f"{cause}; release the inbox, and open a key again")
