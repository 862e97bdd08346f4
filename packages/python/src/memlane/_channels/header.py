"""A message's header, as JSON in UTF-8."""

from __future__ import annotations

import json

from .._errors import MemlaneError

MAX_HEADER_BYTES = 4096


def _refuse_constant(name: str) -> object:
    raise ValueError(f"JSON has no {name}")


# `JSONEncoder.encode` builds this for each call, which takes longer than encoding a short header.
_encode = vars(json.encoder)["c_make_encoder"](
    markers=None,
    default=json.JSONEncoder().default,
    encoder=json.encoder.encode_basestring,
    indent=None,
    key_separator=":",
    item_separator=",",
    sort_keys=False,
    skipkeys=False,
    allow_nan=False,
)
_scan = vars(json.JSONDecoder(parse_constant=_refuse_constant))["scan_once"]


def encode_header(header: object) -> bytes:
    if header is None:
        return b""
    try:
        # A lone surrogate becomes its JSON escape.
        data = "".join(_encode(header, 0)).encode("utf-8", "backslashreplace")
    except (TypeError, ValueError, RecursionError) as error:
        cause = "Circular, or nested too deeply" if isinstance(error, RecursionError) else error
        message = f"header must be a value that JSON can hold ({cause})"
        raise MemlaneError("INVALID_PARAM", message) from None
    if len(data) > MAX_HEADER_BYTES:
        problem = f"A header has at most {MAX_HEADER_BYTES} bytes of JSON, not {len(data)}"
        raise MemlaneError("LIMIT", f"{problem}; send the rest in a slot")
    return data


def decode_header(data: memoryview) -> object:
    """Raises `ValueError` unless it is JSON. Returns `RecursionError` if it is `too_deep`."""
    text = str(data, "utf-8")
    try:
        header, end = _scan(text, 0)
    except StopIteration:
        raise ValueError("no value") from None
    except RecursionError:
        return RecursionError
    if end != len(text):
        raise ValueError("text after the header")
    return header


def too_deep() -> MemlaneError:
    """A valid header that Python cannot parse fails only its own message."""
    problem = "This header is nested too deeply for Python"
    return MemlaneError("LIMIT", f"{problem}; flatten it, or raise the recursion limit")
