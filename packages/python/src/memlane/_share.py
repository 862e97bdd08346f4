"""The owner's handle to a key."""

from __future__ import annotations

import os

from ._checks import check_choice, check_timeout, invalid
from ._errors import MemlaneError
from ._keys.key_text import KeyKind, format_key
from ._keys.service import Importer, Offer, key_service
from ._system import fork
from ._system.aio import run_async
from ._system.waiting import Steps, run


def check_share_options(
    access: object, any_user: object, on_open: object, on_close: object
) -> None:
    check_choice("access", access, ("read-write", "read"))
    check_choice("any_user", any_user, (True, False))
    for name, callback in (("on_open", on_open), ("on_close", on_close)):
        if callback is not None and not callable(callback):
            raise invalid(name, "a function", callback)


class Share:
    """A key. It stays valid until `revoke()` or `release()`, even if this object is dropped."""

    def __init__(self, offer: Offer, kind: KeyKind = "memory", nbytes: int | None = None) -> None:
        self._offer = offer
        self._nbytes = offer.grant.nbytes if nbytes is None else nbytes
        self._service = key_service()
        self._key = format_key(self._service.ticket_for(offer), kind)

    def _publish(self) -> Share:
        """Makes the key valid."""
        try:
            self._service.add(self._offer)
            return self
        except BaseException:
            self.release()  # The caller never gets this object, so it could not.
            raise

    @property
    def key(self) -> str:
        """One line of URL-safe text. Treat it as a secret."""
        return self._key

    @property
    def nbytes(self) -> int:
        return self._nbytes

    @property
    def importers(self) -> list[Importer]:
        """The importers that currently have this key open."""
        with fork.lock:
            return list(self._offer.importers.values())

    @property
    def is_over(self) -> bool:
        """Whether the key has been revoked or released, and has no importers left."""
        return self._offer.drained.is_set

    def revoke(self, timeout: float | None = None) -> None:
        """Invalidates the key, and waits until all its importers have released the memory."""
        run(self._revoking(timeout))

    async def revoke_async(self, timeout: float | None = None) -> None:
        """`revoke`, for asyncio."""
        await run_async(self._revoking(timeout))

    def _revoking(self, timeout: float | None) -> Steps[None]:
        limit = check_timeout(timeout)
        if self._service.pid != os.getpid():
            message = "This key belongs to the process that forked this one; revoke it there"
            raise MemlaneError("RELEASED", message)
        self._service.withdraw(self._offer, announce=False)
        if not self.is_over:
            yield self._offer.drained.pause(limit)
        if not self.is_over:
            message = f"The key still has importers after {limit} s; stop them, or allow more time"
            raise MemlaneError("TIMED_OUT", message)
        self._offer.drop_holder()

    def release(self) -> None:
        """Invalidates the key, and sets `owner_gone` in its importers. Their mappings stay."""
        if self._service.pid == os.getpid():
            self._service.withdraw(self._offer, announce=True)
        else:
            self._offer.drop_holder()

    def __enter__(self) -> Share:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<memlane.Share of {self.nbytes} bytes with {len(self.importers)} importers>"
