"""Where a name is published."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

from .._checks import check_public_text, invalid
from .._errors import MemlaneError

_MAX_BYTES = 1024


class NameAddress(NamedTuple):
    # Of the socket on which the name's publisher listens.
    address: str
    # What a reader sends in place of a key's secret. Anyone who knows the name can compute it.
    secret: bytes


def check_name(name: object) -> str:
    if not isinstance(name, str):
        raise invalid("name", "a str", name)
    if (nbytes := len(name.encode(errors="surrogatepass"))) > _MAX_BYTES:
        message = f"A name has at most {_MAX_BYTES} bytes of UTF-8, not {nbytes}"
        raise MemlaneError("LIMIT", f"{message}; choose a shorter one")
    if not name:
        raise MemlaneError("INVALID_PARAM", "This name is empty; choose some text")
    check_public_text("name", name)
    return name


def address_of(name: str, socket_dir: str | None, uid: int) -> NameAddress:
    digest = hashlib.sha256(f"{uid}:{name}".encode()).digest()
    socket = f"mln1-{digest[:9].hex()}"
    return NameAddress(f"{socket_dir}/{socket}" if socket_dir else f"\0{socket}", digest[16:])
