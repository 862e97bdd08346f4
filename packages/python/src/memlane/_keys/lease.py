"""The importer's end of the socket."""

from __future__ import annotations

import errno
import os
import select
import socket
import time
from contextlib import suppress

from .._errors import MemlaneError
from .._system import fork
from .._system.cleanup import Cleanup
from .._system.waiting import Steps, run, sleep
from . import messages
from .connection import Connection
from .messages import Batch, Grant, Kind
from .ticket import Ticket, differs, own_machine, own_network, own_socket_dir, socket_address

# Seconds between attempts to connect to an owner whose listen backlog is full.
_RETRY_INTERVAL = 0.005
_NEXT_BATCH = messages.encode(Kind.NEXT_BATCH)
_NO_LISTENER = (errno.ECONNREFUSED, errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, None)


class Lease(Connection):
    """A connection to a key's owner. While it is open, the owner counts one importer."""

    _asks_ahead = False

    def request_grant(
        self, ticket: Ticket, timeout: float, cleanup: Cleanup
    ) -> Steps[tuple[Grant, list[fork.Fd]]]:
        """Returns the owner's grant and its fds, which `cleanup` closes."""
        self._timeout = timeout
        deadline = time.monotonic() + timeout
        while not self._connect(ticket):
            self._time_left(deadline)
            yield sleep(_RETRY_INTERVAL)
        self._send(messages.encode(Kind.OPEN, ticket.secret))
        message, fds = yield from self._answer(deadline, cleanup)
        return messages.decode_answer(message, ticket.seal), fds

    def ask_ahead(self) -> None:
        """From now on, the owner makes each batch while this process maps the one before."""
        self._asks_ahead = True
        self._send(_NEXT_BATCH)

    def request_batch(self, cleanup: Cleanup) -> Batch:
        """Returns the next batch, whose fds `cleanup` closes. Each has the grant's timeout."""
        deadline = time.monotonic() + self._timeout
        if not self._asks_ahead:
            self._send(_NEXT_BATCH)
        message, fds = run(self._answer(deadline, cleanup))
        if self._asks_ahead:
            self._send(_NEXT_BATCH)
        return messages.check_answer(message, Kind.BATCH), fds

    def join(self, reply_key: str, cleanup: Cleanup) -> Steps[list[fork.Fd]]:
        """Joins a channel. Returns the fds of the owner's answer, which `cleanup` closes."""
        self._send(messages.encode(Kind.JOIN, reply_key.encode()))
        message, fds = yield from self._answer(time.monotonic() + self._timeout, cleanup)
        messages.check_answer(message, Kind.ACCEPT)
        return fds

    def _send(self, request: bytes) -> None:
        # If the owner has already closed the connection, its refusal may still be readable.
        with suppress(BrokenPipeError, ConnectionResetError):
            self.socket.send(request, socket.MSG_NOSIGNAL)

    def _answer(self, deadline: float, cleanup: Cleanup) -> Steps[tuple[bytes, list[fork.Fd]]]:
        while not self.poll(select.POLLIN):
            yield self.readable(self._time_left(deadline))
        return self.receive(cleanup)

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
        return self.poll(select.POLLIN, timeout)

    def is_disconnected(self) -> bool:
        return self.poll(select.POLLRDHUP)

    def _connect(self, ticket: Ticket) -> bool:
        """Returns false if the owner's listen backlog is full."""
        address = socket_address(ticket.service, ticket.socket_dir)
        # A container may have the owner's folder at another path.
        own_dir = own_socket_dir()
        if ticket.socket_dir and own_dir:
            moved = socket_address(ticket.service, own_dir)
            address = moved if os.path.exists(moved) else address
        try:
            self.socket.connect(address)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno in _NO_LISTENER:
                raise _no_listener_error(ticket, own_dir) from None
            raise
        return True


def _no_listener_error(ticket: Ticket, own_dir: str | None) -> MemlaneError:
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
