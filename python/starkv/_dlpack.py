"""Reading DLPack capsules.

A capsule is never marked as used. It then still owns its tensor, and calls the deleter when it is
dropped, so keeping the capsule keeps the memory.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any

from ._errors import Error, Status

CUDA = 2
HOST_DEVICES = (1, 3, 13)  # the CPU, and CUDA's pinned and managed memory

_VERSION = (1, 0)
_READ_ONLY, _IS_COPIED = 1, 2
_LEGACY_DEFAULT_STREAM = 1
_TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}

_CAPSULE_NAME = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)
_CAPSULE_POINTER = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, c_char_p)
_name_of = _CAPSULE_NAME(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = _CAPSULE_POINTER(("PyCapsule_GetPointer", ctypes.pythonapi))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),  # in elements; null if it is contiguous
        ("byte_offset", c_uint64),
    )

    def dtype(self) -> str:
        name = _TYPE_CODES.get(self.code, f"DLPack's type {self.code} of width ") + str(self.bits)
        return name if self.lanes == 1 else f"{name}x{self.lanes}"


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    )


def is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def _export(array: Any, **stream: int) -> object:
    try:
        try:
            return array.__dlpack__(max_version=_VERSION, copy=False, **stream)
        except TypeError:  # an exporter from before version 1.0
            return array.__dlpack__(**stream)
    except (BufferError, RuntimeError, TypeError) as error:
        raise Error(f"the {type(array).__name__} does not share its memory: {error}") from error


def _unpack(capsule: object) -> tuple[object, DLTensor, bool]:
    name = _name_of(capsule)
    if name == b"dltensor":
        return capsule, DLTensor.from_address(_pointer_of(capsule, name)), False
    if name != b"dltensor_versioned":
        raise Error(f"the capsule is named {name!r}; it must be an unused one of DLPack")
    versioned = _Versioned.from_address(_pointer_of(capsule, name))
    if versioned.major != _VERSION[0]:
        raise Error(f"the capsule has DLPack version {versioned.major}", Status.UNSUPPORTED)
    if versioned.flags & _IS_COPIED:
        raise Error("the capsule holds a copy, and not the array's own memory")
    return capsule, versioned.tensor, bool(versioned.flags & _READ_ONLY)


def read(array: Any) -> tuple[object, DLTensor, bool]:
    """The capsule, the tensor that it keeps valid, and whether that is read-only.

    The work that an exporter has queued on a CUDA tensor comes before the legacy default stream's.
    """
    if not hasattr(array, "__dlpack__"):
        return _unpack(array)
    unpacked = _unpack(_export(array))
    # Asking every array for its device first would slow down those of the host.
    if unpacked[1].device_type == CUDA:
        return _unpack(_export(array, stream=_LEGACY_DEFAULT_STREAM))
    return unpacked
