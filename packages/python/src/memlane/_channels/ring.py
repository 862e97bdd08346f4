"""A ring of records with one writer and one reader. `docs/wire-format.md` has the layout.

The other process can write anything here at any time, so each word is read once, and checked.
"""

from __future__ import annotations

import struct
from ctypes import Array, byref, c_ubyte
from typing import NamedTuple

from .._system.atomics import ORDER, Words
from .header import MAX_HEADER_BYTES, decode_header

MESSAGE, REQUEST, REPLY, DECLINE, RELEASE, ABORT = range(1, 7)

# A record's first word is its position plus one of these, so an old record never looks new.
_WRITTEN, _TAKEN, _RECALLED = range(1, 4)
_FIXED = struct.Struct("<IHHQQQ")
_FIXED_BYTES, _pack, _unpack = _FIXED.size, _FIXED.pack_into, _FIXED.unpack_from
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
    return _FIXED_BYTES + header_bytes + -header_bytes % _FIXED_BYTES


class Ring:
    """One end of a ring. Positions count bytes, and wrap at 2**32."""

    def __init__(self, pages: Array[c_ubyte], layout: RingLayout) -> None:
        # What was wrong with it. Once this is set, it has no room and no records.
        self.corruption: str | None = None
        # Where this end writes or reads next, and where the other end was when last seen.
        self.position = self._seen = 0
        words = Words(pages)
        self._pages, self._memory = pages, memoryview(pages).cast("B")
        self._loads, self._exchange = words.loads, words.exchange
        self._head, self._tail = layout.head // 4, layout.tail // 4
        self._set_head, self._set_tail = words.exchanger(layout.head), words.exchanger(layout.tail)
        self._start, self._capacity = layout.start, layout.capacity

    def has_room(self, size: int, limit: int = 0) -> bool:
        """For the writer: whether `size` more bytes would leave at most `limit` unread."""
        room = (limit or self._capacity) - size
        if (self.position - self._seen) & _WRAP > room:
            self.read_tail()
        return (self.position - self._seen) & _WRAP <= room and not self.corruption

    def read_tail(self) -> None:
        tail = self._loads[self._tail]
        if (tail - self._seen) & _WRAP <= (self.position - self._seen) & _WRAP:
            self._seen = tail
        else:
            self.corruption = "a tail that is out of range"

    def was_read(self, position: int) -> bool:
        """For the writer: whether the last `read_tail` found the reader past a record."""
        return (self.position - position) & _WRAP > (self.position - self._seen) & _WRAP

    def write(self, record: Outgoing) -> bool:
        """Returns false if there is no room."""
        kind, number, offset, nbytes, header = record
        position, length = self.position, len(header)
        size = size_of(length) if length else _FIXED_BYTES
        if ((position - self._seen) & _WRAP) + size > self._capacity and not self.has_room(size):
            return False
        # A record never wraps: it runs on into the spare bytes after the ring.
        at = self._start + position % self._capacity
        _pack(self._memory, at, position + _WRITTEN, kind, length, number, offset, nbytes)
        if length:
            at += _FIXED_BYTES
            self._memory[at : at + length] = header
        self.position = head = (position + size) & _WRAP
        self._set_head(head, ORDER)
        return True

    def recall(self, position: int) -> bool:
        """For the writer: takes back a record, unless the reader has claimed it."""
        claim = byref(self._pages, self._start + position % self._capacity)
        return self._exchange(claim, position + _RECALLED, ORDER) & _WRAP == position + _WRITTEN

    def read_head(self) -> bool:
        """For the reader: finds the written records, and returns whether there are any."""
        head, seen = self._loads[self._head], self._seen
        if head != seen:
            if ((head - seen) & _WRAP) + ((seen - self.position) & _WRAP) <= self._capacity:
                self._seen = seen = head
            else:
                self.corruption = "a head that is out of range"
        return seen != self.position and not self.corruption

    def read(self) -> Incoming | None:
        """Claims and reads the next of the records that `read_head` found. Skips recalled ones."""
        while (position := self.position) != self._seen and not self.corruption:
            at = self._start + position % self._capacity
            claim = self._exchange(byref(self._pages, at), position + _TAKEN, ORDER)
            state = (claim - position) & _WRAP
            _, kind, length, number, offset, nbytes = _unpack(self._memory, at)
            size = size_of(length) if length else _FIXED_BYTES
            if (
                state not in (_WRITTEN, _RECALLED)
                or length > MAX_HEADER_BYTES
                or size > (self._seen - position) & _WRAP
            ):
                self.corruption = "a malformed record"
                break
            header = None
            if length and state == _WRITTEN:
                at += _FIXED_BYTES
                try:
                    header = decode_header(self._memory[at : at + length])
                except ValueError:
                    self.corruption = "a header that is not JSON"
                    break
            self.position = tail = (position + size) & _WRAP
            self._set_tail(tail, ORDER)
            if state == _WRITTEN:
                return kind, number, offset, nbytes, header
        return None
