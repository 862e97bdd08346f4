"""Host memory: the shm domain."""

from __future__ import annotations

import ctypes
import dataclasses
from contextlib import closing

from ._cuda.devices import default_device
from ._cuda.gpu import gpu_of
from ._cuda.pinning import Pin
from ._cuda.streams import Stream, synchronize
from ._errors import MemlaneError
from ._keys.lease import Lease
from ._keys.messages import TENSOR_VERSION, Access, Grant, malformed_grant, size_field
from ._mapping import Mapping
from ._memfd_name import create_memfd_name
from ._system import atomics, libc, memfd
from ._system.cleanup import Cleanup
from ._system.copy_on_write import CopyOnWrite
from ._system.fork import Fd
from ._system.mutex import Mutex
from ._tensors.describe import TensorInfo


class HostMapping(Mapping):
    type = "host"

    def __init__(
        self,
        cleanup: Cleanup,
        fd: Fd,
        nbytes: int,
        access: Access,
        lease: Lease | None,
        *,
        offset: int = 0,
        strict: bool = False,
    ) -> None:
        """`offset` is where in the file the memory starts."""
        self._fd = fd
        end = max(offset + nbytes, 1)  # mmap refuses 0.
        mode = libc.READ if access == "read" else libc.READ_WRITE
        self._shared_base = libc.map_file(cleanup, fd.number, end, mode)
        # A store to a read-only page would segfault, so by default tensors get private pages.
        is_private = access == "read" and not strict
        self._private = CopyOnWrite(cleanup, fd.number, end) if is_private else None
        # Close before unmapping: whichever is last frees the pages, and only munmap drops the GIL.
        cleanup.defer(fd.closing())
        base = self._private.address if self._private else self._shared_base
        super().__init__(cleanup, base + offset, nbytes, access, lease)
        self.shared_address = self._shared_base + offset
        self.pinned: Pin | None = None
        self._can_pin = True
        self._pin_lock = Mutex()

    def pin(self) -> bool:
        with self._pin_lock:
            if self._can_pin and self.nbytes and not self.pinned:
                pin = Pin(gpu_of(default_device()), self.cleanup)
                # The driver keeps the pages that it finds, whatever is mapped there afterwards.
                with closing(Cleanup()) as registering:
                    if self._private:
                        self._private.show_shared_pages(registering, self._shared_base)
                    read_only = self.access == "read"
                    self._can_pin = pin.register(self.address, self.nbytes, read_only=read_only)
                    self.pinned = pin if self._can_pin else None
            return self._can_pin

    def pack(self, access: Access) -> tuple[Grant, list[Fd]]:
        return Grant("shm", "host", self.nbytes, access, False, {}), [self._fd]

    def copy(self, target: int, source: int, nbytes: int) -> None:
        ctypes.memmove(target, source, nbytes)

    def load(self, offset: int) -> int:
        return atomics.load(self.shared_address + offset)

    def add(self, offset: int, amount: int, stream: Stream | None) -> None:
        if stream is not None:
            synchronize(stream)
        atomics.add(self.shared_address + offset, amount)

    def snapshot(self, offset: int, nbytes: int) -> bytes:
        return ctypes.string_at(self.shared_address + offset, nbytes)

    def futex(self, offset: int) -> tuple[int, int]:
        return self.shared_address + offset, self.load(offset)


def allocate_host(cleanup: Cleanup, nbytes: int, label: str | None) -> HostMapping:
    fd = memfd.create(cleanup, nbytes, create_memfd_name(nbytes, label))
    return HostMapping(cleanup, fd, nbytes, "read-write", None)


def export_host(tensor: TensorInfo, access: Access) -> tuple[Grant, list[Fd]]:
    if not tensor.mapping:
        raise MemlaneError(
            "UNSUPPORTED",
            "This tensor is not in GPU memory, and no other process can map the host memory that "
            'it is in; copy it into memory from memlane.allocate(nbytes, type="host")',
        )
    grant, fds = tensor.mapping.pack(access)
    if offset := tensor.address - tensor.mapping.address:
        grant = dataclasses.replace(grant, details={"offset": offset}, version=TENSOR_VERSION)
    return dataclasses.replace(grant, nbytes=tensor.layout.span), fds


def import_host(
    cleanup: Cleanup, grant: Grant, fds: list[Fd], lease: Lease, strict: bool
) -> HostMapping:
    try:
        offset = size_field({"offset": 0, **grant.details}, "offset")
    except ValueError:
        raise malformed_grant("has no valid offset in the host memory") from None
    if len(fds) != 1 or not memfd.is_safe_to_map(fds[0], max(offset + grant.nbytes, 1)):
        raise malformed_grant("has no valid fd for the host memory")
    return HostMapping(
        cleanup, fds[0], grant.nbytes, grant.access, lease, offset=offset, strict=strict
    )
