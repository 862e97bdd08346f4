"""Exports memory as DLPack capsules, and detects when the consumer has finished with each.

A consumer may call the deleter from any thread, while an exception is propagating, or after the
interpreter has shut down. A ctypes callback would lose that exception, or crash. So the deleter
runs no Python: it is libc's `time`, whose only effect is to overwrite the first word of the struct
passed to it. `exports` polls for that change. For the same reason the capsules have no
destructor, and their refcounts are polled instead.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from ctypes import c_uint64, c_void_p

from .._system.libc import libc
from . import dlpack, exports
from .layout import Layout

_DELETER = ctypes.cast(libc.time, c_void_p).value
# The fields of `dlpack.Tensor`.
_TENSOR = "QiiiBBHQQQ"


class _CapsuleExport(exports.Export):
    def __init__(self, holder: object, block: int, name: bytes, name_address: int) -> None:
        super().__init__(holder)
        self._block = block
        self._name = name
        self._first_word = c_uint64.from_address(block)
        self._initial_word = self._first_word.value
        self.capsule: object = dlpack.new_capsule(block, name_address, None)
        self._own_references = sys.getrefcount(self.capsule)

    def is_finished(self) -> bool:
        if self.capsule is not None:
            if sys.getrefcount(self.capsule) > self._own_references:
                return False
            # A consumer renames the capsule, so one with its original name was dropped unused.
            if dlpack.capsule_has_name(self.capsule, self._name):
                return True
            self.capsule = None
        return self._first_word.value != self._initial_word

    def free(self) -> None:
        libc.free(self._block)
        super().free()


def export(
    group: object,
    holder: object,
    address: int,
    device: tuple[int, int],
    layout: Layout,
    *,
    versioned: bool,
    flags: int,
) -> object:
    """Returns a capsule. `holder` lives until the capsule, and any tensor made of it, is gone.

    `group` is as for `exports.track`.
    """
    # A legacy capsule has no read-only flag, but read-only memory may still go in one. NumPy makes
    # every such array read-only, and PyTorch and CuPy ignore the flag anyway. Refusing would only
    # shut out their older releases, which ask for nothing else.
    name = dlpack.VERSIONED_NAME if versioned else dlpack.LEGACY_NAME
    dtype, shape, strides = layout
    packer, shape_at, name_at = _block_layout(len(shape), versioned)
    # Use calloc: Python frees its own memory at exit, when consumers may still read this.
    block = libc.calloc(packer.size, 1)
    if not block:
        raise MemoryError
    data = 0 if 0 in shape else address  # DLPack requires a null pointer for an empty tensor.
    axes = (block + shape_at, block + shape_at + 8 * len(shape))
    tensor = (data, *device, len(shape), *dtype.dlpack, *axes, 0)
    managed = (
        (*dlpack.VERSION, 0, _DELETER, flags, *tensor) if versioned else (*tensor, 0, _DELETER)
    )
    ctypes.memmove(block, packer.pack(*managed, *shape, *strides, name), packer.size)

    entry = _CapsuleExport(holder, block, name, block + name_at)
    capsule = entry.capsule
    exports.track(group, entry)
    return capsule


@functools.cache
def _block_layout(ndim: int, versioned: bool) -> tuple[struct.Struct, int, int]:
    """Returns the format of a block, and the offsets in it of the shape and of the name.

    A block is a managed tensor, its shape, its strides and the capsule's name. Packing it is
    faster than filling in ctypes structures.
    """
    managed = f"=IIQQQ{_TENSOR}" if versioned else f"={_TENSOR}QQ"
    shape_at = struct.calcsize(managed)
    packer = struct.Struct(f"{managed}{2 * ndim}q{len(dlpack.VERSIONED_NAME) + 1}s")
    return packer, shape_at, shape_at + 16 * ndim
