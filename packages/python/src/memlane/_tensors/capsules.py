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
from array import array
from ctypes import c_void_p

from .._system.libc import libc
from . import dlpack, exports, pybuffer
from .layout import Layout

_DELETER = ctypes.cast(libc.time, c_void_p).value
# The fields of `dlpack.Tensor`.
_TENSOR = "QiiiBBHQQQ"
# A capsule only points to its name, so these are never freed.
_NAMES = (dlpack.LEGACY_NAME, dlpack.VERSIONED_NAME)
_NAME_ADDRESSES = [pybuffer.address_of(name) for name in _NAMES]
dlpack.add_reference(_NAMES)


class _CapsuleExport(exports.Export):
    def __init__(self, holder: object, block: array[int], address: int, versioned: bool) -> None:
        self.holder = holder
        self._block, self._initial_word = block, block[0]
        self._name = _NAMES[versioned]
        self.capsule: object = dlpack.new_capsule(address, _NAME_ADDRESSES[versioned], None)
        self._own_references = sys.getrefcount(self.capsule)

    def is_finished(self) -> bool:
        if self.capsule is not None and sys.getrefcount(self.capsule) > self._own_references:
            return False
        if self._block[0] != self._initial_word:
            return True
        # A consumer renames the capsule, so one with its original name was dropped unused.
        if self.capsule is not None and dlpack.capsule_has_name(self.capsule, self._name):
            return True
        self.capsule = None
        return False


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
    template, data_at, shape_at = _template(device, layout, versioned, flags)
    # `exports` keeps the block even at exit, when consumers may still read it.
    block = template[:]
    start = block.buffer_info()[0]
    if 0 not in layout.shape:  # DLPack requires a null pointer for an empty tensor.
        block[data_at] = address
    block[data_at + 3] = axes = start + shape_at
    block[data_at + 4] = axes + 8 * len(layout.shape)
    entry = _CapsuleExport(holder, block, start, versioned)
    capsule = entry.capsule
    exports.track(group, entry)
    return capsule


@functools.lru_cache
def _template(
    device: tuple[int, int], layout: Layout, versioned: bool, flags: int
) -> tuple[array[int], int, int]:
    """Returns a block of 64-bit words, with null in place of its three pointers.

    A block is a managed tensor, its shape and its strides. With it come the index of the tensor's
    first word, and the offset in bytes of the shape.
    """
    dtype, shape, strides = layout
    tensor = struct.pack(f"={_TENSOR}", 0, *device, len(shape), *dtype.dlpack, 0, 0, 0)
    if versioned:
        before, after = struct.pack("=IIQQQ", *dlpack.VERSION, 0, _DELETER, flags), b""
    else:
        before, after = b"", struct.pack("=QQ", 0, _DELETER)
    managed = before + tensor + after
    axes = struct.pack(f"={2 * len(shape)}q", *shape, *strides)
    return array("Q", managed + axes), len(before) // 8, len(managed)
