"""Decides which receiver gets each message.

A message is first blocked, until the queue has room; then queued; then offered in a ring; and then
taken.
"""

from __future__ import annotations

import itertools
import math
import time
from collections import OrderedDict
from typing import Literal, NamedTuple

from .._memory import Memory
from .._system.latch import Latch
from .endpoint import MESSAGES, ON_ANSWER, ON_ROOM
from .payload import Span
from .pool import Pool
from .progress import End
from .receiver import OutgoingMessage, Receiver

Delivery = Literal["one", "all"]
Balance = Literal["spread", "pack"]

# Half of a ring. The other half is kept for what is still queued when the channel is released.
_MAX_QUEUED_BYTES = MESSAGES.capacity // 2
# A receiver that has not taken its offer after this many seconds loses it.
_RECALL_DELAY = 0.1


class ChannelStats(NamedTuple):
    # Messages that have been sent and not yet taken. With "all", each receiver's counts.
    queued: int
    # Messages with payloads that receivers have taken and not released.
    held: int
    # The bytes of the pool that are in no slot.
    free_bytes: int
    receivers: int


class Dispatcher(End):
    def __init__(self, memory: Memory, delivery: Delivery, balance: Balance) -> None:
        super().__init__("channel")
        self.pool = Pool(self, memory)
        self.delivery = delivery
        self._balance = balance
        # The one that has gone longest without a message is first.
        self._receivers: list[Receiver] = []
        # Disconnected receivers that still have the pool mapped.
        self._leaving: list[Receiver] = []
        # Each with what to set once it is queued.
        self._blocked: OrderedDict[OutgoingMessage, Latch] = OrderedDict()
        self._queued: OrderedDict[OutgoingMessage, None] = OrderedDict()
        self._queued_bytes = 0
        self._numbers = itertools.count(1)
        self._recall_at = math.inf

    def make_message(self, kind: int, span: Span | None, header: bytes) -> OutgoingMessage:
        return OutgoingMessage(kind, next(self._numbers), span, header)

    def submit(self, message: OutgoingMessage, queued: Latch) -> None:
        message.hold()
        self._blocked[message] = queued
        self.update()

    def withdraw(self, message: OutgoingMessage, is_request: bool) -> None:
        """A plain message can be withdrawn only while it is blocked."""
        message.reply = None
        if self._blocked.pop(message, None):
            message.drop()
        elif is_request and message in self._queued:
            self._dequeue(message)
            message.drop()
        elif is_request:
            for receiver in self._receivers:
                receiver.abort(message)

    def add(self, receiver: Receiver) -> None:
        # Only a lone receiver is offered messages before it is free.
        if self.delivery == "one" and len(self._receivers) == 1:
            self._requeue(self._receivers[0].recall())
        self._receivers.insert(0, receiver)
        self.endpoints = [*self.endpoints, receiver.endpoint]
        self.update()
        self.interrupt_leader()

    def advance(self) -> None:
        for receiver in list(self._receivers):
            receiver.poll()
            if receiver.endpoint.has_hung_up or receiver.endpoint.corruption:
                self._remove(receiver)
        for receiver in [each for each in self._leaving if each.endpoint.is_disconnected]:
            self._leaving.remove(receiver)
            self.endpoints = [each for each in self.endpoints if each is not receiver.endpoint]
            receiver.reclaim()
        if self._recall_at < math.inf and time.monotonic() >= self._recall_at:
            self._recall_overdue()
        self._offer_queued()
        while self._blocked and self._has_room_for(next(iter(self._blocked))):
            message, queued = self._blocked.popitem(last=False)
            self._enqueue(message)
            queued.set()

    def wanted(self) -> int:
        needs_room = self._blocked or self._queued or self.pool.reservations
        has_backlog = any(endpoint.backlog for endpoint in self.endpoints)
        return ON_ANSWER | ON_ROOM if needs_room or has_backlog else ON_ANSWER

    def needs_thread(self) -> bool:
        return True

    def max_sleep(self) -> float:
        return max(self._recall_at - time.monotonic(), 0)

    def stats(self) -> ChannelStats:
        everyone = [*self._receivers, *self._leaving]
        queued = len(self._queued) + sum(len(each.offers) for each in everyone)
        held = sum(len(each.held) for each in everyone)
        return ChannelStats(queued, held, self.pool.allocator.free_bytes, len(self._receivers))

    def end(self) -> None:
        """Withdraws the requests, and deals the queue out among the receivers, busy or not."""
        for message in [*self._queued, *(each for r in self._receivers for each in r.offers)]:
            if message.reply:
                self.withdraw(message, is_request=True)
        for message in self._queued:
            roomy = (
                each for each in self._receivers if each.endpoint.messages.has_room(message.size)
            )
            if receiver := next(roomy, None):
                self._take_turn(receiver).offer(message)
        for receiver in self._receivers:
            receiver.endpoint.end()
        for receiver in [*self._receivers, *self._leaving]:
            receiver.connection.close()
        self.stop()
        self._receivers, self._leaving = [], []
        self._queued.clear()

    def _remove(self, receiver: Receiver) -> None:
        """Stops using its rings. It keeps the slots that it has taken until it has disconnected."""
        self._receivers.remove(receiver)
        self._leaving.append(receiver)
        untaken = receiver.recall()
        if self.delivery == "one":
            self._requeue(untaken)
        else:
            for message in untaken:
                message.drop()
        corruption = receiver.endpoint.corruption
        receiver.disconnect(
            f"wrote {corruption}, and was disconnected" if corruption else "died or left"
        )

    def _has_room_for(self, message: OutgoingMessage) -> bool:
        if self.delivery == "all":
            rings = (each.endpoint.messages for each in self._receivers)
            # A corrupt ring never has room again, and must not hold up the others meanwhile.
            return all(
                ring.has_room(message.size, _MAX_QUEUED_BYTES) or ring.corruption for ring in rings
            )
        untaken_bytes = self._queued_bytes + sum(each.offered_bytes for each in self._receivers)
        return untaken_bytes + message.size <= _MAX_QUEUED_BYTES

    def _enqueue(self, message: OutgoingMessage) -> None:
        if self.delivery == "one":
            self._queued[message] = None
            self._queued_bytes += message.size
            self._offer_queued()
            return
        for receiver in self._receivers:
            message.hold()
            receiver.offer(message)
        message.drop()

    def _requeue(self, messages: list[OutgoingMessage]) -> None:
        for message in reversed(messages):
            self._queued[message] = None
            self._queued.move_to_end(message, last=False)
            self._queued_bytes += message.size

    def _dequeue(self, message: OutgoingMessage) -> None:
        del self._queued[message]
        self._queued_bytes -= message.size

    def _offer_queued(self) -> None:
        while self._queued:
            message = next(iter(self._queued))
            if not (receiver := self._choose_receiver(message.size)):
                return
            self._dequeue(message)
            receiver.offer(message)

    def _choose_receiver(self, size: int) -> Receiver | None:
        """A lone receiver has no rival, so its ring is filled ahead of time."""
        roomy = [
            each
            for each in self._receivers
            if each.endpoint.messages.has_room(size, _MAX_QUEUED_BYTES)
        ]
        if len(self._receivers) == 1 or not roomy:
            return roomy[0] if roomy else None
        chosen = roomy[-1]
        # At 0 it is busy with all that it was given, so its batch is complete.
        if self._balance == "spread" or chosen.load() in (0, math.inf):
            load, index = min((receiver.load(), i) for i, receiver in enumerate(roomy))
            if load == math.inf:
                return None
            chosen = roomy[index]
        if self._recall_at == math.inf:
            self._recall_at = time.monotonic() + _RECALL_DELAY
            self.interrupt_leader()
        return self._take_turn(chosen)

    def _take_turn(self, receiver: Receiver) -> Receiver:
        """Moves a receiver to the end of the line."""
        self._receivers.remove(receiver)
        self._receivers.append(receiver)
        return receiver

    def _recall_overdue(self) -> None:
        """A receiver may have stopped, or given up waiting, just after it said that it was free."""
        self._recall_at, now = math.inf, time.monotonic()
        for receiver in self._receivers if len(self._receivers) > 1 else ():
            if overdue := receiver.recall(before=now - _RECALL_DELAY):
                receiver.is_stalled = True
                self._requeue(overdue)
            if receiver.offers:
                self._recall_at = now + _RECALL_DELAY
