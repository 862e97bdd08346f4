"""A ring of records with one writer and one reader. `docs/wire-format.md` has the layout.

The other process can write anything here at any time, so each word is read once, and checked.
"""

from __future__ import annotations

import struct
from ctypes import c_void_p
from typing import NamedTuple

from .._system.atomics import ORDER, Word, exchange32
from .header import MAX_HEADER_BYTES, decode_header

MESSAGE, REQUEST, REPLY, DECLINE, RELEASE, ABORT = range(1, 7)

# A record's first word is its position plus one of these, so an old record never looks new.
_WRITTEN, _TAKEN, _RECALLED = range(1, 4)
_FIXED = struct.Struct("<IHHQQQ")
_FIXED_BYTES = _FIXED.size
_WRAP = 0xFFFFFFFF

# The kind, the id, the payload's offset and size in its sender's pool, and the header.
Outgoing = tuple[int, int, int, int, bytes]
Incoming = tuple[int, int, int, int, object]


class RingLayout(NamedTuple):
    """Byte offsets in the memory of the rings. `capacity` is a power of two."""

    head: int
    tail: int
    start: int
    capacity: int


def size_of(header_bytes: int) -> int:
    """Returns the bytes that a record takes in a ring."""
    return (2 * _FIXED_BYTES - 1 + header_bytes) & -_FIXED_BYTES


class Ring:
    """One end of a ring. Positions count bytes, and wrap at 2**32."""

    def __init__(self, memory: memoryview, address: int, layout: RingLayout) -> None:
        # What was wrong with it. Once this is set, it has no room and no records.
        self.corruption: str | None = None
        # Where this end writes or reads next, and where the other end was when last seen.
        self.position = self._seen = 0
        self._memory = memory
        self._address = address
        self._exchange = exchange32()
        self._head, self._tail = Word(address + layout.head), Word(address + layout.tail)
        self._start, self._capacity = layout.start, layout.capacity

    def has_room(self, size: int, limit: int = 0) -> bool:
        """For the writer: whether `size` more bytes would leave at most `limit` unread."""
        room = (limit or self._capacity) - size
        if (self.position - self._seen) & _WRAP > room:
            self.read_tail()
        return (self.position - self._seen) & _WRAP <= room and not self.corruption

    def read_tail(self) -> None:
        tail = self._tail.load() & _WRAP
        if (tail - self._seen) & _WRAP <= (self.position - self._seen) & _WRAP:
            self._seen = tail
        else:
            self.corruption = "a tail that is out of range"

    def was_read(self, position: int) -> bool:
        """For the writer: whether the last `read_tail` found the reader past a record."""
        return (self.position - position) & _WRAP > (self.position - self._seen) & _WRAP

    def write(self, record: Outgoing) -> int:
        """Writes a record for which there is room, and returns its position."""
        kind, number, offset, nbytes, header = record
        position, length = self.position, len(header)
        # A record never wraps: it runs on into the spare bytes after the ring.
        at = self._start + position % self._capacity
        _FIXED.pack_into(
            self._memory, at, position + _WRITTEN, kind, length, number, offset, nbytes
        )
        if header:
            self._memory[at + _FIXED_BYTES : at + _FIXED_BYTES + length] = header
        self.position = (position + size_of(length)) & _WRAP
        self._head.exchange(self.position, ORDER)
        return position

    def recall(self, position: int) -> bool:
        """For the writer: takes back a record, unless the reader has claimed it."""
        address = c_void_p(self._address + self._start + position % self._capacity)
        return self._exchange(address, position + _RECALLED, ORDER) & _WRAP == position + _WRITTEN

    def read_head(self) -> bool:
        """For the reader: finds the written records, and returns whether there are any."""
        head = self._head.load() & _WRAP
        if head != self._seen:
            if (head - self._seen) & _WRAP <= self._capacity - (
                (self._seen - self.position) & _WRAP
            ):
                self._seen = head
            else:
                self.corruption = "a head that is out of range"
        return self._seen != self.position and not self.corruption

    def read(self) -> Incoming | None:
        """Claims and reads the next of the records that `read_head` found. Skips recalled ones."""
        while (position := self.position) != self._seen and not self.corruption:
            at = self._start + position % self._capacity
            claim = self._exchange(c_void_p(self._address + at), position + _TAKEN, ORDER)
            state = (claim - position) & _WRAP
            _, kind, length, number, offset, nbytes = _FIXED.unpack_from(self._memory, at)
            size = size_of(length)
            if (
                state not in (_WRITTEN, _RECALLED)
                or length > MAX_HEADER_BYTES
                or size > (self._seen - position) & _WRAP
            ):
                self.corruption = "a malformed record"
                break
            header = None
            if length and state == _WRITTEN:
                try:
                    header = decode_header(
                        self._memory[at + _FIXED_BYTES : at + _FIXED_BYTES + length]
                    )
                except ValueError:
                    self.corruption = "a header that is not JSON"
                    break
            self.position = (position + size) & _WRAP
            self._tail.exchange(self.position, ORDER)
            if state == _WRITTEN:
                return kind, number, offset, nbytes, header
        return None
