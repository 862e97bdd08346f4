"""The contents of a key: the owner's socket address, and the secret that opens the memory."""

from __future__ import annotations

import hashlib
import os
import re
import struct
from dataclasses import dataclass, field
from pathlib import Path

# A Unix socket's path has at most 107 bytes, and the file name takes the rest.
MAX_SOCKET_DIR_BYTES = 82

_FIXED = struct.Struct("<II8s16s8sB")


@dataclass(frozen=True)
class Ticket:
    # These two are used only to explain a failed connect. They are 0 if unknown.
    machine: int
    network: int
    service: bytes
    secret: bytes = field(repr=False)
    # The owner sends this and the importer never does, so no other process can pose as the owner.
    seal: bytes = field(repr=False)
    # `None` for an abstract socket.
    socket_dir: str | None

    def encode(self) -> bytes:
        folder = os.fsencode(self.socket_dir or "")
        fixed = (self.machine, self.network, self.service, self.secret, self.seal, len(folder))
        return _FIXED.pack(*fixed) + folder


def decode_ticket(data: bytes) -> Ticket | None:
    """Returns `None` if the data is truncated. Bytes after the ticket are ignored."""
    if len(data) < _FIXED.size:
        return None
    machine, network, service, secret, seal, length = _FIXED.unpack_from(data)
    folder = data[_FIXED.size : _FIXED.size + length]
    if len(folder) < length:
        return None
    return Ticket(machine, network, service, secret, seal, os.fsdecode(folder) or None)


def socket_address(service: bytes, socket_dir: str | None) -> str:
    name = f"memlane-{service.hex()}"
    return f"\0{name}" if socket_dir is None else f"{socket_dir}/{name}"


def own_socket_dir() -> str | None:
    folder = os.environ.get("MEMLANE_SOCKET_DIR", "").strip()
    if quoted := re.fullmatch(r"""(["'])(.*)\1""", folder, re.DOTALL):
        folder = quoted[2].strip()  # `docker --env-file` leaves quotes in.
    return None if folder.lower() in ("", "none") else os.path.abspath(folder)


def differs(theirs: int, ours: int) -> bool:
    """Compares ids of machines or of networks, where 0 is unknown."""
    return 0 not in (theirs, ours) and theirs != ours


def own_machine() -> int:
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    except OSError:
        return 0
    return int.from_bytes(hashlib.sha256(boot_id).digest()[:4], "little")


def own_network() -> int:
    try:
        return os.stat("/proc/self/ns/net").st_ino & 0xFFFFFFFF
    except OSError:
        return 0
