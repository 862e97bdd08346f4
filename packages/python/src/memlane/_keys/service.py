"""The owner's end of the socket: one thread that serves all of this process's keys."""

from __future__ import annotations

import errno
import os
import select
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from .._errors import MemlaneError
from .._system import fork, unpatched
from .._system.cleanup import Cleanup
from .._system.latch import Latch
from .._system.threads import Worker, report_exception
from .._system.unpatched import SimpleQueue, Socket
from . import messages
from .connection import Duplicate, peer_ids, send
from .listener import listen, remove, remove_at_exit
from .messages import ExportBatch, Grant, Kind
from .ticket import Ticket, own_machine, own_network, own_socket_dir, socket_address

# A connection that sends no request within this many seconds is closed.
_HANDSHAKE_TIMEOUT = 30.0
# Anyone can connect, so limit the fds used by connections that have not yet sent a secret.
_MAX_PENDING = 256


class Importer(NamedTuple):
    """A process that has opened a key. `pid` is 0 if it is outside the owner's pid namespace."""

    pid: int
    uid: int


@dataclass(eq=False)
class Offer:
    """The owner's state for one key."""

    grant: Grant
    fds: Sequence[fork.Fd]
    # The object that keeps the memory alive for importers. It owns the fds.
    holder: object
    any_user: bool
    on_open: Callable[[Importer], object] | None
    on_close: Callable[[Importer], object] | None
    # Whether the holder's allocator would reuse the bytes, even while importers have them mapped.
    may_be_reused: bool = False
    # Makes it a channel's offer. After the grant, the callee reads the connection.
    on_connect: Callable[[Duplicate], object] | None = None
    secret: bytes = field(default_factory=lambda: os.urandom(16), repr=False)
    seal: bytes = field(default_factory=lambda: os.urandom(8), repr=False)
    importers: dict[Socket, Importer] = field(default_factory=dict)
    # Set once it has been withdrawn and has no importer.
    drained: Latch = field(default_factory=Latch)

    def answer(self) -> bytes:
        return messages.encode_grant(self.seal, self.grant)

    def drop_holder(self) -> None:
        self.holder = None


