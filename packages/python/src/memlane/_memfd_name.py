"""Describes an allocation in the name of a memfd, which `memlane ps` reads in /proc/PID/maps."""

from __future__ import annotations

import functools
import itertools
import re
import time

from ._checks import check_public_text, invalid
from ._errors import MemlaneError
from ._system import fork

# Linux allows a name 249 bytes, and the other fields take up to about 100.
_MAX_LABEL_BYTES = 128
_ESCAPED = re.compile(r"[%\x00-\x1f\x7f-\x9f]")

_serial = itertools.count(1)


def check_label(label: object) -> None:
    if label is None:
        return
    if not isinstance(label, str):
        raise invalid("label", "a str", label)
    if (
        len(label) > _MAX_LABEL_BYTES
        or len(_encode_label(label).encode(errors="surrogatepass")) > _MAX_LABEL_BYTES
    ):
        raise MemlaneError(
            "LIMIT",
            f"A label has at most {_MAX_LABEL_BYTES} bytes of UTF-8, where each byte of "
            '"%" or a control character counts as 3; choose a shorter one',
        )
    check_public_text("label", label)


def create_memfd_name(nbytes: int, label: str | None, bus_id: str = "") -> str:
    """Returns a name that no other allocation has. Without `bus_id`, it is of host memory."""
    owner = f"{fork.pid},{_start_time(fork.pid)},{next(_serial)}"
    memory = f"{'cuda' if bus_id else 'host'},{bus_id},{nbytes}"
    encoded = _encode_label(label) if label else ""
    return f"memlane:1,{owner},{time.monotonic_ns() // 1_000_000},{memory},{encoded}"


def _encode_label(label: str) -> str:
    return _ESCAPED.sub(lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), label)


@functools.cache
def _start_time(pid: int) -> int:
    """With its pid, this identifies a process even after the pid is reused. It is 0 if unknown.

    The argument makes a forked child read its own.
    """
    try:
        with open("/proc/self/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[19])
    except OSError:
        return 0
