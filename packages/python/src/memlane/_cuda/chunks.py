"""Both ends of a key to a range over several VMM allocations, each of which is a chunk."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import partial

from .._keys.lease import Lease
from .._keys.messages import MAX_FDS, Access, Batch, ExportBatch, malformed_grant
from .._system.cleanup import Cleanup
from .._system.fork import Fd
from .context import Context
from .details import HANDLE_BYTES, Details
from .gpu import Gpu
from .vmm import export_fabric, export_fd, import_handle, map_at, reserve

# A batch has one record for each chunk: its size, and its fabric handle if it has no fd.
_RECORDS = {"fd": struct.Struct("<Q0s"), "fabric": struct.Struct(f"<Q{HANDLE_BYTES}s")}


def batches_of(
    context: Context, chunks: Sequence[tuple[int, int]], handle_type: str
) -> list[ExportBatch]:
    """`chunks` has the size and the allocation handle of each."""

    def export(start: int, cleanup: Cleanup) -> Batch:
        payload, fds = b"", []
        for nbytes, handle in chunks[start : start + MAX_FDS]:
            if handle_type == "fd":
                fds.append(export_fd(cleanup, context, handle))
            fabric_handle = export_fabric(context, handle) if handle_type == "fabric" else b""
            payload += _RECORDS[handle_type].pack(nbytes, fabric_handle)
        return payload, fds

    return [partial(export, start) for start in range(0, len(chunks), MAX_FDS)]


def import_chunks(
    cleanup: Cleanup, gpu: Gpu, details: Details, lease: Lease, access: Access
) -> int:
    """Reserves one range, maps the owner's chunks into it end to end, and returns its address."""
    base = address = reserve(cleanup, gpu, details.base_bytes)
    while bytes_left := base + details.base_bytes - address:
        with Cleanup() as received:
            batch = lease.request_batch(received)
            for nbytes, shareable in decode_chunks(batch, details.handle_type, bytes_left):
                map_at(cleanup, gpu, address, nbytes, import_handle(cleanup, gpu, shareable))
                address += nbytes
            received.close()
    gpu.set_access(base, details.base_bytes, access)
    return base


def decode_chunks(batch: Batch, handle_type: str, bytes_left: int) -> list[tuple[int, Fd | bytes]]:
    """Returns each chunk's size, and its fd or fabric handle. They must fit in `bytes_left`."""
    payload, fds = batch
    record = _RECORDS[handle_type]
    if payload and len(payload) % record.size == 0:
        sizes, handles = zip(*record.iter_unpack(payload))
        has_its_fds = len(fds) == (len(sizes) if handle_type == "fd" else 0)
        if has_its_fds and all(sizes) and sum(sizes) <= bytes_left:
            return list(zip(sizes, fds or handles))
    raise malformed_grant("does not describe chunks of CUDA memory")
