"""The GPUs that this process can see. Ordinals differ between processes; UUIDs do not."""

from __future__ import annotations

import ctypes
import functools
import uuid
from ctypes import byref, c_int, c_uint, c_void_p

from .._checks import check_integer
from .._errors import MemlaneError
from .driver import ForkedError, call, functions, get_int, get_uint64

# Values of CUdevice_attribute, and one each of CUdevice_P2PAttribute and CUpointer_attribute.
_HOST_POINTERS = 91
_VMM_SUPPORTED = 102
_POSIX_FD_SUPPORTED = 103
_NATIVE_ATOMIC_SUPPORTED = 3
_DEVICE_ORDINAL = 9
_BATCH_COPY_VERSION = 12080


@functools.cache
def uuids() -> list[str]:
    """Returns the GPUs' UUIDs by ordinal, in nvidia-smi's format. Raises `NO_DEVICE` if none."""
    found = []
    for ordinal in range(get_int("cuDeviceGetCount")):
        digits = ctypes.create_string_buffer(16)
        call("cuDeviceGetUuid_v2", digits, ordinal)
        found.append(f"GPU-{uuid.UUID(bytes=digits.raw)}")
    if not found:
        message = "The NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES and nvidia-smi"
        raise MemlaneError("NO_DEVICE", message)
    return found


@functools.cache
def bus_id(ordinal: int) -> str:
    text = ctypes.create_string_buffer(32)
    call("cuDeviceGetPCIBusId", text, len(text) - 1, ordinal)
    return text.value.decode().lower()


def has_gpu() -> bool:
    """Raises in a forked child that has lost CUDA, where "no" would hide the cause."""
    try:
        return bool(uuids())
    except ForkedError:
        raise
    except MemlaneError:
        return False


@functools.cache
def can_share_vmm(ordinal: int) -> bool:
    """Whether the GPU has VMM, and can export it as an fd. Both are optional."""
    attributes = (_VMM_SUPPORTED, _POSIX_FD_SUPPORTED)
    return all(get_int("cuDeviceGetAttribute", each, ordinal) for each in attributes)


def has_host_pointers(ordinal: int) -> bool:
    """Whether kernels see registered host memory at the address that the CPU does."""
    return bool(get_int("cuDeviceGetAttribute", _HOST_POINTERS, ordinal))


def has_batch_copy() -> bool:
    is_recent = get_int("cuDriverGetVersion") >= _BATCH_COPY_VERSION
    return is_recent and "cuMemcpyBatchAsync" in functions()


def can_access_peer(ordinal: int, other: int) -> bool:
    return bool(get_int("cuDeviceCanAccessPeer", ordinal, other))


def has_atomics(ordinal: int, home: int) -> bool:
    """Whether one GPU's adds to another's memory are atomic. Over PCIe they often are not."""
    query = ("cuDeviceGetP2PAttribute", _NATIVE_ATOMIC_SUPPORTED, ordinal, home)
    return ordinal == home or bool(get_int(*query))


def check_device(device: object) -> int:
    ordinal = check_integer("device", device)
    if ordinal >= len(uuids()):
        message = f"This process sees no GPU {ordinal}; choose one from 0 to {len(uuids()) - 1}"
        raise MemlaneError("NO_DEVICE", message)
    return ordinal


def default_device() -> int:
    """Returns the current context's GPU, else the first with an active primary context, else 0."""
    if get_uint64("cuCtxGetCurrent"):
        return get_int("cuCtxGetDevice")
    for ordinal in range(len(uuids())):
        active = c_int()
        call("cuDevicePrimaryCtxGetState", ordinal, byref(c_uint()), byref(active))
        if active.value:
            return ordinal
    return 0


def device_at(address: int) -> int | None:
    """Returns the GPU that memory was allocated on or pinned for, if CUDA knows the address."""
    ordinal = c_int(-1)
    values = byref(c_void_p(ctypes.addressof(ordinal)))
    call("cuPointerGetAttributes", 1, byref(c_int(_DEVICE_ORDINAL)), values, address)
    return ordinal.value if ordinal.value >= 0 else None


def device_for(home_uuid: str, wanted: int | None) -> int:
    """Returns the ordinal of the GPU on which to map memory that lives on `home_uuid`."""
    if not has_gpu() or home_uuid not in uuids():
        raise MemlaneError(
            "UNREACHABLE",
            f"This key's memory is on {home_uuid}, which this process cannot see; "
            "check the NVIDIA driver, and add that GPU to CUDA_VISIBLE_DEVICES",
        )
    home = uuids().index(home_uuid)
    device = home if wanted is None else check_device(wanted)
    if device != home and not can_access_peer(device, home):
        message = f"GPU {device} has no peer access to GPU {home}; open the key on GPU {home}"
        raise MemlaneError("UNREACHABLE", message)
    return device
