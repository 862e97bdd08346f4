"""The publisher's side of a name. It is one more socket of the key service."""

from __future__ import annotations

import atexit
import errno
import fcntl
import os
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from .._errors import MemlaneError, translate_os_errors
from .._keys import messages
from .._keys.connection import Connection
from .._keys.key_text import clean_key
from .._keys.listener import listen, prepare_folder
from .._keys.messages import Grant, Kind
from .._keys.service import Offer, key_service
from .._keys.ticket import own_socket_dir
from .._system import fork, unpatched
from .._system.cleanup import Cleanup
from .._system.libc import libc
from .._system.threads import per_process
from .address import address_of, check_name

# A publisher holds the folder's lock for microseconds. This many tries, 1 ms apart, outlast it.
_MAX_LOCK_ATTEMPTS = 1000


@dataclass(eq=False)
class _KeyOffer(Offer):
    """Answers with a key, and grants no memory."""

    key: str = ""

    def answer(self) -> bytes:
        return messages.encode(Kind.GRANT, self.key.encode())


class _NameSocket:
    """Whoever listens on a name's socket holds the name. Use it with `fork.lock` held."""

    def __init__(self, name: str, folder: str | None, address: str) -> None:
        self._path = address if folder else None
        with closing(Cleanup()) as cleanup:
            if folder:
                # Without the lock, two publishers could each find the file stale, and replace it.
                _lock_folder(cleanup, folder)
                if _is_stale(cleanup, address):
                    os.unlink(address)
            try:
                self._listener = listen(address, folder)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                message = f"Another process has published {name!r}; stop it, or choose another name"
                raise MemlaneError("NAME_TAKEN", message) from None
            self._inode = self._inode_now()
        key_service().add_listener(self._listener)

    def is_in_place(self) -> bool:
        """False if its file has been removed, and perhaps replaced by another publisher's."""
        return self._inode_now() == self._inode

    def close(self) -> None:
        if self._path and self.is_in_place():
            with suppress(OSError):
                os.unlink(self._path)
        key_service().close_listener(self._listener)

    def _inode_now(self) -> int | None:
        with suppress(OSError):
            return os.stat(self._path).st_ino if self._path else None
        return None


class Publication:
    """A key under a name. It lasts until it is released or replaced, even if this is dropped."""

    def __init__(self, name: str, socket: _NameSocket, offer: Offer) -> None:
        self._name = name
        self._socket = socket
        self._offer = offer

    @property
    def name(self) -> str:
        return self._name

    def release(self) -> None:
        """Frees the name, unless it has been published again. The key itself stays valid."""
        with fork.lock:
            if _published().get(self._name) is self:
                self._socket.close()
                key_service().withdraw(self._offer, announce=True)
                del _published()[self._name]

    def __enter__(self) -> Publication:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<memlane.Publication of {self._name!r}>"


_published = per_process(dict[str, Publication])


def publish(name: str, key: str) -> Publication:
    """Lets this user's processes find the key by name. Publishing it again replaces the key."""
    folder = own_socket_dir()
    address, secret = address_of(check_name(name), folder, os.geteuid())
    nothing = Grant("", "", 0, "read", False, {})
    offer = _KeyOffer(nothing, (), None, False, None, None, secret=secret, key=clean_key(key))
    with translate_os_errors(), fork.lock:
        earlier = _published().get(name)
        if earlier and not earlier._socket.is_in_place():
            earlier.release()
            earlier = None
        socket = earlier._socket if earlier else _NameSocket(name, folder, address)
        _published()[name] = publication = Publication(name, socket, offer)
        try:
            key_service().add(offer)
        except BaseException:
            publication.release()  # The caller never gets this object, so it could not.
            raise
        finally:
            if earlier:
                key_service().withdraw(earlier._offer, announce=True)
    return publication


@atexit.register
def _release_all() -> None:
    """Removes the sockets' files."""
    for publication in list(_published().values()):
        publication.release()


def _is_stale(cleanup: Cleanup, path: str) -> bool:
    """A killed publisher leaves a file on which nothing listens."""
    return Connection(cleanup).socket.connect_ex(path) == errno.ECONNREFUSED


def _lock_folder(cleanup: Cleanup, folder: str) -> None:
    prepare_folder(folder)
    fd = fork.Fd(cleanup)
    fd.open(partial(libc.open, os.fsencode(folder), os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC))
    for _ in range(_MAX_LOCK_ATTEMPTS):
        with suppress(BlockingIOError):
            return fcntl.flock(fd.number, fcntl.LOCK_EX | fcntl.LOCK_NB)
        unpatched.sleep(0.001)
    raise MemlaneError(
        "TIMED_OUT",
        f"Another process keeps {folder} locked; resume it if it is stopped, "
        "or choose another MEMLANE_SOCKET_DIR",
    )
