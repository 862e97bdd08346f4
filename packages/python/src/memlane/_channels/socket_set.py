"""The sockets that one end of a channel sleeps on."""

from __future__ import annotations

import os
import select
import sys
from contextlib import suppress
from functools import partial

from .._system import fork, unpatched
from .._system.cleanup import Cleanup
from .._system.libc import libc
from .endpoint import Endpoint


class SocketSet:
    """Only the leader uses it, except for `interrupt`. Its eventfd closes when it is collected."""

    def __init__(self) -> None:
        self._cleanup = Cleanup()
        self._eventfd = fork.Fd(self._cleanup)
        self._eventfd.open(partial(libc.eventfd, 0, os.O_CLOEXEC | os.O_NONBLOCK))
        self._watched: list[Endpoint] | None = None
        self.watch([])

    def watch(self, endpoints: list[Endpoint]) -> None:
        """Sets what `poll` waits for. It does nothing if it is given the same list again."""
        if endpoints is self._watched:
            return
        self._watched = None
        self._by_fd = {e.connection.fd.number: e for e in endpoints if not e.is_disconnected}
        poller = unpatched.poll()
        for number in (self._eventfd.number, *self._by_fd):
            poller.register(number, select.POLLIN)
        # Takes a timeout in milliseconds.
        self.poll = poller.poll
        self._watched = endpoints

    def read(self, ready: list[tuple[int, int]]) -> None:
        """Reads what `poll` has found."""
        by_fd = self._by_fd
        for number, _ in ready:
            if endpoint := by_fd.get(number):
                endpoint.read_socket()
                if endpoint.is_disconnected:
                    self.watch([])  # The next `watch` leaves it out.
            else:
                with suppress(BlockingIOError):
                    os.read(number, 8)

    def interrupt(self) -> None:
        """Ends the current `poll`, or else the next."""
        os.write(self._eventfd.number, (1).to_bytes(8, sys.byteorder))
