"""What a channel and one of its receivers share: three rings, and a socket that wakes a sleeper."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Literal

from .._keys import messages
from .._keys.connection import Connection, send
from .._keys.messages import Kind
from .._system import fork, libc
from .._system.atomics import ORDER, Word
from .._system.cleanup import Cleanup
from .._system.waiting import Callback
from .ring import RELEASE, Incoming, Outgoing, Ring, RingLayout, size_of

# Byte offsets in the memory of the rings.
MESSAGES = RingLayout(head=0, tail=64, start=0x1000, capacity=0x80000)
NOTICES = RingLayout(head=128, tail=192, start=0x83000, capacity=0x4000)
ANSWERS = RingLayout(head=256, tail=320, start=0x89000, capacity=0x20000)
WAKE_MASKS = {"channel": 384, "inbox": 448}
WAITING_AT = 512
ENDED = 576
PREFETCH = 640
RING_BYTES = 0xAB000

# The bits of a wake mask. Room is a release, a record that was read, or a receiver that is free.
ON_MESSAGE, ON_ANSWER, ON_ROOM = 1, 2, 4

_PEERS_WORDS = {
    "channel": (MESSAGES.tail, NOTICES.tail, ANSWERS.head, WAITING_AT),
    "inbox": (MESSAGES.head, NOTICES.head, ANSWERS.tail),
}
_WAKE, _HANG_UP = messages.encode(Kind.WAKE), messages.encode(Kind.OWNER_GONE)


class Endpoint:
    """Use it with `fork.lock` held, except for `peek`. The rings are unmapped with this object."""

    def __init__(
        self, side: Literal["channel", "inbox"], connection: Connection, fd: fork.Fd
    ) -> None:
        self._cleanup = Cleanup()
        address = libc.map_file(self._cleanup, fd.number, RING_BYTES, libc.READ_WRITE)
        memory = memoryview((ctypes.c_ubyte * RING_BYTES).from_address(address)).cast("B")
        is_channel = side == "channel"
        self.connection = connection
        self.messages = Ring(memory, address, MESSAGES)
        self._outgoing = Ring(memory, address, NOTICES if is_channel else ANSWERS)
        self.incoming = Ring(memory, address, ANSWERS if is_channel else NOTICES)
        self._own_mask = Word(address + WAKE_MASKS[side])
        self._peers_mask = Word(address + WAKE_MASKS["inbox" if is_channel else "channel"])
        self._waiting_at, self._ended = Word(address + WAITING_AT), Word(address + ENDED)
        self.prefetch = Word(address + PREFETCH)
        # Returns the words that the other end writes, with no ordering. Keep this object meanwhile.
        self.peek: Callable[[], object] = partial(
            itemgetter(*(offset // 4 for offset in _PEERS_WORDS[side])), memory.cast("I")
        )
        # The records that did not fit in the outgoing ring, and what to call once they have.
        self.backlog: deque[Outgoing | Callback] = deque()
        self.is_closed = False
        # Whether the other end has hung up, and whether it has also closed the connection.
        self.has_hung_up = self.is_disconnected = False

    @property
    def corruption(self) -> str | None:
        """What was wrong with the rings, if anything."""
        return self.messages.corruption or self.incoming.corruption or self._outgoing.corruption

    def is_waiting(self) -> bool:
        """Whether the inbox is waiting, and has read every message."""
        return self._waiting_at.load() & 0xFFFFFFFF == self.messages.position + 1

    def set_waiting(self, is_waiting: bool) -> None:
        self._waiting_at.exchange(self.messages.position + 1 if is_waiting else 0, ORDER)
        if is_waiting:
            self.notify(ON_ROOM)

    def has_ended(self) -> bool:
        return self._ended.load() == 1

    def end(self) -> None:
        self._ended.exchange(1, ORDER)
        self.close()

    def read_incoming(self, handle: Callable[[Incoming], bool]) -> None:
        """Passes on what `incoming.read_head` found. `handle` returns whether it makes sense."""
        while record := self.incoming.read():
            if not handle(record):
                self.incoming.corruption = "a record that answers nothing"
        self.notify(ON_ROOM)

    def post(self, record: Outgoing) -> bool:
        """Sends a notice or an answer. Returns false if it has had to join the backlog."""
        if self.is_closed or (not self.backlog and self._try_to_write(record)):
            return True
        self.backlog.append(record)
        return False

    def flush(self) -> None:
        """Writes as much of the backlog as fits."""
        while self.backlog:
            if callable(first := self.backlog[0]):
                first()
            elif not self.is_closed and not self._try_to_write(first):
                return
            self.backlog.popleft()

    def notify(self, event: int) -> None:
        """Wakes the other end, if it is asleep and wants that event."""
        if (
            self._peers_mask.load() & event
            and self._peers_mask.exchange(0, ORDER)
            and not self.is_closed
        ):
            send(self.connection.socket, _WAKE)

    def sleep(self, wanted: int) -> None:
        """Asks to be woken by these events. The caller must then read the rings once more."""
        self._own_mask.exchange(wanted, ORDER)

    def stay_awake(self) -> None:
        self._own_mask.exchange(0, ORDER)

    def read_socket(self) -> None:
        """Reads one message. Any but a wake-up means that the other end has hung up."""
        try:
            message = self.connection.socket.recv(messages.MAX_BYTES)
        except (BlockingIOError, ConnectionResetError):  # A reset comes once, before the rest.
            return
        self.has_hung_up |= message != _WAKE
        self.is_disconnected = not message

    def close(self) -> None:
        """Tells the other end, and drops the backlog and whatever is posted from now on."""
        if not self.is_closed:
            self.is_closed = True
            send(self.connection.socket, _HANG_UP)
            self.flush()

    def _try_to_write(self, record: Outgoing) -> bool:
        if has_room := self._outgoing.has_room(size_of(len(record[4]))):
            self._outgoing.write(record)
        # Releases are read when they are needed, unless they have filled the ring.
        self.notify(ON_ROOM if has_room and record[0] == RELEASE else ON_ANSWER)
        return has_room
