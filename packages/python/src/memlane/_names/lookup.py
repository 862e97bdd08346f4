"""The reader's side of a name."""

from __future__ import annotations

import math
import os
import select
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, suppress

from .._checks import check_timeout
from .._errors import MemlaneError, translate_os_errors
from .._keys import messages
from .._keys.connection import Connection, peer_ids, send
from .._keys.listener import check_folder_length
from .._keys.messages import Kind
from .._keys.ticket import own_socket_dir
from .._system.aio import run_async
from .._system.cleanup import Cleanup
from .._system.green import poll_interval
from .._system.waiting import Steps, run, sleep
from .address import address_of, check_name

# Seconds that a live publisher has to answer, however short the timeout.
_MIN_ANSWER_TIME = 1.0
# What a publisher sends, or leaves behind, when its key has been replaced or withdrawn.
_CHANGES = (b"", messages.encode(Kind.OWNER_GONE), messages.encode(Kind.UNKNOWN_SECRET))


def lookup(name: str, *, timeout: float | None = None) -> str:
    """Returns the key that is published under a name, once there is one."""
    return run(_next_key(name, None, check_timeout(timeout)))


async def lookup_async(name: str, *, timeout: float | None = None) -> str:
    """`lookup`, for asyncio."""
    return await run_async(_next_key(name, None, check_timeout(timeout)))


def watch(name: str) -> Iterator[str]:
    """Yields the key under a name and then each later one, across restarts of the publisher."""
    key = None
    while True:
        yield (key := run(_next_key(name, key, math.inf)))


async def watch_async(name: str) -> AsyncIterator[str]:
    """`watch`, for asyncio."""
    key = None
    while True:
        yield (key := await run_async(_next_key(name, key, math.inf)))


def _next_key(name: str, previous: str | None, timeout: float) -> Steps[str]:
    folder = own_socket_dir()
    address, secret = address_of(check_name(name), folder, os.geteuid())
    check_folder_length(folder or "")
    started = polling_since = time.monotonic()
    answer_by = started + max(timeout, _MIN_ANSWER_TIME)
    while True:
        with translate_os_errors(), closing(Cleanup()) as cleanup:
            connection = Connection(cleanup)
            with suppress(BlockingIOError):  # The publisher's listen backlog is full.
                if _connect(connection, address, name):
                    send(connection.socket, messages.encode(Kind.OPEN, secret))
                    while key := (yield from _reading(connection, cleanup, name, answer_by)):
                        if key != previous:
                            return key
                        polling_since = math.inf
                elif time.monotonic() - started >= timeout:
                    raise MemlaneError(
                        "TIMED_OUT",
                        f"Nothing published {name!r} in {timeout} s; start its publisher as this "
                        "user, with the same MEMLANE_SOCKET_DIR, or allow more time",
                    )
        # Nothing announces a new socket, so poll for it.
        now = time.monotonic()
        if now - started >= timeout + _MIN_ANSWER_TIME:
            raise _unanswered(name)
        polling_since = min(polling_since, now)
        yield sleep(min(poll_interval(now - polling_since), max(started + timeout - now, 0.001)))


def _connect(connection: Connection, address: str, name: str) -> bool:
    """Returns false if nothing is listening."""
    try:
        connection.socket.connect(address)
        if peer_ids(connection.socket)[1] == os.geteuid():
            return True
    except (ConnectionRefusedError, FileNotFoundError):
        return False
    except PermissionError:
        pass
    raise MemlaneError(
        "ACCESS_DENIED",
        f"Another user's process holds the socket of {name!r}; stop it, "
        "or set MEMLANE_SOCKET_DIR to a folder that only this user may write to",
    )


def _reading(
    connection: Connection, cleanup: Cleanup, name: str, deadline: float
) -> Steps[str | None]:
    """Returns the key that the publisher sends, or `None` once that has changed."""
    while not connection.poll(select.POLLIN):
        if (left := deadline - time.monotonic()) <= 0:
            raise _unanswered(name)
        yield connection.readable(left)
    message, _ = connection.receive(cleanup)
    if message in _CHANGES:
        return None
    return messages.check_answer(message, Kind.GRANT).decode(errors="replace")


def _unanswered(name: str) -> MemlaneError:
    message = f"The publisher of {name!r} did not answer in time; resume it if it is stopped"
    return MemlaneError("TIMED_OUT", message)
