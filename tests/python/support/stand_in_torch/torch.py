"""A stand-in for the parts of PyTorch that `memlane.torch` uses, with the same rules.

It follows c10's CUDACachingAllocator, except that every tensor takes a whole segment.
"""

import ctypes
import threading
from contextlib import contextmanager, nullcontext
from ctypes import CFUNCTYPE, c_int, c_size_t, c_void_p
from types import SimpleNamespace

__version__ = "2.12.0"
state = SimpleNamespace(settings="max_split_size_mb:512", is_capturing=False)
_pools, _active = [], threading.local()


class OutOfMemoryError(RuntimeError):
    pass


class MemPool:
    def __init__(self, allocator, no_split):
        self.take = CFUNCTYPE(c_void_p, c_size_t, c_int, c_void_p)(allocator[0])
        self.give = CFUNCTYPE(None, c_void_p, c_size_t, c_int, c_void_p)(allocator[1])
        self.id, self.uses = len(_pools), 1
        self.segments, self.cached = {}, []
        _pools.append(self)


class Tensor:
    """Bytes in the innermost pool. Like PyTorch's, its block is reused as soon as it is dropped."""

    def __init__(self, nbytes):
        pool = _active.pools[-1]
        address = next((each for each in pool.cached if pool.segments[each] == nbytes), None)
        if address:
            pool.cached.remove(address)
        elif address := pool.take(nbytes, 0, None):
            assert state.settings.endswith("release_lock_on_cudamalloc:True")
            pool.segments[address] = nbytes
        else:
            raise OutOfMemoryError
        self.pool, self.address = pool, address
        self.__cuda_array_interface__ = {
            "data": (address, False),
            "shape": (nbytes,),
            "typestr": "|u1",
        }

    def __del__(self):
        if hasattr(self, "pool"):
            self.pool.cached.append(self.address)


@contextmanager
def _use_mem_pool(pool, device):
    assert pool.uses == 1, "the pool is released, or already recording"
    pool.uses += 1
    vars(_active).setdefault("pools", []).append(pool)
    try:
        yield
    finally:
        _release_pool(device, _active.pools.pop().id)


def _release_pool(device, id):
    _pools[id].uses -= 1
    assert _pools[id].uses >= 0


def _empty_cache():
    for pool in _pools:
        while not pool.uses and pool.cached:
            address = pool.cached.pop()
            pool.give(address, pool.segments.pop(address), 0, None)


cuda = SimpleNamespace(
    MemPool=MemPool,
    OutOfMemoryError=OutOfMemoryError,
    current_device=lambda: 0,
    device=nullcontext,
    empty_cache=_empty_cache,
    get_allocator_backend=lambda: "native",
    init=lambda: ctypes.CDLL("libcuda.so.1").cuInit(0),
    is_available=lambda: True,
    is_current_stream_capturing=lambda: state.is_capturing,
    memory=SimpleNamespace(
        _snapshot=lambda: {"allocator_settings": {"PYTORCH_CUDA_ALLOC_CONF": state.settings}}
    ),
    memory_snapshot=lambda: [{"address": each} for pool in _pools for each in pool.segments],
    use_mem_pool=_use_mem_pool,
)
_C = SimpleNamespace(
    _accelerator_setAllocatorSettings=lambda text: setattr(state, "settings", text),
    _cuda_customAllocator=lambda *functions: functions,
    _cuda_releasePool=_release_pool,
)
