"""The ranges of a pool that the user holds."""

from __future__ import annotations

import builtins
import ctypes
import sys
import weakref
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from .._checks import check_integer
from .._errors import MemlaneError
from .._mapping import Mapping, MappingRef
from .._system import fork
from .._system.waiting import Callback
from .._tensors import exports
from .._tensors.dtypes import UINT8, dtype_of
from .._tensors.layout import bytes_layout
from .._view import View
from .header import checked_header
from .progress import End
from .stream_order import StreamOrder, stream_order

_PayloadT = TypeVar("_PayloadT", bound="Payload")


class Payload:
    """A range of a pool. Dropping it, with its views and tensors, releases it."""

    # `None` once it has been released.
    _pool: MappingRef | None = None
    _holder: weakref.ref[_Holder] | None = None

    def __init__(
        self, end: End, pool: MappingRef, offset: int, nbytes: int, give_back: Callback | None
    ) -> None:
        """`give_back` is called, with the lock held, once nothing here can use the bytes."""
        self._end = end
        self._offset = offset
        self._nbytes = nbytes
        self._give_back = give_back
        self._pool = pool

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
        whole = View(_PayloadRef(self), self._offset, *bytes_layout(self._nbytes))
        is_whole = shape is strides is None and not check_integer("offset", offset)
        if is_whole and dtype_of(dtype) is UINT8:
            return whole
        return whole.view(dtype, shape, offset=offset, strides=strides)

    def memoryview(self) -> builtins.memoryview:
        """Returns host memory's bytes with no copy. Like a tensor, it holds them."""
        holder = self._hold()
        if holder.mapping.type != "host":
            return self.view().memoryview() if self._nbytes else memoryview(bytearray())
        # One ctypes type serves all payloads. Creating a type for each size would be slow.
        pages = (ctypes.c_ubyte * holder.mapping.nbytes).from_address(holder.mapping.address)
        vars(pages)["holder"] = holder
        return memoryview(pages).cast("B")[self._offset : self._offset + self._nbytes]

    def release(self, *, stream: object = None) -> None:
        """Invalidates it and its views. The bytes are held until `stream`'s work has finished.

        For GPU or pinned memory, `stream` defaults to PyTorch's current stream.
        """
        pool, end = self._pool, self._end
        order = None
        if pool and (self._nbytes or stream is not None) and end.is_live():
            order = stream_order(pool.mapping, stream)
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
        if not (pool := self._pool):
            message = f"This {type(self).__name__.lower()} has been released; use it before that"
            raise MemlaneError("RELEASED", message)
        self._end.check_live()
        return pool

    def _hold(self) -> _Holder:
        with fork.lock:
            pool = self._check_live()
            holder = (self._holder and self._holder()) or _Holder(self, pool.mapping)
            self._holder = weakref.ref(holder)
        return holder

    def _let_go(self, order: StreamOrder | None) -> None:
        self._pool = None
        # `pop` is atomic, so of two threads that release at once, only one gets it.
        if not (give_back := vars(self).pop("_give_back", None)):
            return
        finish = partial(self._end.call_soon, give_back)
        if order:
            finish = partial(order.then, finish)
        if holder := self._holder and self._holder():
            holder.on_drop = finish
            del holder
            exports.sweep_cheaply()
        else:
            finish()


class _Holder:
    """What a payload's arrays, tensors and transfers share. It holds the bytes."""

    on_drop: Callback | None = None

    def __init__(self, payload: Payload, mapping: Mapping) -> None:
        self._payload = payload
        self.mapping = mapping

    def __del__(self) -> None:
        if self.on_drop and self._payload._end.is_live() and not sys.is_finalizing():
            self.on_drop()


class _PayloadRef(MappingRef):
    """What a payload's views have in place of a reference to the whole mapping."""

    def __init__(self, payload: Payload) -> None:
        self._payload = payload

    @property
    def mapping(self) -> Mapping:
        return self._payload._check_live().mapping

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
        super().__init__(end, pool, span.offset, span.nbytes, span.drop)
        self._span = span


class Received(Payload):
    _header: object

    @property
    def header(self) -> object:
        """`None` if none was sent."""
        return checked_header(self._header)


class Reply(Received):
    """The answer to a request. Its bytes lie in the receiver's pool, and outlive the receiver."""
