"""The owner's side of a tensor set."""

from __future__ import annotations

import dataclasses
import json
import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from .._checks import invalid
from .._cuda.doorbell import Doorbell
from .._cuda.driver import LEGACY_STREAM
from .._cuda.exporting import export_tensor
from .._cuda.streams import Stream, synchronize
from .._errors import MemlaneError, translate_os_errors
from .._host import export_host
from .._keys.messages import Access, Batch, ExportBatch, encode_grant_json
from .._keys.service import Importer, Offer
from .._memfd_name import check_label
from .._memory import allocate, check_shareable
from .._share import Share, check_share_options
from .._system.cleanup import Cleanup
from .._tensors.describe import SupportsDLPack, TensorInfo, describe_tensor
from .._tensors.layout import Layout
from .grouping import Extent, Group, extent_of, group
from .manifest import MAX_ALLOCATIONS, MAX_TENSORS, Manifest, check_limit


def share_tensors(
    tensors: Mapping[str, object],
    *,
    metadata: Mapping[str, object] | None = None,
    access: Access = "read-write",
    any_user: bool = False,
    on_open: Callable[[Importer], object] | None = None,
    on_close: Callable[[Importer], object] | None = None,
    label: str | None = None,
) -> Share:
    """Makes one key for named tensors, such as a `state_dict()`.

    Each is shared in place, as by `share`, except that tensors in ordinary host memory are copied.
    `label` is as for `share`, and also names that copy.
    """
    check_share_options(access, any_user, on_open, on_close)
    check_label(label)
    copied_metadata = _copy_metadata(metadata)
    described, extents = _describe(tensors, access)
    with translate_os_errors(), Cleanup() as cleanup:
        groups = group(described, extents, label)
        check_limit("allocations", len(groups), MAX_ALLOCATIONS)
        data = _manifest_of(described, groups, access, copied_metadata).encode()
        manifest = allocate(len(data), type="host", label="memlane manifest")
        manifest.write(data)
        grant, fds = manifest._ref.mapping.pack("read")
        grant = dataclasses.replace(grant, batches=_export(groups, access, label, cleanup))
        holder = (manifest, [each.info for each in groups], cleanup)
        offer = Offer(grant, fds, holder, any_user, on_open, on_close, may_be_reused=True)
        return Share(offer, "tensor set", sum(g.info.layout.nbytes for g in groups))._publish()


def _copy_metadata(metadata: Mapping[str, object] | None) -> dict[str, object]:
    try:
        if metadata is None or isinstance(metadata, Mapping):
            return dict(json.loads(json.dumps(dict(metadata or {}), allow_nan=False)))
    except (TypeError, ValueError, RecursionError):
        pass
    raise invalid("metadata", "a dict that JSON can hold", metadata)


def _describe(
    tensors: Mapping[str, object], access: Access
) -> tuple[dict[str, TensorInfo], dict[str, Extent]]:
    if not isinstance(tensors, Mapping):
        raise invalid("tensors", "a dict of tensors by name, such as model.state_dict()", tensors)
    check_limit("tensors", len(tensors), MAX_TENSORS)
    described, extents = {}, {}
    for name, tensor in tensors.items():
        if not isinstance(name, str):
            raise invalid("Each name in tensors", "a str", name)
        with _naming(name):
            # PyTorch does not export a tensor that requires a gradient.
            needs_detach = getattr(tensor, "requires_grad", False) and hasattr(tensor, "detach")
            info = describe_tensor(tensor.detach() if needs_detach else tensor)  # type: ignore[attr-defined]
            if info.mapping or info.device is not None:
                check_shareable(info, access)
            elif info.layout.nbytes and not isinstance(tensor, SupportsDLPack):
                raise MemlaneError(
                    "UNSUPPORTED", "This CUDA array is not in GPU memory; copy it there"
                )
            # Exporting an allocation waits only for the default stream.
            if info.stream and info.stream != LEGACY_STREAM:
                synchronize(Stream(info.stream, info.device))
            if info.layout.nbytes:
                extents[name] = extent_of(info)
            described[name] = info
    return described, extents


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except MemlaneError as error:
        shown = repr(name) if len(name) <= 200 else reprlib.repr(name)
        raise MemlaneError(error.code, f"tensors[{shown}]: {error.message}") from error.__cause__


def _manifest_of(
    tensors: dict[str, TensorInfo], groups: list[Group], access: Access, metadata: dict[str, object]
) -> Manifest:
    places = {name: (i, at) for i, each in enumerate(groups) for name, at in each.offsets.items()}
    indices: dict[Layout, int] = {}
    entries = {
        name: (*places[name], indices.setdefault(info.layout, len(indices)))
        for name, info in tensors.items()
    }
    allocations = [
        ("host" if each.info.device is None else "cuda", each.info.layout.nbytes) for each in groups
    ]
    return Manifest(access, metadata, allocations, list(indices), entries)


def _export(
    groups: list[Group], access: Access, label: str | None, cleanup: Cleanup
) -> list[ExportBatch]:
    """For each allocation, a batch with its grant and then its own batches."""
    batches: list[ExportBatch] = []
    doorbell = None
    for each in groups:
        with _naming(next(iter(each.offsets))):
            if each.info.device is None:
                grant, fds = export_host(each.info, access)
            else:
                doorbell = doorbell or Doorbell(cleanup)
                grant, fds = export_tensor(each.info, access, label, doorbell)
        batches += [partial(_fixed_batch, (encode_grant_json(grant), fds)), *grant.batches]
    return batches


def _fixed_batch(batch: Batch, _: Cleanup) -> Batch:
    return batch
