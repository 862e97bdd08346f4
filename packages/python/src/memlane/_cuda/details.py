"""The `details` field of a grant in the cuda_ipc domain."""

from __future__ import annotations

import base64
import os
import re
from dataclasses import dataclass, replace

from .._keys.messages import Grant, malformed_grant, size_field, text_field

HANDLE_BYTES = 64

_CHUNKS_VERSION = 1
_TOKEN = int.from_bytes(os.urandom(8), "little")


def process_token() -> str:
    """Returns an id that is unique to this process. A forked child gets a different one."""
    return f"{_TOKEN ^ os.getpid():x}"


@dataclass(frozen=True)
class Details:
    method: str
    uuid: str
    # The size of the allocation or of all the chunks, and where in that the shared bytes start.
    base_bytes: int
    offset: int
    # For the methods "legacy" and "fabric".
    handle: bytes = b""
    # For "legacy": the owner's token, and the allocation's address there.
    process: str = ""
    base: int = 0
    # For "chunks": "fd" or "fabric".
    handle_type: str = ""
    # The name for a marker, if the doorbell is a whole tensor set's.
    memfd_name: str = ""

    def encode(self) -> dict[str, object]:
        fields: dict[str, object] = {
            "method": self.method,
            "uuid": self.uuid,
            "baseBytes": self.base_bytes,
            "offset": self.offset,
        }
        if self.method == "chunks":
            fields.update(version=_CHUNKS_VERSION, handleType=self.handle_type)
        elif self.method != "vmm":
            fields["handle"] = base64.b64encode(self.handle).decode()
        if self.method == "legacy":
            fields.update(process=self.process, base=f"{self.base:x}")
        if self.memfd_name:
            fields["memfdName"] = self.memfd_name
        return fields


def decode_details(grant: Grant, fd_count: int) -> Details:
    try:
        details = _parse(grant.details)
        if "memfdName" in grant.details:
            details = replace(details, memfd_name=text_field(grant.details, "memfdName"))
        fits = details.offset + grant.nbytes <= details.base_bytes
        if fits and fd_count == (2 if details.method == "vmm" else 1):
            return details
    except ValueError:
        pass
    raise malformed_grant("does not describe CUDA memory")


def _parse(fields: dict[str, object]) -> Details:
    method = text_field(fields, "method")
    common = (
        text_field(fields, "uuid"),
        size_field(fields, "baseBytes"),
        size_field(fields, "offset"),
    )
    if method == "vmm":
        return Details(method, *common)
    if method == "chunks":
        handle_type = text_field(fields, "handleType")
        if size_field(fields, "version") != _CHUNKS_VERSION or handle_type not in ("fd", "fabric"):
            raise ValueError
        return Details(method, *common, handle_type=handle_type)
    handle = base64.b64decode(text_field(fields, "handle"))
    if len(handle) != HANDLE_BYTES:
        raise ValueError
    if method == "fabric":
        return Details(method, *common, handle)
    base = text_field(fields, "base")
    if method != "legacy" or not re.fullmatch(r"[0-9a-f]{1,16}", base):
        raise ValueError
    return Details(method, *common, handle, text_field(fields, "process"), int(base, 16))
