"""The parts of CPython's buffer API that Python code cannot reach."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from ctypes import (
    POINTER,
    PYFUNCTYPE,
    Structure,
    c_char,
    c_char_p,
    c_int,
    c_ssize_t,
    c_uint64,
    c_void_p,
    py_object,
    pythonapi,
)
from functools import partial

from .._system.cleanup import consume, lazily
from .layout import Layout


class _Buffer(Structure):
    _fields_ = (
        ("buf", c_uint64),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format", c_char_p),
        ("shape", POINTER(c_ssize_t)),
        ("strides", POINTER(c_ssize_t)),
        ("suboffsets", c_void_p),
        ("internal", c_void_p),
    )


_STRIDES = 0x18
_BUFFER = POINTER(_Buffer)
_get = PYFUNCTYPE(c_int, py_object, _BUFFER, c_int)(("PyObject_GetBuffer", pythonapi))
_release = PYFUNCTYPE(None, _BUFFER)(("PyBuffer_Release", pythonapi))
_to_memoryview = PYFUNCTYPE(py_object, _BUFFER)(("PyMemoryView_FromBuffer", pythonapi))
_gather = PYFUNCTYPE(c_int, c_void_p, _BUFFER, c_ssize_t, c_char)(
    ("PyBuffer_ToContiguous", pythonapi)
)
_scatter = PYFUNCTYPE(c_int, _BUFFER, c_void_p, c_ssize_t, c_char)(
    ("PyBuffer_FromContiguous", pythonapi)
)
_new_bytes = PYFUNCTYPE(py_object, c_void_p, c_ssize_t)(("PyBytes_FromStringAndSize", pythonapi))


def new_bytes(nbytes: int) -> bytes:
    """Returns uninitialized bytes, which the caller fills before anything else sees them."""
    return _new_bytes(None, nbytes)  # type: ignore[no-any-return]


def address_of(data: bytes | memoryview) -> int:
    """Returns the address of the first item, read-only or not. It is valid while `data` lives."""
    buffer = _Buffer()
    consume(lazily(partial(_get, data, buffer, _STRIDES), partial(_release, buffer)))
    return int(buffer.buf)


def gather(target: int, source: int, layout: Layout) -> None:
    """Copies the elements of the host tensor at `source` to consecutive bytes."""
    run, axes = layout.runs()
    # Unless the last axis is contiguous, CPython copies each row twice.
    _gather(target, _describe(source, layout, run, [*axes, (1, run)]), layout.nbytes, b"C")


def scatter(target: int, source: int, layout: Layout) -> None:
    """Copies consecutive bytes to the elements of the host tensor at `target`."""
    run, axes = layout.runs()
    _scatter(_describe(target, layout, run, axes or [(1, run)]), source, layout.nbytes, b"C")


def with_strides(span: memoryview, layout: Layout) -> memoryview:
    """Like `span.cast`, which takes no strides. The result keeps `span` alive."""
    itemsize = layout.dtype.alignment
    axes = [(length, stride * itemsize) for length, stride in zip(layout.shape, layout.strides)]
    buffer = _describe(address_of(span), layout, itemsize, axes)
    # CPython copies the shape and the strides, but not the format, which is a constant.
    buffer.format, buffer.readonly = layout.dtype.format, span.readonly
    strided: memoryview = _to_memoryview(buffer)
    weakref.finalize(strided, id, span).atexit = False  # type: ignore[misc]
    return strided


def _describe(
    address: int, layout: Layout, itemsize: int, axes: Sequence[tuple[int, int]]
) -> _Buffer:
    shape, strides = ((c_ssize_t * len(axes))(*column) for column in zip(*axes))
    return _Buffer(address, None, layout.nbytes, itemsize, 0, len(axes), b"B", shape, strides)
