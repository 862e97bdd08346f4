"""The importer's side of a tensor set."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator, Mapping

from .._checks import check_choice, check_timeout
from .._errors import MemlaneError, translate_os_errors
from .._keys.key_text import parse_key
from .._keys.lease import Lease
from .._keys.messages import Grant, decode_grant_json, malformed_grant, owner_gone_error
from .._keys.ticket import Ticket
from .._memory import Memory, import_mapping
from .._system.aio import run_async
from .._system.cleanup import Cleanup, lazily
from .._system.fork import Fd
from .._system.waiting import LEAVE_LOOP, Steps, run
from .._view import View
from .manifest import Manifest, check_manifest_bytes, decode_manifest


class TensorSet(Mapping[str, View]):
    """A read-only mapping from names to views. Tensors made from them keep their memory mapped."""

    def __init__(self, manifest: Manifest, source: Memory, memories: list[Memory]) -> None:
        """`source` is the memory that the manifest was read from."""
        self._manifest = manifest
        self._source = source
        self._memories = memories

    @property
    def metadata(self) -> dict[str, object]:
        return self._manifest.metadata

    @property
    def owner_gone(self) -> bool:
        """Whether the set's owner has released it or died. It stays mapped."""
        return self._source.owner_gone

    def wait_owner_gone(self, timeout: float | None = None) -> bool:
        """Waits for `owner_gone`, or for `timeout` seconds. Returns `owner_gone`."""
        return self._source.wait_owner_gone(timeout)

    async def wait_owner_gone_async(self, timeout: float | None = None) -> bool:
        """`wait_owner_gone`, for asyncio."""
        return await self._source.wait_owner_gone_async(timeout)

    def release(self) -> None:
        """Invalidates this object and its views. Tensors keep their allocations mapped."""
        run(_releasing([self._source, *self._memories]))

    async def release_async(self) -> None:
        """`release`, for asyncio."""
        await run_async(_releasing([self._source, *self._memories]))

    def __getitem__(self, name: str) -> View:
        allocation, offset, index = self._manifest.entries[name]
        dtype, shape, strides = self._manifest.layouts[index]
        try:
            return self._memories[allocation].view(
                dtype.name, shape, offset=offset, strides=strides
            )
        except MemlaneError as error:
            raise MemlaneError(error.code, f"{reprlib.repr(name)}: {error.message}") from None

    def __contains__(self, name: object) -> bool:
        return name in self._manifest.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._manifest.entries)

    def __len__(self) -> int:
        return len(self._manifest.entries)

    def __enter__(self) -> TensorSet:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    async def __aenter__(self) -> TensorSet:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.release_async()

    def __repr__(self) -> str:
        return f"<memlane.TensorSet of {len(self)} tensors>"


def _releasing(memories: list[Memory]) -> Steps[None]:
    # All are dropped first, so that one wait for the GPU covers them.
    for memory in memories:
        memory._ref.release()
    for memory in memories:
        yield from memory._releasing()


def open_tensors(
    key: str, *, device: int | None = None, timeout: float | None = 10, strict: bool = False
) -> TensorSet:
    """Opens the key of a tensor set. The options are as for `open`."""
    return run(_opening(parse_key(key, "tensor set"), device, timeout, strict))


async def open_tensors_async(
    key: str, *, device: int | None = None, timeout: float | None = 10, strict: bool = False
) -> TensorSet:
    """`open_tensors`, for asyncio."""
    return await run_async(_opening(parse_key(key, "tensor set"), device, timeout, strict))


def _opening(
    ticket: Ticket, device: int | None, timeout: float | None, strict: bool
) -> Steps[TensorSet]:
    check_choice("strict", strict, (False, True))
    limit = check_timeout(timeout)
    memories: list[Memory] = []

    def map_memory(grant: Grant, fds: list[Fd], strict: bool) -> Memory:
        with Cleanup() as cleanup:
            # The connection closes when the last of the set's memories has been unmapped.
            cleanup.defer(lazily([connection].clear))
            its_device = None if grant.domain == "shm" else device
            memories.append(Memory(import_mapping(cleanup, grant, fds, lease, its_device, strict)))
        return memories[-1]

    with translate_os_errors(), Cleanup() as connection, Cleanup() as received:
        lease = Lease(connection)
        grant, fds = yield from lease.request_grant(ticket, limit, received)
        check_manifest_bytes(grant.nbytes)
        lease.ask_ahead()
        yield LEAVE_LOOP
        try:
            manifest = decode_manifest(map_memory(grant, fds, True).read())
            received.close()
            for _, nbytes in manifest.allocations:
                with Cleanup() as batch:
                    payload, fds = lease.request_batch(batch)
                    if map_memory(decode_grant_json(payload), fds, strict).nbytes != nbytes:
                        raise malformed_grant("differs from its manifest")
                    batch.close()
            # A dead owner's IPC handle may have opened another allocation at that address.
            if lease.is_disconnected():
                raise owner_gone_error()
        except BaseException as error:
            is_stale = isinstance(error, MemlaneError) and lease.is_disconnected()
            run(_releasing(memories))
            if is_stale:
                raise owner_gone_error() from error
            raise
    return TensorSet(manifest, memories[0], memories[1:])
