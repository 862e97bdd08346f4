"""The messages between an importer and a key's owner."""

from __future__ import annotations

import enum
import json
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, cast, get_args

from .._checks import MAX_SIZE
from .._errors import ErrorCode, MemlaneError
from .._system.cleanup import Cleanup
from .._system.fork import Fd

Access = Literal["read", "read-write"]
# A payload and its fds.
Batch = tuple[bytes, list[Fd]]
# Makes a batch, whose fds the `Cleanup` closes.
ExportBatch = Callable[[Cleanup], Batch]

MAX_BYTES = 16384
MAX_FDS = 8
# The version of a grant whose tensor a reader of version 1 would misread.
TENSOR_VERSION = 2

_MAGIC = b"MLKS"
_VERSION = 1
_HEADER = struct.Struct("<4sHH")
_SECRET_BYTES = 16


class Kind(enum.IntEnum):
    OPEN = 1
    GRANT = 2
    OWNER_GONE = 3
    UNKNOWN_SECRET = 4
    WRONG_USER = 5
    TOO_MANY_CONNECTIONS = 6
    OTHER_VERSION = 7
    MALFORMED = 8
    WRONG_TRANSPORT = 9
    NEXT_BATCH = 14
    BATCH = 15
    EXPORT_FAILED = 16
    JOIN = 17
    ACCEPT = 18
    REJECT = 19
    WAKE = 20


_REFUSALS: dict[int, tuple[ErrorCode, str]] = {
    Kind.UNKNOWN_SECRET: (
        "STALE_KEY",
        "The owner has revoked this key or released its memory; ask it for a new key",
    ),
    Kind.WRONG_USER: (
        "ACCESS_DENIED",
        "This key's owner runs as another user; run as that user, or have it share with any user",
    ),
    Kind.TOO_MANY_CONNECTIONS: (
        "LIMIT",
        "The key's owner has no room for another importer; release some, or raise its `ulimit -n`",
    ),
    Kind.WRONG_TRANSPORT: (
        "UNREACHABLE",
        "This key is served only over the network, which Python does not use; if it is a relay's, "
        "open the first key, and otherwise add shm and cuda_ipc to its owner's transports",
    ),
}


@dataclass(frozen=True)
class Grant:
    """The owner's reply to a valid secret. The fds travel beside it, as SCM_RIGHTS."""

    domain: str
    type: str
    nbytes: int
    access: Access
    # Whether the memory may be reused once the owner has died.
    needs_owner: bool
    details: dict[str, object]
    # The description of the tensor that the key was made from, if any. It is checked on use.
    tensor: object = None
    version: int = _VERSION
    # In the owner: what does not fit in the grant. Each batch is made when an importer requests it.
    batches: Sequence[ExportBatch] = ()


def encode(kind: Kind, payload: bytes = b"", version: int = _VERSION) -> bytes:
    return _HEADER.pack(_MAGIC, version, kind) + payload


def encode_grant(seal: bytes, grant: Grant) -> bytes:
    return encode(Kind.GRANT, seal + encode_grant_json(grant), grant.version)


def encode_grant_json(grant: Grant) -> bytes:
    fields = {
        "domain": grant.domain,
        "type": grant.type,
        "byteLength": grant.nbytes,
        "access": grant.access,
        "needsOwner": grant.needs_owner,
        "offset": 0,
        "details": grant.details,
    }
    if grant.tensor is not None:
        fields["tensor"] = grant.tensor
    return json.dumps(fields, separators=(",", ":")).encode()


def decode_open(message: bytes) -> bytes | Kind:
    """Returns the secret in an OPEN request, or the refusal to send if the request is invalid."""
    if len(message) < _HEADER.size or not message.startswith(_MAGIC):
        return Kind.MALFORMED
    _, version, kind = _HEADER.unpack_from(message)
    if version != _VERSION:
        return Kind.OTHER_VERSION
    if kind != Kind.OPEN or len(message) != _HEADER.size + _SECRET_BYTES:
        return Kind.MALFORMED
    return message[_HEADER.size :]


def check_answer(message: bytes, expected: Kind) -> bytes:
    """Returns the payload of a reply of the expected kind, and raises the error for any other."""
    if len(message) < _HEADER.size or not message.startswith(_MAGIC):
        raise owner_gone_error()
    _, version, kind = _HEADER.unpack_from(message)
    if version != _VERSION and (version, kind) != (TENSOR_VERSION, Kind.GRANT):
        raise malformed_grant(f"has version {version}")
    if kind in _REFUSALS:
        raise MemlaneError(*_REFUSALS[kind])
    payload = message[_HEADER.size :]
    if kind == expected:
        return payload
    if kind == Kind.OWNER_GONE:
        raise owner_gone_error()
    if kind == Kind.REJECT:
        name, _, cause = payload.decode(errors="replace").partition(" ")
        code = cast("ErrorCode", name) if name in get_args(ErrorCode) else "UNSUPPORTED"
        raise MemlaneError(code, f"The channel's owner could not add this receiver: {cause}")
    if kind != Kind.EXPORT_FAILED:
        raise malformed_grant(f"is of kind {kind}")
    cause = payload.decode(errors="replace")
    raise MemlaneError("DRIVER", f"The key's owner could not export its memory: {cause}")


def decode_answer(message: bytes, seal: bytes) -> Grant:
    """Returns the grant in the owner's reply. Any other reply raises the matching error."""
    payload = check_answer(message, Kind.GRANT)
    # A wrong seal means that the owner died and another process bound its socket name.
    if not payload.startswith(seal):
        raise owner_gone_error()
    return decode_grant_json(payload[len(seal) :], _HEADER.unpack_from(message)[1])


def decode_grant_json(text: bytes, version: int = _VERSION) -> Grant:
    try:
        return _parse_grant(text, version)
    except (ValueError, RecursionError):
        raise malformed_grant("does not describe memory") from None


def _parse_grant(text: bytes, version: int) -> Grant:
    fields = _object(json.loads(text))
    nbytes, needs_owner = size_field(fields, "byteLength"), fields.get("needsOwner")
    access, tensor = text_field(fields, "access"), fields.get("tensor")
    is_tensor_version = version == TENSOR_VERSION
    if (
        access not in ("read", "read-write")
        or not isinstance(needs_owner, bool)
        or size_field(fields, "offset") >= (1 if is_tensor_version else nbytes)
        or (is_tensor_version and tensor is None)
    ):
        raise ValueError
    return Grant(
        domain=text_field(fields, "domain"),
        type=text_field(fields, "type"),
        nbytes=nbytes,
        access="read" if access == "read" else "read-write",
        needs_owner=needs_owner,
        details=_object(fields.get("details")),
        tensor=tensor,
        version=version,
    )


def _object(value: object) -> dict[str, object]:
    if isinstance(value, dict):
        return value
    raise ValueError


def size_field(fields: dict[str, object], name: str) -> int:
    value = fields.get(name)
    if isinstance(value, int) and not isinstance(value, bool) and 0 <= value <= MAX_SIZE:
        return value
    raise ValueError(name)


def text_field(fields: dict[str, object], name: str) -> str:
    value = fields.get(name)
    if isinstance(value, str):
        return value
    raise ValueError(name)


def owner_gone_error() -> MemlaneError:
    message = "This key's owner has released its memory or exited; ask for a new key"
    return MemlaneError("STALE_KEY", message)


def malformed_grant(problem: str) -> MemlaneError:
    return MemlaneError(
        "UNSUPPORTED",
        f"The key's owner sent an answer that {problem}; "
        "use the same version of memlane in both processes",
    )
