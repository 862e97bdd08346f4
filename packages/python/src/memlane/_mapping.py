"""A mapping of shared memory in this process, and a releasable reference to one."""

from __future__ import annotations

import bisect
import itertools
import math
import os
import weakref
from abc import ABC, abstractmethod
from typing import Literal

from ._cuda.streams import Stream
from ._errors import MemlaneError
from ._keys.lease import Lease
from ._keys.messages import Access, Grant
from ._system import fork
from ._system.cleanup import Cleanup

MemoryType = Literal["host", "cuda"]


class Mapping(ABC):
    """Mapped memory. It is unmapped when the last Python reference to this object is dropped."""

    type: MemoryType
    # The ordinal of the GPU that uses it.
    device: int | None = None

    def __init__(
        self, cleanup: Cleanup, address: int, nbytes: int, access: Access, lease: Lease | None
    ) -> None:
        """Takes ownership of `cleanup`."""
        self.address = address
        # Where `read` finds the owner's bytes, even if tensors see private copies of some pages.
        self.shared_address = address
        self.nbytes = nbytes
        self.access = access
        # `None` in the memory's owner.
        self.lease = lease
        self.pid = os.getpid()
        self.cleanup = cleanup
        self._array_holder: weakref.ref[ArrayHolder] | None = None
        _index.add(self)

    def array_holder(self) -> ArrayHolder:
        with fork.lock:
            holder = (self._array_holder and self._array_holder()) or ArrayHolder(self)
            self._array_holder = weakref.ref(holder)
        return holder

    def expose(self) -> None:  # noqa: B027
        """Notes that the user has the address or a tensor, and may use it on any stream."""

    def check_not_inherited(self) -> None:
        if self.pid != os.getpid():
            message = "This memory belongs to the process that forked this one; open a key here"
            raise MemlaneError("RELEASED", message)

    def check_shareable(self) -> None:
        if self.lease:
            message = "Only the memory's owner makes keys; pass on the key that opened it"
            raise MemlaneError("UNSUPPORTED", message)

    def check_writable(self) -> None:
        if self.access == "read":
            message = "This memory was shared for reading; ask its owner for a read-write key"
            raise MemlaneError("ACCESS_DENIED", message)

    @abstractmethod
    def pack(self, access: Access) -> tuple[Grant, list[fork.Fd]]:
        """Returns the grant and the fds that an importer needs to map this memory."""

    @abstractmethod
    def copy(self, target: int, source: int, nbytes: int) -> None:
        """Copies between this memory and ordinary host memory, in either direction."""

    @abstractmethod
    def load(self, offset: int) -> int:
        """Reads a counter."""

    @abstractmethod
    def add(self, offset: int, amount: int, stream: Stream | None) -> None:
        """Adds to a counter, after the work that is queued on `stream`."""

    @abstractmethod
    def snapshot(self, offset: int, nbytes: int) -> bytes:
        """Reads a range of counters, without waiting for any stream. A value may be torn."""

    @abstractmethod
    def futex(self, offset: int) -> tuple[int, int]:
        """Returns the address and the value of the host word that an add to a counter wakes."""


class ArrayHolder:
    """The reference to a mapping that all its arrays and tensors share.

    Host arrays still work in a forked child. So while there are any, the child inherits the lease,
    and the owner goes on counting an importer.
    """

    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping
        if mapping.lease and mapping.type == "host":
            fd = mapping.lease.fd
            # The mappings of a tensor set have one lease.
            self._in_child = (fd.inherited_with and fd.inherited_with()) or Cleanup()
            fd.inherited_with = weakref.ref(self._in_child)


class MappingRef:
    """The one reference to a mapping that a `Memory`, its views and its counters all use."""

    def __init__(self, mapping: Mapping) -> None:
        self._mapping: Mapping | None = mapping

    @property
    def mapping(self) -> Mapping:
        mapping = self._mapping
        if not mapping:
            raise MemlaneError("RELEASED", "This memory has been released; open or allocate again")
        mapping.check_not_inherited()
        return mapping

    def array_holder(self) -> object:
        """Returns what an array or a tensor of these bytes must keep."""
        return self.mapping.array_holder()

    def holders(self) -> list[object]:
        """Returns what a transfer must keep, besides the mapping."""
        return []

    def owner_is_gone(self, timeout: float = 0) -> bool:
        """Waits up to `timeout` seconds for the owner to go. Always false in the owner itself."""
        mapping = self.mapping
        return mapping.lease is not None and mapping.lease.owner_is_gone(timeout)

    def release(self) -> None:
        self._mapping = None


class _AddressIndex:
    """Finds a mapping by binary search. Entries of collected mappings are dropped lazily."""

    def __init__(self) -> None:
        self._entries: list[tuple[int, int, weakref.ref[Mapping]]] = []
        self._tie_breaker = itertools.count()
        self._prune_at = 0

    def add(self, mapping: Mapping) -> None:
        entry = (mapping.address, next(self._tie_breaker), weakref.ref(mapping))
        with fork.lock:
            if len(self._entries) >= self._prune_at:
                self._entries = [each for each in self._entries if each[2]()]
                self._prune_at = 2 * len(self._entries) + 1
            bisect.insort(self._entries, entry)

    def find(self, address: int) -> Mapping | None:
        with fork.lock:
            for i in reversed(range(bisect.bisect(self._entries, (address, math.inf)))):
                if mapping := self._entries[i][2]():
                    return mapping if address < mapping.address + mapping.nbytes else None
                del self._entries[i]
        return None


_index = _AddressIndex()
mapping_at = _index.find
