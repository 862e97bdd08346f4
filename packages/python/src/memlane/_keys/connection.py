"""One end of a key's connection."""

from __future__ import annotations

import _socket
import array
import errno
import fcntl
import os
import select
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from .._system import fork, green, poller, unpatched
from .._system.cleanup import Cleanup, lazily
from .._system.libc import libc
from .._system.waiting import Pause
from . import messages

# `poll` takes no more than 2**31 milliseconds.
MAX_POLL_SECONDS = 86400.0
_CREDENTIALS = struct.Struct("iII")
_SEND_FLAGS = socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT


class _UnownedSocket(_socket.socket):
    """Socket methods for an fd that something else closes."""

    __del__ = _socket.socket.detach


_new_socket = partial(
    libc.socket, int(socket.AF_UNIX), socket.SOCK_SEQPACKET | socket.SOCK_CLOEXEC, 0
)


class Connection:
    def __init__(self, cleanup: Cleanup, open_fd: Callable[[], int] = _new_socket) -> None:
        """`open_fd` is a libc call that returns a socket's fd, which `cleanup` closes."""
        self.fd = fork.Fd(cleanup)
        self.fd.open(open_fd)
        self.socket = _UnownedSocket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, self.fd.number)
        self.socket.setblocking(False)

    def readable(self, seconds: float) -> Pause:
        """A pause until there is a message, or the other end has closed."""
        is_readable = partial(self.poll, select.POLLIN)
        return Pause(seconds, is_readable, partial(poller.when, is_readable))

    def poll(self, events: int, timeout: float = 0) -> bool:
        watched = unpatched.poll()
        watched.register(self.fd.number, events)
        if timeout and green.is_active():
            return green.wait_until(partial(watched.poll, 0), timeout)
        return bool(watched.poll(1000 * min(timeout, MAX_POLL_SECONDS)))

    def receive(self, cleanup: Cleanup) -> tuple[bytes, list[fork.Fd]]:
        room = socket.CMSG_SPACE(messages.MAX_FDS * array.array("i").itemsize)
        receive = partial(self.socket.recvmsg, messages.MAX_BYTES, room, socket.MSG_CMSG_CLOEXEC)
        replies: list[tuple[bytes, list[tuple[int, int, bytes]], int, object]] = []
        fds: list[fork.Fd] = []

        def adopt_fds() -> None:
            numbers = array.array("i")
            for level, kind, data in replies[0][1] if replies else ():
                if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
                    numbers.frombytes(data)
            fds.extend(fork.Fd(cleanup) for _ in numbers[len(fds) :])
            for fd, number in zip(fds, numbers):
                fd.cell.value = number

        with fork.lock:
            try:
                # If the peer closed without reading, the first recv fails and the next succeeds.
                with suppress(ConnectionResetError):
                    replies.extend(lazily(receive))
                if not replies:
                    replies.extend(lazily(receive))
                adopt_fds()
            except BaseException:
                adopt_fds()  # After KeyboardInterrupt, the fds may have arrived all the same.
                raise
        message, _, flags, _ = replies[0]
        # The kernel drops received fds that would exceed RLIMIT_NOFILE.
        if flags & socket.MSG_CTRUNC:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        return message, fds


class Duplicate(Connection):
    """A second fd for an accepted connection. It is closed by `close`, or when it is collected."""

    def __init__(self, number: int) -> None:
        self._cleanup = Cleanup()
        super().__init__(self._cleanup, partial(libc.fcntl, number, fcntl.F_DUPFD_CLOEXEC, 0))

    def close(self) -> None:
        self._cleanup.close()


def peer_ids(connection: _socket.socket) -> tuple[int, int]:
    """Returns the process id and the effective user id at the other end."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, uid, _ = _CREDENTIALS.unpack(peer)
    return pid, uid


def send(peer: _socket.socket, message: bytes, fds: Sequence[fork.Fd] = ()) -> bool:
    controls = []
    if fds:
        numbers = array.array("i", [fd.number for fd in fds])
        controls.append((socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers))
    try:
        peer.sendmsg([message], controls, _SEND_FLAGS)
    except OSError:
        return False
    return True
