"""The memory that one end sends from."""

from __future__ import annotations

from collections import OrderedDict
from functools import partial

from .._checks import check_integer, invalid
from .._errors import MemlaneError
from .._memory import Memory
from .._system import fork
from .._system.waiting import Steps
from .._tensors import exports
from .allocator import Allocator
from .payload import Slot, Span
from .progress import Deadline, End, Wait
from .stream_order import StreamOrder, stream_order


class Pool:
    """It grants slots in the order in which they were asked for."""

    def __init__(self, end: End, memory: Memory) -> None:
        self.memory = memory
        # A cache line on the host, and what cuMemAlloc guarantees on a GPU.
        self.allocator = Allocator(memory.nbytes, 64 if memory.type == "host" else 256)
        self.reservations: OrderedDict[Wait[Span], int] = OrderedDict()
        self._end = end

    def reserving(self, nbytes: int, timeout: float | None) -> Steps[Slot]:
        nbytes, deadline, end = check_integer("nbytes", nbytes), Deadline(timeout), self._end
        if nbytes > self.memory.nbytes:
            problem = f"A slot of {nbytes} bytes can never fit in a pool of {self.memory.nbytes}"
            raise MemlaneError("LIMIT", f"{problem}; make the pool larger, or send less")
        exports.sweep_cheaply()
        wait: Wait[Span] = Wait()
        try:
            with fork.lock:
                end.check_live()
                end.update()
                self.reservations[wait] = nbytes
                if len(self.reservations) == 1:
                    self._grant()
            yield from end.waiting(wait, deadline, "The pool has no room for the slot")
            return Slot(end, self.memory._ref, wait.result())
        except BaseException:
            end.call_soon(partial(self._withdraw, wait))
            raise

    def _withdraw(self, wait: Wait[Span]) -> None:
        if self.reservations.pop(wait, None) is not None:
            self._grant()
        elif wait.has_outcome():
            wait.result().drop()

    def _grant(self) -> None:
        while self.reservations:
            wait, nbytes = next(iter(self.reservations.items()))
            if not nbytes:
                span = Span(self, 0, 0, tuple)
            elif block := self.allocator.allocate(nbytes):
                span = Span(self, block[0], nbytes, partial(self._free, *block))
            else:
                return
            del self.reservations[wait]
            wait.settle(span)

    def _free(self, start: int, end: int) -> None:
        size = self.allocator.free(start, end)
        if self.reservations and size >= next(iter(self.reservations.values())):
            self._grant()


def span_of(slot: object, pool: Pool | None) -> Span | None:
    """Returns the block to send, or `None` for a header alone."""
    if slot is None:
        return None
    if not isinstance(slot, Slot):
        raise invalid("slot", "what reserve() returned, or None", slot)
    slot._check_live()
    if slot._span.pool is not pool:
        raise MemlaneError(
            "INVALID_PARAM",
            "This slot is from another pool; "
            "send a slot of channel.reserve(), and reply with one of inbox.reserve()",
        )
    return slot._span if slot.nbytes else None


def order_of(slot: Slot | None, pool: Pool | None, stream: object) -> StreamOrder | None:
    """Returns the stream whose work may still be writing to a slot, if there is one."""
    has_bytes = span_of(slot, pool) is not None
    return stream_order(slot._check_live().mapping if slot and has_bytes else None, stream)
