"""`Memory`, and the entry points `allocate`, `open` and `share`."""

from __future__ import annotations

import dataclasses
import time
import weakref
from collections.abc import Callable
from functools import partial

from ._checks import check_choice, check_integer, check_timeout
from ._cuda import devices, unmapping
from ._cuda.exporting import export_tensor
from ._cuda.gpu import gpu_of
from ._cuda.importing import import_cuda
from ._cuda.legacy import allocate_legacy
from ._cuda.mapping import CudaMapping
from ._cuda.vmm import allocate_cuda
from ._errors import MemlaneError, translate_os_errors
from ._host import HostMapping, allocate_host, export_host, import_host
from ._keys.connection import Duplicate
from ._keys.key_text import parse_key
from ._keys.lease import Lease
from ._keys.messages import Access, Grant, owner_gone_error
from ._keys.service import Importer, Offer
from ._keys.ticket import Ticket
from ._mapping import Mapping, MappingRef, MemoryType
from ._memfd_name import check_label, create_memfd_name
from ._share import Share, check_share_options
from ._system import fork, poller
from ._system.aio import run_async
from ._system.cleanup import Cleanup
from ._system.waiting import LEAVE_LOOP, Pause, Steps, run
from ._tensors import exports
from ._tensors.describe import TensorInfo, describe_tensor
from ._tensors.description import decode_description, with_description
from ._tensors.layout import bytes_layout
from ._view import View

# How often, in seconds, `wait_owner_gone` checks whether another thread released the memory.
_RELEASE_CHECK_INTERVAL = 0.05


class Memory(View):
    """Allocated or opened memory, as a view of all its bytes."""

    def __init__(self, mapping: Mapping, description: object = None) -> None:
        super().__init__(MappingRef(mapping), 0, *bytes_layout(mapping.nbytes))
        self._description = description
        self._shares: list[Share] = []
        self._prune_shares_at = 0
        self._unmap = weakref.ref(mapping.unmap) if isinstance(mapping, CudaMapping) else None

    @property
    def owner_gone(self) -> bool:
        """Whether the owner of opened memory has released it or died. It stays mapped."""
        return self._ref.owner_is_gone()

    def wait_owner_gone(self, timeout: float | None = None) -> bool:
        """Waits for `owner_gone`, or for `timeout` seconds. Returns `owner_gone`."""
        return run(self._waiting_for_owner(timeout))

    async def wait_owner_gone_async(self, timeout: float | None = None) -> bool:
        """`wait_owner_gone`, for asyncio."""
        return await run_async(self._waiting_for_owner(timeout))

    def _waiting_for_owner(self, timeout: float | None) -> Steps[bool]:
        deadline = time.monotonic() + check_timeout(timeout)
        if not self._ref.mapping.lease:
            message = "This process is the memory's owner; wait on memory that it has opened"
            raise MemlaneError("INVALID_PARAM", message)
        is_gone = self._ref.owner_is_gone
        while not is_gone() and (left := deadline - time.monotonic()) > 0:
            yield Pause(
                left,
                lambda seconds: is_gone(min(seconds, _RELEASE_CHECK_INTERVAL)),
                partial(poller.when, is_gone),
            )
        return self.owner_gone

    def tensor(self) -> View:
        """Returns the tensor that the key was made from, with its dtype, shape and strides."""
        if self._description is None:
            message = "This memory was not opened from a tensor's key; use view(dtype, shape)"
            raise MemlaneError("INVALID_PARAM", message)
        dtype, shape, strides = decode_description(self._description, self.nbytes)
        return self.view(dtype.name, shape, strides=strides)

    def share(
        self,
        *,
        access: Access = "read-write",
        any_user: bool = False,
        on_open: Callable[[Importer], object] | None = None,
        on_close: Callable[[Importer], object] | None = None,
    ) -> Share:
        """Makes a new key. The callbacks run on memlane's callback thread."""
        check_share_options(access, any_user, on_open, on_close)
        return self._offer(access, any_user, on_open, on_close)

    def _offer(
        self,
        access: Access,
        any_user: bool,
        on_open: Callable[[Importer], object] | None,
        on_close: Callable[[Importer], object] | None,
        on_connect: Callable[[Duplicate], object] | None = None,
    ) -> Share:
        with translate_os_errors(), fork.lock:
            self._ref.mapping.check_shareable()
            grant, fds = self._ref.mapping.pack(access)
            offer = Offer(grant, fds, self._ref.mapping, any_user, on_open, on_close)
            offer.on_connect = on_connect
            made = Share(offer, "channel" if on_connect else "memory")
            # Pruning only when the list has doubled keeps the average cost of a key constant.
            if len(self._shares) >= self._prune_shares_at:
                self._shares = [each for each in self._shares if not each.is_over]
                self._prune_shares_at = 2 * len(self._shares) + 1
            self._shares.append(made)
            made._publish()
        return made

    def pin(self) -> bool:
        """Pins host memory for every GPU, so that copies of its tensors use DMA.

        Memory from a read key goes on following its owner. Returns false, and the memory stays
        pageable, if the GPU cannot pin it. It stays pinned until it is unmapped.
        """
        mapping = self._ref.mapping
        if not isinstance(mapping, HostMapping):
            raise MemlaneError("UNSUPPORTED", "GPU memory needs no pinning; pin only host memory")
        with translate_os_errors():
            is_pinned = mapping.pin()
        self._unmap = weakref.ref(mapping.pinned.unmap) if mapping.pinned else None
        return is_pinned

    def release(self) -> None:
        """Invalidates this object, its views, counters and keys. Tensors keep the memory mapped."""
        run(self._releasing())

    async def release_async(self) -> None:
        """`release`, for asyncio. Only GPU memory and pinned memory have anything to wait for."""
        await run_async(self._releasing())

    def _releasing(self) -> Steps[None]:
        self._ref.release()
        with fork.lock:
            shares = list(self._shares)
        for each in shares:
            each.release()
        self._shares.clear()  # Last, so that an interrupted release can be repeated.
        exports.sweep_cheaply(self._ref)
        if unmap := self._unmap and self._unmap():
            yield from unmap.finishing()

    def __enter__(self) -> Memory:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    async def __aenter__(self) -> Memory:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.release_async()


