"""memlane's error class, with the same codes as in Node."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

ErrorCode = Literal[
    "INVALID_PARAM",
    "OUT_OF_RANGE",
    "RELEASED",
    "INVALID_KEY",
    "STALE_KEY",
    "ACCESS_DENIED",
    "NO_DEVICE",
    "NO_MEMORY",
    "UNSUPPORTED",
    "UNREACHABLE",
    "PEER_GONE",
    "TIMED_OUT",
    "LIMIT",
    "DRIVER",
    "NAME_TAKEN",
]


class MemlaneError(Exception):
    """Programs branch on `code`. The message gives the cause and how to fix it."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class ExportError(MemlaneError, BufferError):
    """DLPack and the buffer protocol require a failed export to raise a `BufferError`."""


@contextmanager
def translate_os_errors() -> Iterator[None]:
    """Re-raises an `OSError` as the matching `MemlaneError`."""
    try:
        yield
    except OSError as error:
        raise _translate(error) from error


def _translate(error: OSError) -> MemlaneError:
    if error.errno in (errno.ENOMEM, errno.ENOSPC, errno.ENOBUFS):
        message = f"The host is out of memory ({error}); release some, or ask for less"
        return MemlaneError("NO_MEMORY", message)
    if error.errno == errno.EFBIG:
        message = "Shared host memory is a file, and this exceeds `ulimit -f`; raise that limit"
        return MemlaneError("LIMIT", message)
    if error.errno in (errno.EMFILE, errno.ENFILE):
        message = "The process is out of file descriptors; release memory, or raise `ulimit -n`"
        return MemlaneError("LIMIT", message)
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        message = f"Permission was denied ({error}); check the socket folder's permissions"
        return MemlaneError("ACCESS_DENIED", message)
    message = f"A system call failed ({error}); `memlane info` shows what works on this machine"
    return MemlaneError("DRIVER", message)