class KeyService:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self._name = os.urandom(8)
        self._folder = own_socket_dir()
        self._location = (own_machine(), own_network())
        self._offers: dict[bytes, Offer] = {}
        # The sockets of published names, by fd.
        self._added_listeners: dict[int, Socket] = {}
        # Connections by fd: those awaiting a request, with their deadlines, and those granted.
        self._pending: dict[int, tuple[Socket, float]] = {}
        self._granted: dict[int, tuple[Socket, Offer]] = {}
        # The batches that each granted connection has yet to request.
        self._batches: dict[int, Iterator[ExportBatch]] = {}
        # Users' callbacks and unmapping may block, so another thread runs them.
        self._callbacks: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._path = socket_address(self._name, self._folder) if self._folder else None
        if self._path:
            remove_at_exit(self._path)
        self._listener = listen(socket_address(self._name, self._folder), self._folder)
        self._epoll = unpatched.epoll()
        fork.close_on_fork(self)
        self._epoll.register(self._listener, select.EPOLLIN)
        self._spare = fork.close_on_fork(Socket(socket.AF_UNIX))
        self._workers = (
            Worker("memlane-keys", self._serve_ready),
            Worker("memlane-callbacks", self._run_callback),
        )

    def close(self) -> None:
        """Runs in a forked child."""
        self._epoll.close()

    def ticket_for(self, offer: Offer) -> Ticket:
        return Ticket(*self._location, self._name, offer.secret, offer.seal, self._folder)

    def add(self, offer: Offer) -> None:
        with fork.lock:
            for worker in self._workers:
                worker.start()
            if self._path and not os.path.exists(self._path):
                self._listen_again(self._path)
            self._offers[offer.secret] = offer

    def add_listener(self, listener: Socket) -> None:
        """Also accepts requests on another socket. Call it with `fork.lock` held."""
        self._added_listeners[listener.fileno()] = listener
        self._epoll.register(listener, select.EPOLLIN)

    def close_listener(self, listener: Socket) -> None:
        """Call it with `fork.lock` held."""
        if self._added_listeners.pop(listener.fileno(), None):
            with suppress(FileNotFoundError):  # `add_listener` was interrupted.
                self._epoll.unregister(listener)
        listener.close()

    def _listen_again(self, path: str) -> None:
        """Recreates a socket file that was removed.

        Older keys name the same file, and work again.
        """
        old = self._listener
        try:
            new = listen(path, self._folder)
            self._epoll.register(new, select.EPOLLIN)
            self._listener = new
        except BaseException:
            remove(path)
            raise
        finally:
            if self._listener is not old:
                self._epoll.unregister(old)
                old.close()

    def withdraw(self, offer: Offer, *, announce: bool) -> None:
        """Invalidates the key. With `announce`, also sends OWNER_GONE to its importers."""
        with fork.lock:
            if self._is_offered(offer):
                del self._offers[offer.secret]
            # A forked child usually ends with os._exit, so this may be its last chance.
            if self._path and not self._offers and fork.is_forked_child():
                remove(self._path)
            if announce:
                for connection in offer.importers:
                    send(connection, messages.encode(Kind.OWNER_GONE))
            is_drained = not offer.importers
        if is_drained or not (offer.grant.needs_owner or offer.may_be_reused):
            offer.drop_holder()
        if is_drained:
            offer.drained.set()

    def _is_offered(self, offer: Offer) -> bool:
        """The successive offers of a name have one secret."""
        return self._offers.get(offer.secret) is offer

    def _serve_ready(self) -> None:
        with fork.lock:
            timeout = self._close_expired()
        events = self._epoll.poll(timeout)
        with fork.lock:
            for number, _ in events:
                if number == self._listener.fileno():
                    self._accept(self._listener)
                elif number in self._added_listeners:
                    self._accept(self._added_listeners[number])
                else:
                    self._serve(number)

    def _run_callback(self) -> None:
        try:
            self._callbacks.get()()
        except BaseException:
            report_exception()

    def _accept(self, listener: Socket) -> None:
        if len(self._pending) >= _MAX_PENDING:
            self._make_room()
        try:
            connection = fork.close_on_fork(listener.accept())
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE) and not self._make_room():
                self._refuse_with_spare_fd(listener)
            return
        try:
            connection.setblocking(False)
            self._epoll.register(connection, select.EPOLLIN)
        except OSError:
            connection.close()
        else:
            self._pending[connection.fileno()] = (connection, time.monotonic() + _HANDSHAKE_TIMEOUT)

    def _make_room(self) -> bool:
        """Closes the oldest pending connection. Returns whether that freed an fd."""
        for number, (connection, _) in list(self._pending.items()):
            self._serve(number)  # Its request may have just arrived.
            if number in self._pending:
                send(connection, messages.encode(Kind.TOO_MANY_CONNECTIONS))
                self._close(connection)
            if number not in self._granted:
                return True
        return False

    def _refuse_with_spare_fd(self, listener: Socket) -> None:
        """With no fds left, closes a spare one in order to accept a connection and refuse it."""
        self._spare.close()
        try:
            with closing(listener.accept()) as connection:
                send(connection, messages.encode(Kind.TOO_MANY_CONNECTIONS))
        except OSError:
            # Another thread took the freed fd. The connection is still queued, so retry soon.
            unpatched.sleep(0.001)
        with suppress(OSError):
            self._spare = fork.close_on_fork(Socket(socket.AF_UNIX))

    def _serve(self, number: int) -> None:
        known = self._pending.get(number) or self._granted.get(number)
        if not known:
            return
        connection, state = known
        if isinstance(state, Offer) and state.on_connect:
            watched = unpatched.poll()
            watched.register(number, select.POLLRDHUP)
            if watched.poll(0):
                self._close(connection)
            return
        try:
            request = connection.recv(messages.MAX_BYTES)
        except BlockingIOError:
            return
        except OSError:
            request = b""
        if not request:
            self._close(connection)
        elif number in self._pending:
            try:
                refusal = self._grant(connection, request)
            except BaseException:
                self._close(connection)  # Otherwise the importer would wait until its timeout.
                raise
            if refusal:
                send(connection, messages.encode(refusal))
                self._close(connection)
        # Other messages after the grant are ignored: the importer holds the memory until it closes.
        elif request == messages.encode(Kind.NEXT_BATCH):
            export = next(self._batches[number], None)
            if export:
                _send_batch(connection, export)

    def _grant(self, connection: Socket, request: bytes) -> Kind | None:
        """Sends the grant, or returns the refusal to send instead."""
        secret = messages.decode_open(request)
        if isinstance(secret, Kind):
            return secret
        offer = self._offers.get(secret)
        if not offer:
            return Kind.UNKNOWN_SECRET
        importer = Importer(*peer_ids(connection))
        if not offer.any_user and importer.uid != os.geteuid():
            return Kind.WRONG_USER
        try:
            copy = offer.on_connect and Duplicate(connection.fileno())
        except OSError:
            return Kind.TOO_MANY_CONNECTIONS
        if not send(connection, offer.answer(), offer.fds):
            return Kind.TOO_MANY_CONNECTIONS
        del self._pending[connection.fileno()]
        self._granted[connection.fileno()] = (connection, offer)
        self._batches[connection.fileno()] = iter(offer.grant.batches)
        offer.importers[connection] = importer
        if offer.on_open:
            self._callbacks.put(partial(offer.on_open, importer))
        if offer.on_connect and copy:
            self._epoll.modify(connection, select.EPOLLRDHUP)
            offer.on_connect(copy)
        return None

    def _close(self, connection: Socket) -> None:
        self._pending.pop(connection.fileno(), None)
        self._batches.pop(connection.fileno(), None)
        _, offer = self._granted.pop(connection.fileno(), (None, None))
        self._epoll.unregister(connection)
        connection.close()
        if not offer:
            return
        importer = offer.importers.pop(connection, None)
        if importer and offer.on_close:
            self._callbacks.put(partial(offer.on_close, importer))
        if not offer.importers and not self._is_offered(offer):
            self._callbacks.put(offer.drop_holder)
            offer.drained.set()

    def _close_expired(self) -> float | None:
        """Closes timed-out pending connections. Returns the seconds until the next deadline."""
        while self._pending:
            connection, deadline = next(iter(self._pending.values()))
            if (left := deadline - time.monotonic()) > 0:
                return left
            self._close(connection)
        return None


def _send_batch(peer: Socket, export: ExportBatch) -> None:
    """A failure leaves the connection open, since the importer has yet to unmap earlier batches."""
    with closing(Cleanup()) as cleanup:
        try:
            payload, fds = export(cleanup)
            is_answered = send(peer, messages.encode(Kind.BATCH, payload), fds)
        except MemlaneError as error:
            is_answered = send(peer, messages.encode(Kind.EXPORT_FAILED, error.message.encode()))
        except OSError:
            is_answered = False
    if not is_answered:
        send(peer, messages.encode(Kind.TOO_MANY_CONNECTIONS))


_service: KeyService | None = None


def key_service() -> KeyService:
    """Returns this process's service, starting it on first use."""
    global _service
    with fork.lock:
        if not _service or _service.pid != os.getpid():
            _service = KeyService()
        return _service
