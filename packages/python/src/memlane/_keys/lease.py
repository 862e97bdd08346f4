"""The importer's end of the socket."""

from __future__ import annotations

import _socket
import array
import errno
import os
import select
import socket
import time
from contextlib import suppress
from functools import partial

from .._errors import MemlaneError
from .._system import fork, green, poller, unpatched
from .._system.cleanup import Cleanup, lazily
from .._system.libc import libc
from .._system.waiting import Pause, Steps, run, sleep
from . import messages
from .messages import Batch, Grant, Kind
from .ticket import Ticket, own_machine, own_network, own_socket_dir, socket_address

# Seconds between attempts to connect to an owner whose listen backlog is full.
_RETRY_INTERVAL = 0.005
# `poll` takes no more than 2**31 milliseconds.
_MAX_POLL_SECONDS = 86400.0
_NO_LISTENER = (errno.ECONNREFUSED, errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, None)


class _UnownedSocket(_socket.socket):
    """Socket methods for an fd that something else closes."""

    __del__ = _socket.socket.detach


class Lease:
    """A connection to a key's owner. While it is open, the owner counts one importer."""

    def __init__(self, cleanup: Cleanup) -> None:
        self.fd = fork.Fd(cleanup)
        kind = socket.SOCK_SEQPACKET | socket.SOCK_CLOEXEC
        self.fd.open(partial(libc.socket, int(socket.AF_UNIX), kind, 0))
        self._socket = _UnownedSocket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, self.fd.number)
        self._socket.setblocking(False)

    def request_grant(
        self, ticket: Ticket, timeout: float, cleanup: Cleanup
    ) -> Steps[tuple[Grant, list[fork.Fd]]]:
        """Returns the owner's grant and its fds, which `cleanup` closes."""
        self._timeout = timeout
        deadline = time.monotonic() + timeout
        while not self._connect(ticket):
            self._time_left(deadline)
            yield sleep(_RETRY_INTERVAL)
        request = messages.encode(Kind.OPEN, ticket.secret)
        message, fds = yield from self._asking(request, deadline, cleanup)
        return messages.decode_answer(message, ticket.seal), fds

    def request_batch(self, cleanup: Cleanup) -> Batch:
        """Returns the next batch, whose fds `cleanup` closes. Each has the grant's timeout."""
        deadline = time.monotonic() + self._timeout
        message, fds = run(self._asking(messages.encode(Kind.NEXT_BATCH), deadline, cleanup))
        return messages.check_answer(message, Kind.BATCH), fds

    def _asking(
        self, request: bytes, deadline: float, cleanup: Cleanup
    ) -> Steps[tuple[bytes, list[fork.Fd]]]:
        # If the owner has already closed the connection, its refusal may still be readable.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._socket.send(request, socket.MSG_NOSIGNAL)
        is_readable = partial(self._poll, select.POLLIN)
        while not is_readable():
            yield Pause(self._time_left(deadline), is_readable, partial(poller.when, is_readable))
        return self._receive(cleanup)

    def _time_left(self, deadline: float) -> float:
        """Raises `TIMED_OUT` if there is none."""
        if (left := deadline - time.monotonic()) > 0:
            return left
        raise MemlaneError(
            "TIMED_OUT",
            f"The key's owner did not answer in {self._timeout} s; "
            "resume it if it is stopped, or allow more time",
        )

    def owner_is_gone(self, timeout: float = 0) -> bool:
        """OWNER_GONE is the only message that comes unasked, so a readable socket is enough."""
        return self._poll(select.POLLIN, timeout)

    def is_disconnected(self) -> bool:
        return self._poll(select.POLLRDHUP)

    def _poll(self, events: int, timeout: float = 0) -> bool:
        watched = unpatched.poll()
        watched.register(self.fd.number, events)
        if timeout and green.is_active():
            return green.wait_until(partial(watched.poll, 0), timeout)
        return bool(watched.poll(1000 * min(timeout, _MAX_POLL_SECONDS)))

    def _connect(self, ticket: Ticket) -> bool:
        """Returns false if the owner's listen backlog is full."""
        address = socket_address(ticket.service, ticket.socket_dir)
        # A container may have the owner's folder at another path.
        own_dir = own_socket_dir()
        if ticket.socket_dir and own_dir:
            moved = socket_address(ticket.service, own_dir)
            address = moved if os.path.exists(moved) else address
        try:
            self._socket.connect(address)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno in _NO_LISTENER:
                raise _no_listener_error(ticket, own_dir) from None
            raise
        return True

    def _receive(self, cleanup: Cleanup) -> tuple[bytes, list[fork.Fd]]:
        room = socket.CMSG_SPACE(messages.MAX_FDS * array.array("i").itemsize)
        receive = partial(self._socket.recvmsg, messages.MAX_BYTES, room, socket.MSG_CMSG_CLOEXEC)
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


def _no_listener_error(ticket: Ticket, own_dir: str | None) -> MemlaneError:
    def differs(theirs: int, ours: int) -> bool:
        return 0 not in (theirs, ours) and theirs != ours

    folder = ticket.socket_dir
    if differs(ticket.machine, own_machine()):
        cause = (
            "was made on another machine, or before this one restarted; "
            "keys open only where their owner runs"
        )
    elif not folder and differs(ticket.network, own_network()):
        cause = (
            "was made in another network namespace, as in another container; share that "
            "namespace, or set MEMLANE_SOCKET_DIR to a folder that both can see"
        )
    elif folder and not os.path.exists(folder) and not (own_dir and os.path.exists(own_dir)):
        cause = (
            f"is served from {folder}, which does not exist here; "
            "mount it, and set MEMLANE_SOCKET_DIR to the mount point"
        )
    else:
        return messages.owner_gone_error()
    return MemlaneError("UNREACHABLE", f"This key {cause}")
