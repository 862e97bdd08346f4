"""The `tensor` field of a grant: the layout of the tensor that the key was made from."""

from __future__ import annotations

import dataclasses

from .._errors import MemlaneError
from .._keys.messages import TENSOR_VERSION, Grant
from .dtypes import dtype_of
from .layout import Layout, make_layout


def with_description(grant: Grant, layout: Layout) -> Grant:
    """A reader of version 1 ignores the field, so it may open only a contiguous tensor."""
    tensor = {"dtype": layout.dtype.name, "shape": layout.shape, "strides": layout.strides}
    version = grant.version if layout.nbytes and layout.is_contiguous else TENSOR_VERSION
    return dataclasses.replace(grant, tensor=tensor, version=version)


def decode_description(tensor: object, nbytes: int) -> Layout:
    """Checks what another process has said of a key's `nbytes` bytes."""
    fields = tensor if isinstance(tensor, dict) else {}
    dtype, shape, strides = map(fields.get, ("dtype", "shape", "strides"))
    if not (isinstance(shape, list) and isinstance(strides, list)):
        raise _unreadable("it lacks a shape or strides")
    try:
        layout = make_layout(dtype_of(dtype), shape, strides)
    except MemlaneError as error:
        raise _unreadable(error.message) from None
    if layout.span != nbytes:
        raise _unreadable(f"it spans {layout.span} bytes, and the key has {nbytes}")
    return layout


def _unreadable(problem: str) -> MemlaneError:
    message = f"This key's tensor cannot be read ({problem}); update memlane, or use view()"
    return MemlaneError("UNSUPPORTED", message)
