"""Calls to the C library."""

from __future__ import annotations

import ctypes
import mmap
import os
from ctypes import c_int, c_long, c_size_t, c_void_p
from functools import partial

from .cleanup import Cleanup, lazily, store_result

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.argtypes = [c_void_p, c_size_t, c_int, c_int, c_int, c_long]
libc.mmap.restype = c_long
libc.munmap.argtypes = [c_long, c_size_t]
libc.madvise.argtypes = [c_void_p, c_size_t, c_int]
libc.munlock.argtypes = [c_long, c_size_t]
libc.mprotect.argtypes = [c_long, c_size_t, c_int]
libc.mremap.argtypes = [c_long, c_size_t, c_size_t, c_int, c_long]
libc.mremap.restype = c_long

_MAP_NORESERVE = 0x4000
_MADV_HUGEPAGE = 14

READ = (mmap.PROT_READ, mmap.MAP_SHARED)
READ_WRITE = (mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED)
INACCESSIBLE_PRIVATE = (0, mmap.MAP_PRIVATE | _MAP_NORESERVE)


def checked(result: int) -> int:
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def map_file(
    cleanup: Cleanup, fd: int, nbytes: int, mode: tuple[int, int], cell: c_long | None = None
) -> int:
    """Maps the file and returns the address.

    An `mmap.mmap` would keep an fd open, and unmap at exit while tensors still exist.
    `cell` receives the address too, and setting it to -1 again cancels the unmapping.
    """
    cell = c_long(-1) if cell is None else cell  # MAP_FAILED, which munmap rejects.
    cleanup.defer(lazily(partial(libc.munmap, cell, nbytes)))
    store_result(cell, partial(libc.mmap, None, nbytes, *mode, fd, 0))
    address = checked(cell.value)
    libc.madvise(address, nbytes, _MADV_HUGEPAGE)
    return address
