"""What the driver knows about an address."""

from __future__ import annotations

import ctypes
from ctypes import c_int, c_uint64, c_void_p
from typing import NamedTuple

from .driver import call


class Pointer(NamedTuple):
    context: int
    memory_type: int
    is_managed: int
    ordinal: int
    is_legacy: int
    # The allocation or, for VMM memory, the reserved range.
    base: int
    base_bytes: int
    pool: int
    # For VMM memory, the allocation.
    chunk_bytes: int
    chunk: int


# The CUpointer_attribute value for each field.
_ATTRIBUTES = Pointer(1, 2, 8, 9, 10, 11, 12, 17, 18, 19)


def describe_pointer(address: int) -> Pointer:
    # Each value is at most 8 bytes wide, and little-endian.
    count = len(_ATTRIBUTES)
    values = (c_uint64 * count)()
    pointers = (c_void_p * count)(*(ctypes.addressof(values) + 8 * i for i in range(count)))
    call("cuPointerGetAttributes", count, (c_int * count)(*_ATTRIBUTES), pointers, address)
    return Pointer(*values)
