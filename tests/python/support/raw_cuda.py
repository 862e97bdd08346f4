"""The CUDA driver as another library in the process would use it."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p

driver = ctypes.CDLL("libcuda.so.1")


def cuda(name, *arguments):
    result = driver[name](*arguments)
    assert result == 0, f"{name} returned CUDA error {result}"


def get(name, *arguments):
    result = c_uint64()
    cuda(name, byref(result), *arguments)
    return result.value


def use_gpu(ordinal=0):
    cuda("cuInit", 0)
    cuda("cuCtxSetCurrent", c_void_p(get("cuDevicePrimaryCtxRetain", ordinal)))


def allocate(data):
    address = get("cuMemAlloc_v2", c_size_t(len(data)))
    write(address, data)
    return address


def virtual(sizes, handle_type):
    """Maps VMM allocations end to end on GPU 0, as PyTorch's expandable segments do."""
    properties, zero = (ctypes.c_int * 8)(1, handle_type, 1, 0), c_uint64(0)
    total = c_size_t(sum(sizes))
    base = address = get("cuMemAddressReserve", total, zero, zero, zero)
    for size in sizes:
        handle = c_uint64(get("cuMemCreate", c_size_t(size), properties, zero))
        cuda("cuMemMap", c_uint64(address), c_size_t(size), zero, handle, zero)
        address += size
    cuda("cuMemSetAccess", c_uint64(base), total, (ctypes.c_int * 3)(1, 0, 3), c_size_t(1))
    return base


def write(address, data):
    cuda("cuMemcpy", c_uint64(address), data, c_size_t(len(data)))
    cuda("cuCtxSynchronize")


def read(address, nbytes):
    data = ctypes.create_string_buffer(nbytes)
    cuda("cuMemcpy", data, c_uint64(address), c_size_t(nbytes))
    return data.raw


class Gate:
    """Holds streams back until it is opened."""

    def __init__(self):
        self._address = get("cuMemHostAlloc", c_size_t(8), 3)
        c_uint64.from_address(self._address).value = 0

    def block(self, stream):
        cuda("cuStreamWaitValue64_v2", c_void_p(stream), c_uint64(self._address), c_uint64(1), 0)

    def open(self):
        c_uint64.from_address(self._address).value = 1


class Array:
    """A GPU array of bytes that has only the CUDA array interface."""

    def __init__(self, address, shape, read_only=False, **more):
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (address, read_only),
            "shape": shape,
            "typestr": "|u1",
            **more,
        }
