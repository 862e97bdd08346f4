"""Checks the indices of `put` and `get`."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Sequence

from .._checks import check_integer, invalid
from .._errors import MemlaneError
from .._tensors import dlpack
from .._view import View

MAX_ELEMENTS = 1 << 24
_ONLY_INT = {int}


def check_indices(side: str, indices: object, length: int) -> array[int]:
    """Returns a copy of them, as uint32. `length` is that of their list."""
    if checked := _from_numpy(indices, length):
        return checked
    name = f"{side}_indices"
    values = _as_sequence(name, indices)
    are_ints = set(map(type, values)) == _ONLY_INT
    if are_ints and max(values) < length:
        try:
            return array("I", values)
        except OverflowError:
            pass  # One is negative, and is named below.
    if not are_ints or min(values) < 0:
        values = [check_integer(f"{name}[{i}]", each) for i, each in enumerate(values)]
    if values and (largest := max(values)) >= length:
        problem = f"{name}[{values.index(largest)}] is {largest}"
        raise MemlaneError("OUT_OF_RANGE", f"{problem}, but the {side} list has {length} elements")
    return array("I", values)


def _from_numpy(indices: object, length: int) -> array[int] | None:
    """Makes no Python object for each index. Returns `None` for anything but a valid array."""
    numpy = sys.modules.get("numpy")
    if not numpy or type(indices) is not numpy.ndarray:
        return None
    given = numpy.asarray(indices)
    if given.ndim != 1 or given.dtype.kind not in "iu" or not 0 < len(given) <= MAX_ELEMENTS:
        return None
    wide = given.astype("uint64")  # A negative index becomes too large.
    if wide.item(wide.argmax()) >= length:
        return None
    return array("I", wide.astype("uint32").tobytes())


def _as_sequence(name: str, indices: object) -> list[int]:
    if type(indices) is list:
        _check_count(len(indices))
        return indices
    device = getattr(indices, "__dlpack_device__", None)
    if device and device()[0] not in (dlpack.CPU, dlpack.CUDA_HOST):
        message = f"{name} is in GPU memory, which the host would wait to read; pass a host copy"
        raise MemlaneError("INVALID_PARAM", message)
    shape = getattr(indices, "shape", None)
    # Before Python 3.10, an array is not a Sequence.
    if shape is None and isinstance(indices, (Sequence, array)):
        _check_count(len(indices[: MAX_ELEMENTS + 1]) if type(indices) is range else len(indices))
        return list(indices)
    if shape is not None and len(shape) == 1:
        _check_count(shape[0])
        if hasattr(indices, "tolist"):
            return list(indices.tolist())
        if isinstance(indices, View) and "int" in indices.dtype:
            return array((indices._layout.dtype.format or b"").decode(), indices.read()).tolist()
    raise invalid(name, "a sequence of integers, or a host array of them with one axis", indices)


def _check_count(count: int) -> None:
    if count > MAX_ELEMENTS:
        raise MemlaneError("LIMIT", f"A transfer moves at most {MAX_ELEMENTS} pairs; split it")
