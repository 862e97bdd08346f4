"""What a set's key grants first: JSON that lists its allocations and tensors."""

from __future__ import annotations

import json
from dataclasses import dataclass

from .._errors import MemlaneError
from .._keys.messages import Access, malformed_grant, size_field, text_field
from .._tensors.dtypes import dtype_of
from .._tensors.layout import Layout, make_layout

MAX_TENSORS = 1_000_000
# Each is up to two mappings in an importer, of the 65,530 that Linux allows by default.
MAX_ALLOCATIONS = 16_384
_MAX_BYTES = 256 << 20

# The index of a tensor's allocation, its offset there, and the index of its layout.
Entry = tuple[int, int, int]


@dataclass(frozen=True)
class Manifest:
    access: Access
    metadata: dict[str, object]
    # The type and the size of each.
    allocations: list[tuple[str, int]]
    # A model has few distinct layouts, so listing each once makes a set quicker to open.
    layouts: list[Layout]
    entries: dict[str, Entry]

    def encode(self) -> bytes:
        fields = {
            "access": self.access,
            "metadata": self.metadata,
            "allocations": [{"type": type, "byteLength": size} for type, size in self.allocations],
            "layouts": [
                {"dtype": dtype.name, "shape": shape, "strides": strides}
                for dtype, shape, strides in self.layouts
            ],
            "tensors": [[name, *entry] for name, entry in self.entries.items()],
        }
        data = json.dumps(fields, separators=(",", ":")).encode()
        check_manifest_bytes(len(data))
        return data


def check_limit(what: str, count: int, limit: int) -> None:
    if count > limit:
        message = f"A tensor set has at most {limit} {what}, not {count}"
        raise MemlaneError("LIMIT", f"{message}; split it into several sets")


def check_manifest_bytes(nbytes: int) -> None:
    check_limit("bytes of names, shapes and metadata", nbytes, _MAX_BYTES)


def decode_manifest(data: bytes) -> Manifest:
    """Checks what another process has said of its set."""
    try:
        return _parse(data)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise malformed_grant("does not describe a tensor set") from None


def _parse(data: bytes) -> Manifest:
    fields = json.loads(data)
    access, metadata = fields["access"], fields["metadata"]
    listed, described, tensors = lists = [fields[k] for k in ("allocations", "layouts", "tensors")]
    are_lists = all(isinstance(each, list) for each in lists)
    if access not in ("read", "read-write") or not isinstance(metadata, dict) or not are_lists:
        raise ValueError
    check_limit("allocations", len(listed), MAX_ALLOCATIONS)
    check_limit("tensors", max(len(tensors), len(described)), MAX_TENSORS)
    allocations = [(text_field(each, "type"), size_field(each, "byteLength")) for each in listed]
    layouts = [_parse_layout(each) for each in described]
    spans = [layout.span for layout in layouts]
    entries = {}
    for name, allocation, offset, index in tensors:
        if not (
            type(name) is str
            and type(allocation) is type(offset) is type(index) is int
            and (allocation | offset | index) >= 0
            and offset + spans[index] <= allocations[allocation][1]
        ):
            raise ValueError
        entries[name] = allocation, offset, index
    if len(entries) < len(tensors) or not all(size for _, size in allocations):
        raise ValueError
    return Manifest(access, metadata, allocations, layouts, entries)


def _parse_layout(fields: dict[str, object]) -> Layout:
    shape, strides = fields["shape"], fields["strides"]
    if not (isinstance(shape, list) and isinstance(strides, list)):
        raise ValueError
    try:
        return make_layout(dtype_of(fields["dtype"]), shape, strides)
    except MemlaneError as error:
        raise malformed_grant(f"has a tensor that cannot be read ({error.message})") from None
