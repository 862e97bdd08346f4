"""Argument checks."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Sequence
from numbers import Real
from typing import Literal, SupportsIndex

from ._errors import MemlaneError

# JavaScript's Number.MAX_SAFE_INTEGER, so that every size is exact in Node too.
MAX_SIZE = 2**53 - 1
MAX_UINT64 = 2**64 - 1

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_KEY = re.compile(r"ml[a-z]?\d+_[\w-]{60}", re.ASCII)


def invalid(name: str, expected: str, value: object) -> MemlaneError:
    return MemlaneError("INVALID_PARAM", f"{name} must be {expected}, not {reprlib.repr(value)}")


def check_integer(name: str, value: object, minimum: int = 0, maximum: int = MAX_SIZE) -> int:
    if type(value) is int and minimum <= value <= maximum:  # A check for a protocol is slow.
        return value
    if isinstance(value, SupportsIndex) and not isinstance(value, bool):
        try:
            number = value.__index__()
        except TypeError:  # Every NumPy array has __index__, but only integer scalars succeed.
            pass
        else:
            if minimum <= number <= maximum:
                return number
    raise invalid(name, f"an integer from {minimum} to {maximum}", value)


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise invalid(name, " or ".join(map(repr, choices)), value)


def check_public_text(what: Literal["name", "label"], text: str) -> None:
    """Refuses a name or a label that UTF-8 cannot hold, or that would show a key to its readers."""
    if _SURROGATE.search(text):
        message = f"This {what} has half of a surrogate pair; use valid Unicode"
        raise MemlaneError("INVALID_PARAM", message)
    if _KEY.search(text):
        advice = "pass the name first" if what == "name" else "keep keys out of labels"
        raise MemlaneError("INVALID_PARAM", f"This {what} is a key; {advice}")


def check_timeout(value: object) -> float:
    """Returns the timeout in seconds. `None` becomes infinity."""
    if value is None:
        return math.inf
    if isinstance(value, Real) and not isinstance(value, bool) and float(value) >= 0:
        return float(value)
    raise invalid("timeout", "a number of seconds, at least 0, or None", value)
