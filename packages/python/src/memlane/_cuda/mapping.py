"""GPU memory: the cuda_ipc domain."""

from __future__ import annotations

from .._errors import MemlaneError
from .._keys.lease import Lease
from .._keys.messages import Access, Grant
from .._mapping import Mapping
from .._system import atomics, fork
from .._system.cleanup import Cleanup
from .details import Details
from .devices import has_atomics, uuids
from .doorbell import Doorbell
from .driver import LEGACY_STREAM
from .gpu import Gpu, gpu_of
from .streams import DEFAULT_STREAM, Stream, synchronize
from .unmapping import DeferredUnmap


class CudaMapping(Mapping):
    type = "cuda"

    def __init__(
        self,
        cleanup: Cleanup,
        *,
        gpu: Gpu,
        address: int,
        nbytes: int,
        access: Access,
        details: Details,
        doorbell: Doorbell,
        exported: fork.Fd | None = None,
        lease: Lease | None = None,
    ) -> None:
        super().__init__(cleanup, address, nbytes, access, lease)
        self.device = gpu.ordinal
        self.gpu = gpu
        self.details = details
        self.doorbell = doorbell
        self.exported = exported
        # Closing or freeing legacy memory waits for every stream, and blocks launches meanwhile.
        is_legacy = details.method == "legacy"
        self.unmap = DeferredUnmap(gpu.unmapper, cleanup, blocks_launches=is_legacy)
        # Until the user can launch kernels on the memory, it is unmapped as soon as it is dropped.
        self._unmap_trigger: Cleanup | None = None
        self._adder: Gpu | None = None
        if is_legacy:
            self.expose()

    def expose(self) -> None:
        if not self._unmap_trigger:
            with fork.lock:
                self._unmap_trigger = self._unmap_trigger or self.unmap.arm()

    def pack(self, access: Access) -> tuple[Grant, list[fork.Fd]]:
        needs_owner = self.details.method != "vmm"
        grant = Grant("cuda_ipc", "cuda", self.nbytes, access, needs_owner, self.details.encode())
        return grant, [self.doorbell.fd, *([self.exported] if self.exported else [])]

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self.gpu.context.check_not_capturing(LEGACY_STREAM)
        self.gpu.copy(target, source, nbytes, LEGACY_STREAM)

    def load(self, offset: int) -> int:
        return int.from_bytes(self.snapshot(offset, 8), "little")

    def add(self, offset: int, amount: int, stream: Stream | None) -> None:
        atomics.require()
        synchronize(stream or DEFAULT_STREAM, self.gpu.context)
        self.adder().add(self.address + offset, amount)
        self.doorbell.ring()

    def adder(self) -> Gpu:
        """Returns the GPU whose kernels add to its counters."""
        self._adder = self._adder or self._choose_adder()
        return self._adder

    def _choose_adder(self) -> Gpu:
        """Returns the memory's own GPU if it was opened for a peer that has no atomics on it."""
        home = uuids().index(self.details.uuid)
        if has_atomics(self.gpu.ordinal, home):
            return self.gpu
        if self.details.method == "legacy":
            raise MemlaneError(
                "UNSUPPORTED",
                f"Adds from GPU {self.gpu.ordinal} to this legacy memory on GPU {home} would not "
                f"be atomic; open the key on GPU {home}, or keep the counter in host memory",
            )
        gpu = gpu_of(home)
        gpu.set_access(self.address - self.details.offset, self.details.base_bytes, "read-write")
        return gpu

    def snapshot(self, offset: int, nbytes: int) -> bytes:
        return self.gpu.read(self.address + offset, nbytes)

    def futex(self, offset: int) -> tuple[int, int]:
        return self.doorbell.address, atomics.load(self.doorbell.address)
