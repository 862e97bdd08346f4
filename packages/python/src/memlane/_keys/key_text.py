"""A ticket as one line of URL-safe text."""

from __future__ import annotations

import base64
import hashlib
import re
from typing import Literal

from .._errors import MemlaneError
from .ticket import Ticket, decode_ticket

_VERSION = 1
KeyKind = Literal["memory", "channel", "tensor set"]
_KINDS = {"": "memory", "c": "channel", "t": "tensor set"}
_PREFIXES = {kind: f"ml{letter}{_VERSION}_" for letter, kind in _KINDS.items()}
_CALLS = {"memory": "open", "channel": "open_channel", "tensor set": "open_tensors"}
_CHECKSUM_BYTES = 4
_MAX_LENGTH = 4096
_QUOTES = ('""', "''", "``", "\u201c\u201d", "\u2018\u2019")


def format_key(ticket: Ticket, kind: KeyKind = "memory") -> str:
    return _PREFIXES[kind] + _encode_with_checksum(ticket.encode())


def parse_key(key: object, kind: KeyKind = "memory") -> Ticket:
    """Parses a key, ignoring whitespace, byte-order marks and quotes around it."""
    return _parse(key, kind)[0]


def clean_key(key: object) -> str:
    """Checks a key of any kind, and returns it as `share` did."""
    return _parse(key, None)[1]


def _parse(key: object, kind: KeyKind | None) -> tuple[Ticket, str]:
    if not isinstance(key, str):
        raise MemlaneError("INVALID_PARAM", f"key must be a str, not {type(key).__name__}")
    if len(key) > _MAX_LENGTH:
        message = f"A key has at most {_MAX_LENGTH} characters; pass only what share() returned"
        raise MemlaneError("LIMIT", message)
    text = _unquote(key)
    if not text:
        raise _invalid("is empty")
    parts = re.fullmatch(r"ml([ct]?)([0-9]{1,6})_(.*)", text, re.DOTALL)
    prefix = _PREFIXES[kind or "memory"]
    if not parts:
        is_cut = prefix.startswith(text)
        raise _invalid("is cut short" if is_cut else f'does not start with "{prefix}"')
    letter, version, encoded = parts.groups()
    its_kind = _KINDS[letter]
    if kind and its_kind != kind:
        raise _invalid(f"is a {its_kind} key", f"pass it to {_CALLS[its_kind]}()")
    if int(version) > _VERSION:
        problem = f"has version {version}, and this memlane reads version {_VERSION}"
        raise _invalid(problem, "update memlane")
    if re.search(r"[^A-Za-z0-9_-]", encoded):
        raise _invalid("has a character that no key has")

    # In base64, a single character after the last group of four encodes no whole byte.
    whole = encoded[:-1] if len(encoded) % 4 == 1 else encoded
    body = base64.urlsafe_b64decode(whole + "=" * (-len(whole) % 4))[:-_CHECKSUM_BYTES]
    ticket = decode_ticket(body)
    if not ticket:
        raise _invalid("is cut short")
    if _PREFIXES[its_kind] + _encode_with_checksum(body) != text:
        raise _invalid("has been altered")
    return ticket, text


def _encode_with_checksum(body: bytes) -> str:
    checksum = hashlib.sha256(body).digest()[:_CHECKSUM_BYTES]
    return base64.urlsafe_b64encode(body + checksum).decode().rstrip("=")


def _unquote(text: str) -> str:
    while True:
        trimmed = text.strip().strip("\ufeff")
        if len(trimmed) > 1 and trimmed[0] + trimmed[-1] in _QUOTES:
            trimmed = trimmed[1:-1]
        if trimmed == text:
            return text
        text = trimmed


def _invalid(problem: str, hint: str = "pass it exactly as share() returned it") -> MemlaneError:
    """The message never quotes the key, which is a secret."""
    return MemlaneError("INVALID_KEY", f"This key {problem}; {hint}")
