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
from .._system.atomics import ORDER, Words
from .._system.cleanup import Cleanup
from .._system.waiting import Callback
from .ring import RELEASE, Incoming, Outgoing, Ring, RingLayout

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
        pages = (ctypes.c_ubyte * RING_BYTES).from_address(address)
        is_channel = side == "channel"
        self.connection = connection
        self.messages = Ring(pages, MESSAGES)
        self._outgoing = Ring(pages, NOTICES if is_channel else ANSWERS)
        self.incoming = Ring(pages, ANSWERS if is_channel else NOTICES)
        words, peers_mask = Words(pages), WAKE_MASKS["inbox" if is_channel else "channel"]
        self._loads = words.loads
        self._peers_mask = peers_mask // 4
        self._set_peers_mask = words.exchanger(peers_mask)
        self._set_own_mask = words.exchanger(WAKE_MASKS[side])
        self._set_waiting_at, self._set_ended = words.exchanger(WAITING_AT), words.exchanger(ENDED)
        self._set_prefetch = words.exchanger(PREFETCH)
        # Returns the words that the other end writes. Keep this object meanwhile.
        self.peek: Callable[[], object] = partial(
            itemgetter(*(offset // 4 for offset in _PEERS_WORDS[side])), words.loads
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
        return self._loads[WAITING_AT // 4] == self.messages.position + 1

    def set_waiting(self, is_waiting: bool) -> None:
        self._set_waiting_at(self.messages.position + 1 if is_waiting else 0, ORDER)
        if is_waiting:
            self.notify(ON_ROOM)

    def prefetch(self) -> int:
        return self._loads[PREFETCH // 4]

    def set_prefetch(self, count: int) -> None:
        self._set_prefetch(count, ORDER)
        self.notify(ON_ROOM)

    def has_ended(self) -> bool:
        return self._loads[ENDED // 4] == 1

    def end(self) -> None:
        self._set_ended(1, ORDER)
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
            self._loads[self._peers_mask] & event
            and self._set_peers_mask(0, ORDER)
            and not self.is_closed
        ):
            send(self.connection.socket, _WAKE)

    def sleep(self, wanted: int) -> None:
        """Asks to be woken by these events. The caller must then read the rings once more."""
        self._set_own_mask(wanted, ORDER)

    def stay_awake(self) -> None:
        self._set_own_mask(0, ORDER)

    def read_socket(self) -> None:
        """Reads one message. Any but a wake-up means that the other end has hung up."""
        try:
            message = self.connection.socket.recv(len(_WAKE) + 1)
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
        is_written = self._outgoing.write(record)
        if self._loads[self._peers_mask]:
            # Releases are read when they are needed, unless they have filled the ring.
            self.notify(ON_ROOM if is_written and record[0] == RELEASE else ON_ANSWER)
        return is_written
