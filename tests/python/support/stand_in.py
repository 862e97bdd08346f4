"""What the stand-in CUDA driver reports about this process."""

import ctypes
import json

from memlane._cuda.idle import _BARRIERS
from memlane._transfers.gpu_state import state_of
from raw_cuda import driver


def report(control):
    text = ctypes.create_string_buffer(4096)
    length = driver[control](text, ctypes.c_size_t(len(text)))
    return json.loads(text.raw[:length])


def live_counts():
    """How many resources of each kind the process holds, apart from modules."""
    counts = report("standInLiveCounts")
    # The stock of empty modules shrinks whenever a wait is slow, so it has a bound, not a count.
    kernels = 1 + state_of.cache_info().currsize  # The counters', and each GPU's for transfers.
    assert counts.pop("modules") <= _BARRIERS + kernels, "modules beyond the stock and the kernels"
    return counts
