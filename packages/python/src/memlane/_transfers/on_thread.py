"""A transfer that the CPU must make, which one background thread does."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

from .._cuda.context import in_relaxed_mode
from .._errors import ErrorCode, MemlaneError
from .._system import poller
from .._system.cleanup import consume, lazily
from .._system.jobs import Job, JobQueue
from .._system.threads import per_process
from .._system.waiting import Pause
from .on_stream import StreamTransfer
from .transfer import Transfer, pending

_jobs = JobQueue("memlane-copy")
_latest: Callable[[], WeakValueDictionary[object, ThreadTransfer]] = per_process(
    WeakValueDictionary
)


def is_idle() -> bool:
    """Whether every transfer that follows no stream has ended."""
    latest = _latest().get(None)
    return not latest or latest.done


class ThreadTransfer(Transfer):
    def __init__(self, work: Callable[[], object], after: StreamTransfer | None) -> None:
        """Calls `work` once `after` has succeeded, and after earlier work for the same stream."""
        super().__init__(after and (ThreadTransfer, after._queue))
        self._work = [work]
        self._after = after
        self._job = Job(self._run)
        sweeper, latest = pending(), _latest()
        if after:
            # The thread must not wait for one stream while another's transfer is ready.
            earlier = latest.get(self._queue)
            poller.when(partial(_are_over, after, earlier), partial(_jobs.submit, self._job))
        else:
            _jobs.submit(self._job)
        latest[self._queue] = self
        sweeper.add(self)

    def _run(self) -> None:
        try:
            if self._after:
                self._after.wait()
            self._work[0]()
        except Exception as error:
            # A new error, since the traceback of this one holds the tensors.
            self._failure = _without_traceback(error)
        # A library may call cudaFree when its tensor goes.
        dropping = lazily(self._work.clear)
        consume(in_relaxed_mode(dropping) if self._after else dropping)

    def _settle(self) -> bool:
        return self._job.done.is_set

    def _pause(self, seconds: float) -> Pause:
        return self._job.done.pause(seconds)


def _are_over(after: StreamTransfer, earlier: ThreadTransfer | None) -> bool:
    return (not earlier or earlier.done) and after._poll()


def _without_traceback(error: Exception) -> MemlaneError:
    if isinstance(error, MemlaneError):
        return MemlaneError(error.code, error.message)
    code: ErrorCode = "NO_MEMORY" if isinstance(error, MemoryError) else "DRIVER"
    return MemlaneError(code, f"The transfer failed with {error!r}")
