"""A host counter that all holders of one GPU allocation share.

A futex cannot wait on GPU memory. So each add to a GPU counter also increments this host word,
which wakes waiters at once instead of at their next poll.
"""

from __future__ import annotations

from .._keys.messages import malformed_grant
from .._system import atomics, libc, memfd
from .._system.cleanup import Cleanup
from .._system.fork import Fd

_PAGE_BYTES = 4096


class Doorbell:
    def __init__(self, cleanup: Cleanup, source: Fd | str = "memlane") -> None:
        """`source` is the page that came with a key, or the name of a new page's memfd."""
        if isinstance(source, str):
            source = memfd.create(cleanup, _PAGE_BYTES, source)
        elif not memfd.is_safe_to_map(source, _PAGE_BYTES):
            raise malformed_grant("has no doorbell")
        self.fd = source
        self.address = libc.map_file(cleanup, self.fd.number, _PAGE_BYTES, libc.READ_WRITE)

    def ring(self) -> None:
        atomics.add(self.address, 1)
