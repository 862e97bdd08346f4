"""Makes PyTorch allocate from memlane.

PyTorch's caching allocator calls its pools' functions with a mutex held. Python code there would
wait for the GIL, and deadlock with any thread that has the GIL and frees a tensor. So PyTorch is
set to release the mutex while it allocates, and the free function runs no Python at all:
`empty_cache` finds out afterwards which segments PyTorch has let go.
"""

from __future__ import annotations

import ctypes
import functools
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_size_t, c_void_p

import torch  # type: ignore[import-not-found]

from .._checks import check_choice
from .._cuda.devices import check_device
from .._errors import MemlaneError
from .._memfd_name import check_label
from .._memory import Memory, allocate
from .._system.libc import libc
from .._tensors.dlpack import add_reference

# PyTorch passes a device and a stream after the size, which the C calling convention lets us omit.
_AllocateFunction = ctypes.CFUNCTYPE(c_void_p, c_size_t)
_DO_NOTHING = ctypes.cast(libc.getpid, c_void_p).value


class _Pool:
    """A `torch.cuda.MemPool` whose segments are memlane's. One `with` block uses it at a time."""

    def __init__(self, device: int, isolated: bool, label: str | None) -> None:
        self._device = device
        self._label = label
        self._segments: dict[Memory, int] = {}
        self.failure: BaseException | None = None
        server = self._serve()
        next(server)
        self._function = _AllocateFunction(server.send)
        address = ctypes.cast(self._function, c_void_p).value
        self._allocator = torch._C._cuda_customAllocator(address, _DO_NOTHING)
        # Never freed: a MemPool's destructor aborts the process if another pool or a graph capture
        # is active, and PyTorch may use the allocator until exit.
        add_reference(self)
        with torch.cuda.device(device):
            self.mem_pool = torch.cuda.MemPool(self._allocator, no_split=isolated)

    def retire(self) -> None:
        """Lets PyTorch free the segments that hold no tensor, now and later."""
        _retired.update(self._segments)
        self._segments.clear()
        torch._C._cuda_releasePool(self._device, self.mem_pool.id)

    def _serve(self) -> Generator[int | None, int, None]:
        """Answers each size with a new segment's address, or with null.

        If a callback raises, ctypes returns garbage. A function could get `KeyboardInterrupt`
        before it enters its `try`, whereas a generator resumes inside it.
        """
        while True:
            try:
                nbytes = yield None
                while True:
                    nbytes = yield self._allocate(nbytes)
            except BaseException as error:
                # `traceback.clear_frames` would close this generator through the traceback.
                self.failure = error.with_traceback(None)

    def _allocate(self, nbytes: int) -> int:
        memory = allocate(nbytes, type="cuda", device=self._device, label=self._label)
        self._segments[memory] = memory.address
        return memory.address


# The pools that no `with` block is using, by device, `isolated` and label.
_idle: defaultdict[tuple[int, bool, str | None], list[_Pool]] = defaultdict(list)
# The segments of retired pools, with their addresses.
_retired: dict[Memory, int] = {}


@contextmanager
def pool(
    device: int | None = None, *, isolated: bool = False, label: str | None = None
) -> Iterator[None]:
    """Puts the tensors that this thread makes on GPU `device` in memlane's memory.

    `device` defaults to PyTorch's current GPU. With `isolated`, no two tensors share a segment.
    `label` names the segments in `memlane ps`. Blocks with different labels share no segment.
    """
    check_choice("isolated", isolated, (False, True))
    check_label(label)
    _prepare_pytorch()
    ordinal = check_device(torch.cuda.current_device() if device is None else device)
    if torch.cuda.is_current_stream_capturing():
        message = "A CUDA graph allocates from its own pool; make the tensors before the capture"
        raise MemlaneError("UNSUPPORTED", message)
    idle = _idle[ordinal, isolated, label]
    used = next(_take_each(idle), None) or _Pool(ordinal, isolated, label)
    try:
        with torch.cuda.use_mem_pool(used.mem_pool, ordinal):
            yield
    except torch.cuda.OutOfMemoryError as error:
        # PyTorch reports every failure as this, even Ctrl-C or running out of fds.
        if used.failure and getattr(used.failure, "code", None) != "NO_MEMORY":
            raise used.failure from error
        raise
    finally:
        used.failure = None
        idle.append(used)


def empty_cache() -> None:
    """Does `torch.cuda.empty_cache()`, and also frees the pool's segments that hold no tensor."""
    for idle in list(_idle.values()):
        for each in _take_each(idle):
            each.retire()
    candidates = list(_retired.items())
    torch.cuda.empty_cache()
    kept = {segment["address"] for segment in torch.cuda.memory_snapshot()} if candidates else ()
    for memory, address in candidates:
        if address not in kept:
            _retired.pop(memory, None)
            memory.release()


def _take_each(pools: list[_Pool]) -> Iterator[_Pool]:
    """Pops without a lock. Another thread may empty the list at any time."""
    with suppress(IndexError):
        while True:
            yield pools.pop()


@functools.cache
def _prepare_pytorch() -> None:
    if not torch.cuda.is_available():
        message = "PyTorch sees no GPU; check that it is a CUDA build, and CUDA_VISIBLE_DEVICES"
        raise MemlaneError("NO_DEVICE", message)
    if torch.__version__ < "2.11.dev0" or torch.cuda.get_allocator_backend() != "native":
        message = "The pool needs PyTorch 2.11 or later with its native allocator"
        raise MemlaneError("UNSUPPORTED", f"{message}; use tensors from memlane.allocate instead")
    torch.cuda.init()
    # New settings replace the old ones, so repeat those.
    settings = torch.cuda.memory._snapshot()["allocator_settings"]["PYTORCH_CUDA_ALLOC_CONF"]
    settings = ",".join(filter(None, [settings.strip(" ,"), "release_lock_on_cudamalloc:True"]))
    torch._C._accelerator_setAllocatorSettings(settings)
