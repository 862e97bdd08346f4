"""Shared host memory: memfds that are sealed against resizing."""

from __future__ import annotations

import errno
import fcntl
import os
import resource
from contextlib import closing, suppress
from functools import partial

from .._errors import MemlaneError
from . import fork
from .cleanup import Cleanup
from .libc import INACCESSIBLE_PRIVATE, libc, map_file
from .limits import available_bytes

# Some builds of Python lack these names, and `os.memfd_create`.
_CLOSE_ON_EXEC, _SEALABLE = 1, 2
_ADD_SEALS, _GET_SEALS = 1033, 1034
_SEAL_SEAL, _SEAL_SHRINK, _SEAL_GROW = 1, 2, 4

# A signal rolls back a whole fallocate, so under a profiler's timer a large one would never finish.
_STEP_BYTES = 2 << 20
# Smaller allocations are not worth reading /proc/meminfo for.
_MIN_CHECKED_BYTES = 16 << 20


def create(cleanup: Cleanup, nbytes: int, name: str = "memlane") -> fork.Fd:
    _check_available(nbytes)
    # `ulimit -f` applies to a memfd, and the kernel sends SIGXFSZ to a process that exceeds it.
    if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < nbytes:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    fd = fork.Fd(cleanup)
    fd.open(partial(libc.memfd_create, name.encode(), _CLOSE_ON_EXEC | _SEALABLE))
    for start in range(0, nbytes, _STEP_BYTES):
        os.posix_fallocate(fd.number, start, min(_STEP_BYTES, nbytes - start))
    fcntl.fcntl(fd.number, _ADD_SEALS, _SEAL_SHRINK | _SEAL_GROW | _SEAL_SEAL)
    return fd


def add_marker(cleanup: Cleanup, name: str) -> None:
    """Puts a name in /proc/PID/maps, by mapping an empty memfd. It holds no fd and no page."""
    # A process that is out of fds or of mappings is not listed, but its memory still works.
    with suppress(OSError), closing(Cleanup()) as temporary:
        fd = fork.Fd(temporary)
        fd.open(partial(libc.memfd_create, name.encode(errors="replace"), _CLOSE_ON_EXEC))
        map_file(cleanup, fd.number, 1, INACCESSIBLE_PRIVATE)


def is_safe_to_map(fd: fork.Fd, nbytes: int) -> bool:
    """Whether the file has `nbytes` and cannot shrink. An access past its end raises SIGBUS."""
    try:
        seals = fcntl.fcntl(fd.number, _GET_SEALS)
    except OSError:
        return False
    return bool(seals & _SEAL_SHRINK) and os.fstat(fd.number).st_size >= nbytes


def _check_available(nbytes: int) -> None:
    """Linux does not fail an allocation of shared memory: it runs the OOM killer instead."""
    if nbytes < _MIN_CHECKED_BYTES:
        return
    available = available_bytes()
    if available is not None and nbytes > available:
        raise MemlaneError(
            "NO_MEMORY",
            f"{nbytes} bytes of host memory were asked for and {available} are available; "
            "release some, or ask for less",
        )
