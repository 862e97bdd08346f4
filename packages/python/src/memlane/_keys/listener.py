"""The socket on which a process serves its keys."""

from __future__ import annotations

import atexit
import errno
import os
import socket
import sys
from contextlib import suppress

from .._errors import MemlaneError
from .._system import fork
from .._system.unpatched import Socket
from .ticket import MAX_SOCKET_DIR_BYTES


def listen(address: str, folder: str | None) -> Socket:
    """Returns a listening socket. Call it with `fork.lock` held."""
    if folder:
        prepare_folder(folder)
    listener = fork.close_on_fork(Socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    try:
        listener.bind(address)
        if folder:
            # Any user may connect: the folder's mode and the service's uid check limit access.
            os.chmod(address, 0o666)
        listener.listen(socket.SOMAXCONN)
        listener.setblocking(False)
    except BaseException as error:
        listener.close()
        if folder and getattr(error, "errno", None) != errno.EADDRINUSE:
            remove(address)
        raise
    return listener


def check_folder_length(folder: str) -> None:
    length = len(os.fsencode(folder))
    if length > MAX_SOCKET_DIR_BYTES:
        raise MemlaneError(
            "LIMIT",
            f"MEMLANE_SOCKET_DIR has {length} bytes, and a Unix socket allows "
            f"{MAX_SOCKET_DIR_BYTES}; choose a shorter path",
        )


def prepare_folder(folder: str) -> None:
    check_folder_length(folder)
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        message = f"MEMLANE_SOCKET_DIR {folder} cannot be created; choose a writable folder"
        raise MemlaneError("INVALID_PARAM", message) from error


def remove_at_exit(path: str) -> None:
    atexit.register(_remove_own, path, os.getpid())
    # A process that multiprocessing has forked ends with os._exit, which skips atexit.
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, _remove_own, (path, os.getpid()), exitpriority=-100)


def remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _remove_own(path: str, owner: int) -> None:
    if os.getpid() == owner:
        remove(path)
