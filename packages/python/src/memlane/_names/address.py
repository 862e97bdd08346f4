"""Where a name is published."""

from __future__ import annotations

import hashlib
import re
from typing import NamedTuple

from .._checks import invalid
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
        problem = "is empty; choose some text"
    elif re.search("[\ud800-\udfff]", name):
        problem = "has half of a surrogate pair; use valid Unicode"
    elif re.search(r"ml[a-z]?\d+_[\w-]{60}", name, re.ASCII):
        problem = "is a key; pass the name first"  # Messages show names, and must never show a key.
    else:
        return name
    raise MemlaneError("INVALID_PARAM", f"This name {problem}")


def address_of(name: str, socket_dir: str | None, uid: int) -> NameAddress:
    digest = hashlib.sha256(f"{uid}:{name}".encode()).digest()
    socket = f"mln1-{digest[:9].hex()}"
    return NameAddress(f"{socket_dir}/{socket}" if socket_dir else f"\0{socket}", digest[16:])
