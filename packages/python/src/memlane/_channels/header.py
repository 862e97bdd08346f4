"""A message's header, as JSON in UTF-8."""

from __future__ import annotations

import json

from .._errors import MemlaneError

MAX_HEADER_BYTES = 4096


def _refuse_constant(name: str) -> object:
    raise ValueError(f"JSON has no {name}")


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_decode = json.JSONDecoder(parse_constant=_refuse_constant).raw_decode


def encode_header(header: object) -> bytes:
    if header is None:
        return b""
    try:
        # A lone surrogate becomes its JSON escape.
        data = _encode(header).encode(errors="backslashreplace")
    except (TypeError, ValueError, RecursionError) as error:
        message = f"header must be a value that JSON can hold ({error})"
        raise MemlaneError("INVALID_PARAM", message) from None
    if len(data) > MAX_HEADER_BYTES:
        problem = f"A header has at most {MAX_HEADER_BYTES} bytes of JSON, not {len(data)}"
        raise MemlaneError("LIMIT", f"{problem}; send the rest in a slot")
    return data


def decode_header(data: memoryview) -> object:
    """Raises `ValueError` unless it is JSON. Pass the result through `checked_header`."""
    text = str(data, "utf-8")
    try:
        header, end = _decode(text)
    except RecursionError:
        return RecursionError
    if end != len(text):
        raise ValueError("text after the header")
    return header


def checked_header(header: object) -> object:
    """A valid header that Python cannot parse fails only its own message."""
    if header is RecursionError:
        message = (
            "This header is nested too deeply for Python; flatten it, or raise the recursion limit"
        )
        raise MemlaneError("LIMIT", message)
    return header
