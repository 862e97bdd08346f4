"""Unmaps GPU memory after the user's kernels have finished with it.

Unmapping does not wait for kernels, and one that is still using the memory would fault. It could be
on any stream. So when the last holder goes, a thread waits for the whole context, and then unmaps.
"""

from __future__ import annotations

import math
import sys
from contextlib import suppress
from functools import partial

from .._system.cleanup import Cleanup, lazily
from .._system.latch import Latch
from .._system.threads import Worker
from .._system.unpatched import SimpleQueue
from .._system.waiting import Steps, run
from . import driver
from .context import Context
from .idle import IdleWaiter


class DeferredUnmap:
    """Owns the cleanup of a mapping that the user's kernels may be using."""

    def __init__(self, unmapper: Unmapper, cleanup: Cleanup, *, blocks_launches: bool) -> None:
        self._unmapper = unmapper
        self.blocks_launches = blocks_launches
        self.cleanup = cleanup
        self.done = Latch()

    def arm(self) -> Cleanup:
        """Returns an object whose collection queues the unmap."""
        return self._unmapper.trigger_for(self)

    def finishing(self) -> Steps[None]:
        """If the last holder has gone, waits until the memory is unmapped."""
        if self in self._unmapper.dropped and self._unmapper.can_be_awaited():
            yield self.done.pause(math.inf)


class Unmapper:
    """One GPU's thread, so that a busy GPU does not hold up another's memory."""

    def __init__(self, context: Context) -> None:
        self.dropped: set[DeferredUnmap] = set()
        self._idle = IdleWaiter(context)
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._worker = Worker("memlane-unmap", self._unmap_dropped)
        _unmappers.append(self)

    def trigger_for(self, unmap: DeferredUnmap) -> Cleanup:
        with suppress(RuntimeError):  # The interpreter is exiting.
            self._worker.start()
        trigger = Cleanup()
        trigger.defer(lazily(partial(self.dropped.add, unmap), partial(self._wakeups.put, None)))
        return trigger

    def can_be_awaited(self) -> bool:
        """False after a fork, at exit, and in a finalizer that runs on the thread itself."""
        return driver.is_usable[0] and not sys.is_finalizing() and self._worker.is_other_thread()

    def _unmap_dropped(self) -> None:
        if not self.dropped:
            self._wakeups.get()
        # The wait covers only what was dropped before it began.
        if batch := list(self.dropped):
            self._idle.wait(until_idle=any(unmap.blocks_launches for unmap in batch))
            for unmap in batch:
                unmap.cleanup.close()
                self.dropped.discard(unmap)
                unmap.done.set()


_unmappers: list[Unmapper] = []


def finish_all() -> None:
    for unmapper in _unmappers:
        for unmap in list(unmapper.dropped):
            run(unmap.finishing())
