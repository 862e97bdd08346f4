"""Polls for a moment before a sleep, unless the CPU is contended. All times are in seconds."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

_MAX_SPIN = 0.0002
# In a longer turn, something else needed the CPU or the GIL.
_MAX_IDLE_TURN = 0.00005
# Each such turn adds to a debt, which passing time pays off. These are the values that Node uses.
_PENALTY_FACTOR = 20
_MAX_PENALTY = 0.08
_MAX_DEBT = 0.1

_paid_off_at = 0.0


def spin_while(peek: Callable[[], object], seen: object, seconds: float) -> bool:
    """Returns true as soon as `peek()` differs from `seen`, and false when it is time to sleep."""
    global _paid_off_at
    now = time.monotonic()
    deadline = now + min(seconds, _MAX_SPIN)
    while now < deadline and _paid_off_at - now < _MAX_DEBT:
        if peek() != seen:
            return True
        os.sched_yield()
        before, now = now, time.monotonic()
        if (turn := now - before) > _MAX_IDLE_TURN:
            debt = min(max(_paid_off_at - now, 0), _MAX_DEBT)
            _paid_off_at = now + debt + min(turn * _PENALTY_FACTOR, _MAX_PENALTY)
    return False
