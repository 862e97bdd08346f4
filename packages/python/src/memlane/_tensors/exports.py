"""Keeps memory mapped for consumers that never call back to say that they have finished.

A background thread polls each such export, and frees it once its consumer is gone.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from contextlib import suppress

from .._system import fork, unpatched
from .._system.threads import Worker
from . import dlpack

# Seconds between sweeps: at least the minimum, and long enough to use under 0.2% of a core.
_MIN_INTERVAL = 0.05
_INTERVAL_PER_EXPORT = 0.0001
# A call from the user sweeps all the exports only if there are at most this many.
_MAX_INLINE_SWEEP = 64


class Export(ABC):
    # What keeps the memory mapped.
    holder: object

    @abstractmethod
    def is_finished(self) -> bool: ...


# Grouped by the memory that they came from, so that releasing one does not scan them all.
_exports: dict[object, set[Export]] = {}
# Never freed, since a tensor may outlive this module at exit.
dlpack.add_reference(_exports)


def track(group: object, export: Export) -> None:
    """`group` identifies the memory that the export came from."""
    with fork.lock:
        with suppress(RuntimeError):  # The interpreter is exiting.
            _sweeper.start()
        _exports.setdefault(group, set()).add(export)


def sweep() -> None:
    """Frees the exports that their consumers have finished with."""
    _sweep(list(_exports))


def sweep_cheaply(group: object = None) -> None:
    """Sweeps `group`, and the others too if they are few."""
    if not _exports:
        return
    if len(_exports) <= _MAX_INLINE_SWEEP and _count() <= _MAX_INLINE_SWEEP:
        sweep()
    else:
        _sweep([group])


def _count() -> int:
    return sum(map(len, list(_exports.values())))


def _sweep(groups: list[object]) -> None:
    finished: list[Export] = []
    with fork.lock:
        for group in groups:
            if (members := _exports.get(group)) is not None:
                for export in list(members):
                    if export.is_finished():
                        finished.append(export)
                        members.discard(export)
                if not members:
                    _exports.pop(group, None)
    # Outside the lock, since unmapping a large allocation is slow.
    for export in finished:
        export.holder = None


def _sweep_after_interval() -> None:
    unpatched.sleep(max(_MIN_INTERVAL, _INTERVAL_PER_EXPORT * _count()))
    sweep()
    with fork.lock:
        if not _exports:
            _sweeper.stop()


_sweeper = Worker("memlane-tensors", _sweep_after_interval)


def _resume_in_child() -> None:
    """A child that has inherited a lease with its tensors must notice when it drops them."""
    if _exports and fork.has_open_fds():
        _sweeper.start()


os.register_at_fork(after_in_child=_resume_in_child)