def allocate(
    nbytes: int,
    *,
    type: MemoryType | None = None,
    device: int | None = None,
    label: str | None = None,
) -> Memory:
    """Allocates zeroed memory. With no `type`, it is on a GPU if there is one.

    `label` names it in `memlane ps`.
    """
    nbytes = check_integer("nbytes", nbytes, minimum=1)
    check_choice("type", type, ("host", "cuda", None))
    check_label(label)
    exports.sweep_cheaply()
    try:
        return _allocate(nbytes, type, device, label)
    except MemlaneError as error:
        if error.code not in ("NO_MEMORY", "LIMIT"):
            raise
    # Dropped tensors may still be holding what is needed.
    exports.sweep()
    unmapping.finish_all()
    return _allocate(nbytes, type, device, label)


def _allocate(
    nbytes: int, type: MemoryType | None, device: int | None, label: str | None
) -> Memory:
    with translate_os_errors(), Cleanup() as cleanup:
        if type == "host" or (type is None and device is None and not devices.has_gpu()):
            _check_no_device(device)
            return Memory(allocate_host(cleanup, nbytes, label))
        ordinal = devices.default_device() if device is None else devices.check_device(device)
        allocator = allocate_cuda if devices.can_share_vmm(ordinal) else allocate_legacy
        name = create_memfd_name(nbytes, label, devices.bus_id(ordinal))
        return Memory(allocator(cleanup, gpu_of(ordinal), nbytes, name))


def open(
    key: str, *, device: int | None = None, timeout: float | None = 10, strict: bool = False
) -> Memory:
    """Opens a key that any Node or Python process on this machine has made.

    `device` is the GPU that will use the memory. It defaults to the GPU that the memory is on.
    With `strict`, host memory from a read key is read-only instead of copy-on-write: it follows its
    owner whoever pins it, but a store to it crashes the process.
    """
    return run(opening(parse_key(key), device, timeout, strict))


