"""The CUDA driver's functions, loaded on first use."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Mapping
from ctypes import Structure, byref, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from typing import Protocol

from .._errors import ErrorCode, MemlaneError


class Function(Protocol):
    def __call__(self, *arguments: object) -> int:
        """Returns the CUresult."""


# By name. An optional function may be missing.
Functions = Mapping[str, Function]

LEGACY_STREAM = 1
PER_THREAD_STREAM = 2
NOT_READY = 600
_LIBRARY = "libcuda.so.1"
_NOT_INITIALIZED = 3
_MIN_VERSION = 12000
_TOO_OLD = "The NVIDIA driver is older than CUDA 12.0; update it to release 525 or later"


class ForkedError(MemlaneError):
    """CUDA cannot be used in this process, though the machine has a GPU."""


def _forked_error() -> ForkedError:
    return ForkedError(
        "UNSUPPORTED",
        "This process was forked after CUDA had started, and CUDA does not survive a fork; "
        'start it with the "spawn" method, or use type="host"',
    )


class OpaqueHandle(Structure):
    """A legacy IPC handle, or a fabric handle."""

    _fields_ = (("bytes", c_ubyte * 64),)


# `_POINTER` also stands for opaque handles, such as CUcontext and CUstream.
_POINTER, _ADDRESS, _HANDLE, _FLAGS = c_void_p, c_uint64, c_uint64, c_uint64
_PARAMETERS: dict[str, list[type]] = {
    "cuInit": [c_uint],
    "cuDriverGetVersion": [_POINTER],
    "cuGetErrorName": [c_int, _POINTER],
    "cuDeviceGetCount": [_POINTER],
    "cuDeviceGetUuid_v2": [_POINTER, c_int],
    "cuDeviceGetPCIBusId": [_POINTER, c_int, c_int],
    "cuDeviceCanAccessPeer": [_POINTER, c_int, c_int],
    "cuDeviceGetAttribute": [_POINTER, c_int, c_int],
    "cuDeviceGetP2PAttribute": [_POINTER, c_int, c_int, c_int],
    "cuDevicePrimaryCtxRetain": [_POINTER, c_int],
    "cuDevicePrimaryCtxGetState": [c_int, _POINTER, _POINTER],
    "cuCtxGetCurrent": [_POINTER],
    "cuCtxGetDevice": [_POINTER],
    "cuCtxPushCurrent_v2": [_POINTER],
    "cuCtxPopCurrent_v2": [_POINTER],
    "cuCtxSynchronize": [],
    "cuPointerGetAttributes": [c_uint, _POINTER, _POINTER, _ADDRESS],
    "cuIpcGetMemHandle": [_POINTER, _ADDRESS],
    "cuIpcOpenMemHandle_v2": [_POINTER, OpaqueHandle, c_uint],
    "cuIpcCloseMemHandle": [_ADDRESS],
    "cuMemAlloc_v2": [_POINTER, c_size_t],
    "cuMemFree_v2": [_ADDRESS],
    "cuMemHostAlloc": [_POINTER, c_size_t, c_uint],
    "cuMemHostRegister_v2": [_POINTER, c_size_t, c_uint],
    "cuMemHostUnregister": [_POINTER],
    "cuMemGetAllocationGranularity": [_POINTER, _POINTER, c_int],
    "cuMemCreate": [_POINTER, c_size_t, _POINTER, _FLAGS],
    "cuMemRetainAllocationHandle": [_POINTER, _POINTER],
    "cuMemGetAllocationPropertiesFromHandle": [_POINTER, _HANDLE],
    "cuMemRelease": [_HANDLE],
    "cuMemAddressReserve": [_POINTER, c_size_t, c_size_t, _ADDRESS, _FLAGS],
    "cuMemAddressFree": [_ADDRESS, c_size_t],
    "cuMemMap": [_ADDRESS, c_size_t, c_size_t, _HANDLE, _FLAGS],
    "cuMemUnmap": [_ADDRESS, c_size_t],
    "cuMemSetAccess": [_ADDRESS, c_size_t, _POINTER, c_size_t],
    "cuMemExportToShareableHandle": [_POINTER, _HANDLE, c_int, _FLAGS],
    "cuMemImportFromShareableHandle": [_POINTER, _POINTER, c_int],
    "cuMemcpyAsync": [_ADDRESS, _ADDRESS, c_size_t, _POINTER],
    "cuMemsetD8Async": [_ADDRESS, c_ubyte, c_size_t, _POINTER],
    "cuStreamCreate": [_POINTER, c_uint],
    "cuStreamGetCtx": [_POINTER, _POINTER],
    "cuStreamQuery": [_POINTER],
    "cuStreamSynchronize": [_POINTER],
    "cuStreamWaitEvent": [_POINTER, _POINTER, c_uint],
    "cuEventCreate": [_POINTER, c_uint],
    "cuEventDestroy_v2": [_POINTER],
    "cuEventRecord": [_POINTER, _POINTER],
    "cuEventQuery": [_POINTER],
    "cuModuleLoadDataEx": [_POINTER, c_char_p, c_uint, _POINTER, _POINTER],
    "cuModuleUnload": [_POINTER],
    "cuModuleGetFunction": [_POINTER, _POINTER, c_char_p],
    "cuLaunchKernel": [_POINTER, *[c_uint] * 7, _POINTER, _POINTER, _POINTER],
}
_OPTIONAL_PARAMETERS: dict[str, list[type]] = {
    # CUDA 12.8's form, which later drivers keep under this name.
    "cuMemcpyBatchAsync": [*[_POINTER] * 3, c_size_t, *[_POINTER] * 2, c_size_t, *[_POINTER] * 2],
    # A driver that lacks these cannot capture graphs, so there is no capture to protect.
    "cuThreadExchangeStreamCaptureMode": [_POINTER],
    "cuStreamIsCapturing": [_POINTER, _POINTER],
}

_NOT_ALLOWED: tuple[ErrorCode, str] = ("UNSUPPORTED", "use other memory, or update the driver")
_NO_PEER: tuple[ErrorCode, str] = ("UNREACHABLE", "use one GPU, or copy through host memory")
_ERROR_MAP: dict[str, tuple[ErrorCode, str]] = {
    "CUDA_ERROR_OUT_OF_MEMORY": ("NO_MEMORY", "release some GPU memory, or ask for less"),
    "CUDA_ERROR_NOT_SUPPORTED": _NOT_ALLOWED,
    "CUDA_ERROR_NOT_PERMITTED": _NOT_ALLOWED,
    "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED": _NO_PEER,
    "CUDA_ERROR_TOO_MANY_PEERS": _NO_PEER,
    "CUDA_ERROR_ILLEGAL_ADDRESS": ("DRIVER", "a kernel faulted, so the process must restart"),
}
_DEFAULT_ERROR: tuple[ErrorCode, str] = (
    "DRIVER",
    "`memlane info` shows what works on this machine",
)


class _Driver:
    def __init__(self) -> None:
        was_loaded = _loaded_library() is not None
        try:
            library = ctypes.CDLL(_LIBRARY)
            self.functions = {name: library[name] for name in _PARAMETERS}
        except OSError as error:
            message = "libcuda.so.1 was not found; install the NVIDIA driver, or use host memory"
            raise MemlaneError("NO_DEVICE", message) from error
        except AttributeError as error:
            raise MemlaneError("NO_DEVICE", _TOO_OLD) from error
        for name, parameters in (_PARAMETERS | _OPTIONAL_PARAMETERS).items():
            if hasattr(library, name):
                self.functions.setdefault(name, library[name]).argtypes = parameters

        if result := self.functions["cuInit"](0):
            # This is how a fork shows if memlane was imported only after it.
            if was_loaded and result == _NOT_INITIALIZED:
                is_usable[0] = False
                raise _forked_error()
            hint = "check nvidia-smi and CUDA_VISIBLE_DEVICES"
            raise MemlaneError("NO_DEVICE", f"cuInit failed with {self._name_of(result)}; {hint}")
        version = c_int()
        self.call("cuDriverGetVersion", byref(version))
        if version.value < _MIN_VERSION:
            raise MemlaneError("NO_DEVICE", _TOO_OLD)

    def call(self, name: str, *arguments: object) -> None:
        self.check(name, self.functions[name](*arguments))

    def check(self, name: str, result: int) -> None:
        if result:
            error = self._name_of(result)
            code, hint = _ERROR_MAP.get(error, _DEFAULT_ERROR)
            raise MemlaneError(code, f"{name} failed with {error}; {hint}")

    def _name_of(self, result: int) -> str:
        name = c_char_p()
        self.functions["cuGetErrorName"](result, byref(name))
        return name.value.decode() if name.value else f"CUDA error {result}"


_load = functools.cache(_Driver)

# False in a child forked after CUDA started. It is a list so that `only_if` can read it.
is_usable = [True]


_started_before_fork = False


def _loaded_library() -> ctypes.CDLL | None:
    """Returns the driver if any library in this process has loaded it."""
    try:
        return ctypes.CDLL(_LIBRARY, os.RTLD_NOLOAD)
    except OSError:
        return None


def _before_fork() -> None:
    global _started_before_fork
    if is_usable[0] and (library := _loaded_library()):
        # This fails until someone has called cuInit, and does not start CUDA itself.
        _started_before_fork = library.cuDeviceGetCount(byref(c_int())) == 0


def _after_fork_in_child() -> None:
    if _started_before_fork or _load.cache_info().currsize:
        is_usable[0] = False


os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)


def _driver() -> _Driver:
    if not is_usable[0]:
        raise _forked_error()
    return _load()


def functions() -> Functions:
    return _driver().functions


def bind(name: str, *arguments: object) -> functools.partial[int]:
    """Returns a C callable that makes the call and returns its CUresult."""
    return functools.partial(_driver().functions[name], *arguments)


def check(name: str, result: int) -> None:
    """Raises the error for a CUresult, unless it is success."""
    _driver().check(name, result)


def call(name: str, *arguments: object) -> None:
    """Calls a driver function, and raises if it fails. With no usable driver, `NO_DEVICE`."""
    _driver().call(name, *arguments)


def get_int(name: str, *arguments: object) -> int:
    """Calls a function whose first parameter receives an `int`."""
    result = c_int()
    call(name, byref(result), *arguments)
    return result.value


def get_uint64(name: str, *arguments: object) -> int:
    """Calls a function whose first parameter receives an address, a handle or a size."""
    result = c_uint64()
    call(name, byref(result), *arguments)
    return result.value
