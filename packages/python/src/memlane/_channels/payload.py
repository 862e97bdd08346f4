"""The ranges of a pool that the user holds."""

from __future__ import annotations

import builtins
import ctypes
import sys
import weakref
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TypeVar

from .._errors import MemlaneError
from .._mapping import Mapping, MappingRef
from .._system import fork, poller
from .._system.waiting import Callback
from .._tensors import exports
from .._view import View, view_of
from .endpoint import Endpoint
from .header import too_deep
from .progress import End
from .ring import RELEASE, Incoming
from .stream_order import StreamOrder, stream_order

_PayloadT = TypeVar("_PayloadT", bound="Payload")


class Payload:
    """A range of a pool. Dropping it, with its views and tensors, releases it."""

    _end: End
    _offset: int
    _nbytes: int
    # A subclass sets this last. Once it has been deleted, the payload is released.
    _pool: MappingRef | None = None
    _holder: weakref.ref[_Holder] | None = None

    @property
    def nbytes(self) -> int:
        """0 for a header alone."""
        return self._nbytes

    def view(
        self,
        dtype: object = "uint8",
        shape: int | Sequence[int] | None = None,
        *,
        offset: int = 0,
        strides: Sequence[int] | None = None,
    ) -> View:
        """As `View.view`. Tensors made from it hold the bytes, even after `release()`."""
        return view_of(_PayloadRef(self), self._offset, self._nbytes, dtype, shape, offset, strides)

    def memoryview(self) -> builtins.memoryview:
        """Returns host memory's bytes with no copy. Like a tensor, it holds them."""
        holder = self._hold()
        if holder.mapping.type != "host":
            return self.view().memoryview() if self._nbytes else memoryview(bytearray())
        return memoryview(holder).cast("B")[self._offset : self._offset + self._nbytes]

    def release(self, *, stream: object = None) -> None:
        """Invalidates it and its views. The bytes are held until `stream`'s work has finished.

        For GPU or pinned memory, `stream` defaults to PyTorch's current stream.
        """
        pool, order = self._pool, None
        if pool and (self._nbytes or stream is not None) and self._end.is_live:
            order = stream_order(pool._mapping, stream)
        self._let_go(order)

    def __enter__(self: _PayloadT) -> _PayloadT:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __del__(self) -> None:
        if self._pool and not sys.is_finalizing():
            try:
                self.release()
            except MemlaneError:  # The GPU has faulted.
                self._let_go(None)

    def __repr__(self) -> str:
        return f"<memlane.{type(self).__name__} of {self._nbytes} bytes>"

    def __reduce__(self) -> str:
        raise MemlaneError("UNSUPPORTED", "This cannot be pickled or copied; copy its bytes")

    def _check_live(self) -> MappingRef:
        if (pool := self._pool) and self._end.is_live:
            return pool
        if pool:
            self._end.check_live()
        message = f"This {type(self).__name__.lower()} has been released; use it before that"
        raise MemlaneError("RELEASED", message)

    def _mapping(self) -> Mapping:
        """A faster `_check_live().mapping`. The end knows whether this is a forked child."""
        pool = self._pool
        return (self._end.is_live and pool and pool._mapping) or self._check_live().mapping

    def _hold(self) -> _Holder:
        with fork.lock:
            mapping = self._mapping()
            holder = self._holder() if self._holder else None
            if holder is None:
                holder = _holder_type(mapping.nbytes).from_address(mapping.address)
                holder.payload, holder.mapping = self, mapping
                self._holder = weakref.ref(holder)
        return holder

    def _let_go(self, order: StreamOrder | None) -> None:
        try:
            del self._pool  # This is atomic, so of two threads that release, only one goes on.
        except AttributeError:
            return
        if not self._nbytes:
            return
        if reference := self._holder:
            if reference() is not None:
                exports.sweep_cheaply()
            if (holder := reference()) is not None:
                holder.on_drop = _OnDrop(self, order)
                return
        self._finish(order)

    def _finish(self, order: StreamOrder | None) -> None:
        if order and not order.is_reached():
            poller.when(order.is_reached, partial(self._end.call_soon, self._give_back))
        else:
            self._end.call_soon(self._give_back)

    def _give_back(self) -> None:
        """Called with the lock held, once nothing here can use the bytes."""
        raise NotImplementedError


class _Holder(ctypes.Array):  # type: ignore[type-arg]
    """The pool's bytes, as an object that a payload's arrays, tensors and transfers all keep."""

    __slots__ = ("__weakref__", "mapping", "on_drop", "payload")
    _type_, _length_ = ctypes.c_ubyte, 0
    payload: Payload
    mapping: Mapping
    on_drop: _OnDrop


@lru_cache
def _holder_type(nbytes: int) -> type[_Holder]:
    """One type serves all of a pool's payloads. Creating a type for each size would be slow."""
    return type("_Holder", (_Holder,), {"__slots__": (), "_length_": nbytes})


class _OnDrop:
    """Finishes a release that has had to wait for the holder."""

    def __init__(self, payload: Payload, order: StreamOrder | None) -> None:
        self._payload, self._order = payload, order

    def __del__(self) -> None:
        if self._payload._end.is_live and not sys.is_finalizing():
            self._payload._finish(self._order)


class _PayloadRef(MappingRef):
    """What a payload's views have in place of a reference to the whole mapping."""

    def __init__(self, payload: Payload) -> None:
        self._payload = payload

    @property
    def mapping(self) -> Mapping:
        return self._payload._mapping()

    def array_holder(self) -> object:
        return self._payload._hold()

    def holders(self) -> list[object]:
        return [self._payload._hold()]

    def owner_is_gone(self, timeout: float = 0) -> bool:
        return False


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
        self._end, self._offset, self._nbytes = end, span.offset, span.nbytes
        self._span = span
        self._pool = pool

    def _give_back(self) -> None:
        self._span.drop()


class Received(Payload):
    _number: int
    _header: object

    @property
    def header(self) -> object:
        """`None` if none was sent."""
        if self._header is RecursionError:
            raise too_deep()
        return self._header


class Reply(Received):
    """The answer to a request. Its bytes lie in the receiver's pool, and outlive the receiver."""

    def __init__(self, end: End, pool: MappingRef, endpoint: Endpoint, record: Incoming) -> None:
        _, self._number, self._offset, self._nbytes, self._header = record
        self._end = end
        self._endpoint = weakref.ref(endpoint)  # A reply must not keep the rings mapped.
        self._pool = pool

    def _give_back(self) -> None:
        if endpoint := self._endpoint():
            endpoint.post((RELEASE, self._number, 0, 0, b""))