async def open_async(
    key: str, *, device: int | None = None, timeout: float | None = 10, strict: bool = False
) -> Memory:
    """`open`, for asyncio."""
    return await run_async(opening(parse_key(key), device, timeout, strict))


def opening(
    ticket: Ticket, device: int | None, timeout: float | None, strict: bool
) -> Steps[Memory]:
    check_choice("strict", strict, (False, True))
    limit = check_timeout(timeout)
    with translate_os_errors(), Cleanup() as cleanup, Cleanup() as received:
        lease = Lease(cleanup)
        grant, fds = yield from lease.request_grant(ticket, limit, received)
        if grant.domain == "cuda_ipc":
            yield LEAVE_LOOP
        try:
            memory = Memory(
                import_mapping(cleanup, grant, fds, lease, device, strict), grant.tensor
            )
        except MemlaneError as error:
            if lease.is_disconnected():
                raise owner_gone_error() from error
            raise
        # The driver cannot free the memory while one of these fds is open.
        received.close()
    # If the owner has died, its IPC handle may have opened another allocation at that address.
    if grant.needs_owner and lease.is_disconnected():
        memory.release()
        raise owner_gone_error()
    return memory


def share(
    tensor: object,
    *,
    access: Access = "read-write",
    any_user: bool = False,
    on_open: Callable[[Importer], object] | None = None,
    on_close: Callable[[Importer], object] | None = None,
    label: str | None = None,
) -> Share:
    """Makes a key for a GPU tensor, a host tensor in memlane's memory, a `View` or a `Memory`.

    It first waits for the tensor's queued work. The tensor is kept alive until the key is released
    or revoked and all its importers have released it.

    `label` names another library's memory in `memlane ps`. memlane's own keeps the label it has.
    """
    check_label(label)
    if isinstance(tensor, Memory):
        return tensor.share(access=access, any_user=any_user, on_open=on_open, on_close=on_close)
    check_share_options(access, any_user, on_open, on_close)
    info = describe_tensor(tensor)
    check_shareable(info, access)
    if not info.layout.nbytes:
        info = dataclasses.replace(describe_spare(info.device, label), layout=info.layout)
    with translate_os_errors():
        grant, fds = (
            export_host(info, access) if info.device is None else export_tensor(info, access, label)
        )
        grant = with_description(grant, info.layout)
        offer = Offer(grant, fds, info, any_user, on_open, on_close, may_be_reused=True)
        return Share(offer)._publish()


def check_shareable(tensor: TensorInfo, access: Access) -> None:
    if tensor.mapping:
        tensor.mapping.check_shareable()
    if tensor.read_only and access != "read":
        raise MemlaneError("ACCESS_DENIED", 'This tensor is read-only; share it with access="read"')


def describe_spare(device: int | None, label: str | None) -> TensorInfo:
    """An empty tensor may have no memory, and an importer needs some to map."""
    kind: MemoryType = "host" if device is None else "cuda"
    return describe_tensor(allocate(1, type=kind, device=device, label=label))


def import_mapping(
    cleanup: Cleanup,
    grant: Grant,
    fds: list[fork.Fd],
    lease: Lease,
    device: int | None,
    strict: bool,
) -> Mapping:
    if grant.domain == "shm":
        _check_no_device(device)
        return import_host(cleanup, grant, fds, lease, strict)
    if grant.domain == "cuda_ipc":
        return import_cuda(cleanup, grant, fds, lease, device)
    raise MemlaneError(
        "UNREACHABLE",
        f'This key\'s "{grant.type}" memory needs the {grant.domain} domain, which Python lacks; '
        'share "host" or "cuda" memory',
    )


def _check_no_device(device: int | None) -> None:
    if device is not None:
        raise MemlaneError("INVALID_PARAM", "Host memory has no device; omit the device argument")
