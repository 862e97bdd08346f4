"""DLPack's structures, and the capsules that carry them."""

from __future__ import annotations

import ctypes
from ctypes import (
    POINTER,
    PYFUNCTYPE,
    Structure,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)

CPU = 1
CUDA = 2
CUDA_HOST = 3
CUDA_MANAGED = 13
VERSION = (1, 1)
READ_ONLY = 1
IS_COPIED = 2
IS_PADDED = 4
# As a stream, this asks the producer not to order anything.
NO_STREAM = -1

LEGACY_NAME = b"dltensor"
VERSIONED_NAME = b"dltensor_versioned"


class Tensor(Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Legacy(Structure):
    _fields_ = (("tensor", Tensor), ("manager", c_void_p), ("deleter", c_void_p))


class Versioned(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


# Use private prototypes: setting argtypes on `pythonapi` would affect every other library.
new_capsule = PYFUNCTYPE(py_object, c_void_p, c_void_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
capsule_has_name = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
capsule_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
add_reference = PYFUNCTYPE(None, py_object)(("Py_IncRef", ctypes.pythonapi))
