"""The ranges of a pool that the user holds."""

from __future__ import annotations

import weakref
from functools import partial
from typing import TypeVar

from .._errors import MemlaneError
from .._mapping import Mapping, MappingRef
from .._system import fork
from .._system.waiting import Callback
from .._tensors import exports
from .._tensors.layout import bytes_layout
from .._view import View
from .header import checked_header
from .progress import End
from .stream_order import StreamOrder, stream_order

_PayloadT = TypeVar("_PayloadT", bound="Payload")


class PayloadRef(MappingRef):
    """The reference that a payload and its views share. Collecting it releases the payload.

    The bytes go back once it has been released, its tensors are gone, and its stream has caught up.
    """

    # What the payload does at once when it is released, with the lock held.
    on_release: Callback | None = None
    _holder: weakref.ref[_Holder] | None = None

    def __init__(self, end: End, pool: MappingRef, give_back: Callback | None, nbytes: int) -> None:
        self.end = end
        self._pool: MappingRef | None = pool
        self._give_back = give_back
        self._nbytes = nbytes

    @property
    def mapping(self) -> Mapping:
        return self.check_live().mapping

    def check_live(self) -> MappingRef:
        pool = self._pool
        if not pool:
            message = "This slot, message or reply has been released; use it before that"
            raise MemlaneError("RELEASED", message)
        self.end.check_live()
        return pool

    def array_holder(self) -> object:
        with fork.lock:
            holder = (self._holder and self._holder()) or _Holder(self)
            self._holder = weakref.ref(holder)
        return holder

    def holders(self) -> list[object]:
        return [self.array_holder()]

    def owner_is_gone(self, timeout: float = 0) -> bool:
        return False

    def release(self, stream: object = None) -> None:
        if not self._pool or self.end.is_released or self.end.is_inherited():
            self._pool = None
            return
        order = stream_order(self._pool.mapping if self._nbytes else None, stream)
        self._pool = None
        # `pop` is atomic, so of two threads that release at once, only one gets each.
        fields = vars(self)
        if on_release := fields.pop("on_release", None):
            self.end.call_soon(on_release)
        if not (give_back := fields.pop("_give_back", None)):
            return
        finish = partial(_finish, self.end, order, give_back)
        if holder := self._holder and self._holder():
            holder.on_drop = finish
            del holder
            exports.sweep_cheaply(self)
        else:
            finish()

    def __del__(self) -> None:
        if self._pool:
            try:
                self.release()
            except MemlaneError:  # The stream is capturing, or the GPU has faulted.
                self._nbytes = 0
                self.release()


class _Holder:
    """What a payload's arrays, tensors and transfers share. It holds the bytes."""

    on_drop: Callback | None = None

    def __init__(self, ref: PayloadRef) -> None:
        self._held = (ref, ref.mapping)

    def __del__(self) -> None:
        if self.on_drop:
            self.on_drop()


def _finish(end: End, order: StreamOrder | None, give_back: Callback) -> None:
    if order and not end.is_inherited():
        order.then(partial(end.call_soon, give_back))
    else:
        end.call_soon(give_back)


class Payload(View):
    """A view of bytes in a pool. Tensors made from it keep those bytes from being reused."""

    def __init__(self, ref: PayloadRef, offset: int, nbytes: int) -> None:
        super().__init__(ref, offset, *bytes_layout(nbytes))
        self._payload = ref

    def release(self, *, stream: object = None) -> None:
        """Invalidates it and its views. The bytes are held until `stream`'s work has finished.

        For GPU or pinned memory, `stream` defaults to PyTorch's current stream.
        """
        self._payload.release(stream)

    def __enter__(self: _PayloadT) -> _PayloadT:
        return self

    def __exit__(self, *exception: object) -> None:
        self._payload.release()


class Span:
    """A slot's block, which its sender and each message of it hold."""

    def __init__(self, pool: object, offset: int, nbytes: int, free: Callback) -> None:
        self.pool, self.offset, self.nbytes = pool, offset, nbytes
        self.holders = 1
        self._free = free

    def drop(self) -> None:
        self.holders -= 1
        if not self.holders:
            self._free()


class Slot(Payload):
    """Bytes to send. They return to the pool once the sender and every receiver have let go."""

    def __init__(self, end: End, pool: MappingRef, span: Span) -> None:
        super().__init__(PayloadRef(end, pool, span.drop, span.nbytes), span.offset, span.nbytes)
        self._block = span


class Received(Payload):
    def __init__(self, ref: PayloadRef, offset: int, nbytes: int, header: object) -> None:
        super().__init__(ref, offset, nbytes)
        self._header = header

    @property
    def header(self) -> object:
        """`None` if none was sent."""
        return checked_header(self._header)


class Reply(Received):
    """The answer to a request. Its bytes lie in the receiver's pool, and outlive the receiver."""
