"""Users' CUDA streams."""

from __future__ import annotations

import sys
from collections.abc import Callable
from ctypes import byref, c_uint64
from typing import NamedTuple

from .._checks import MAX_UINT64, check_integer
from .context import Context, primary_context
from .devices import default_device
from .driver import LEGACY_STREAM, PER_THREAD_STREAM, call, get_uint64


class Stream(NamedTuple):
    handle: int
    # The ordinal of its GPU, if known. Every GPU's default stream has the same handle.
    device: int | None = None

    @property
    def is_default(self) -> bool:
        return self.handle <= PER_THREAD_STREAM


DEFAULT_STREAM = Stream(LEGACY_STREAM)
_get_torch_stream: Callable[[int], int] | None = None


def parse_stream(stream: object) -> Stream:
    """Accepts a CUstream, a PyTorch or CuPy stream, or an object with `__cuda_stream__`."""
    handle = stream
    if hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        handle = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    device = getattr(stream, "device_index", None)
    is_known = isinstance(device, int) and device >= 0
    return Stream(check_integer("stream", handle, maximum=MAX_UINT64), device if is_known else None)


def torch_uses_cuda() -> bool:
    cuda = sys.modules.get("torch.cuda")
    return bool(cuda and cuda.is_initialized())


def current_stream(ordinal: int) -> int:
    """Returns PyTorch's current stream on that GPU, or else the default stream."""
    global _get_torch_stream
    if not _get_torch_stream:
        if not torch_uses_cuda():
            return LEGACY_STREAM
        # `torch.cuda.current_stream` takes many times as long. Triton's launcher calls this too.
        _get_torch_stream = sys.modules["torch"]._C._cuda_getCurrentRawStream
    return _get_torch_stream(ordinal)


def device_of(stream: Stream) -> int:
    if stream.device is not None:
        return stream.device
    if stream.is_default:
        return default_device()
    return _context_of(stream.handle).get_uint64("cuCtxGetDevice")


def synchronize(stream: Stream, home: Context | None = None) -> None:
    """Waits for a stream. `home` is the context of the memory concerned, if that is on a GPU."""
    for context in _contexts_of(stream, home):
        context.check_not_capturing(stream.handle)
        context.call("cuStreamSynchronize", stream.handle)


def _contexts_of(stream: Stream, home: Context | None) -> list[Context]:
    """A default stream could mean the current context's or the memory's, so this returns both."""
    current = get_uint64("cuCtxGetCurrent")
    if not stream.is_default:
        if current:
            return [Context(current)]
        return [home or _context_of(stream.handle)]
    if stream.device is not None:
        home = primary_context(stream.device)
    if not current:
        return [home or primary_context(default_device())]
    if not home:
        return [Context(current)]
    return [home] if home.handle == current else [Context(current), home]


def _context_of(handle: int) -> Context:
    context = c_uint64()
    call("cuStreamGetCtx", handle, byref(context))
    return Context(context.value)
