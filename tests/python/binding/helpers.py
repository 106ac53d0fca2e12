"""What the tests of the binding share."""

import contextlib
import ctypes
import itertools
import threading
import time

import numpy as np
import pytest

import starkv

_names = itertools.count()


def floats(*values):
    return np.array(values, np.float32)


def pulled(kv, key, dtype=None):
    info = kv.describe(key)
    out = np.empty(info.shape, dtype or info.dtype)
    kv.pull(key, out=out)
    kv.wait(out)
    return out


def as_dict(sparse):
    return dict(zip(sparse.ids.tolist(), sparse.rows.tolist()))


@contextlib.contextmanager
def refused(status, words):
    with pytest.raises(starkv.Error, match=words) as caught:
        yield caught
    assert caught.value.status is starkv.Status[status]


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def add(key, gradient, value):
    value += gradient


def fail(key, gradient, value):
    raise ZeroDivisionError("the loss is not finite")


class Gate:
    """A new key of a single-process store, whose updates end only once the gate is open."""

    def __init__(self, kv, shape=(2,), then=add):
        self.key = f"gate {next(_names)}"
        self.is_open = threading.Event()

        def update(*arguments):
            assert self.is_open.wait(30)
            then(*arguments)

        kv.init(self.key, np.zeros(shape, np.float32))
        kv.set_updater(update, key=self.key)
        kv.wait()

    def open(self):
        self.is_open.set()

    def open_soon(self):
        threading.Timer(0.03, self.open).start()


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Old(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("manager_and_deleter", ctypes.c_void_p * 2))


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_and_deleter", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


class Handmade:
    """Exports any description of an address. It must outlive its capsules."""

    def __init__(self, address, shape, *, version=(1, 0), flags=0, device=1, **fields):
        self.shape = (ctypes.c_int64 * len(shape))(*shape)
        fields = {"code": 2, "bits": 32, "lanes": 1, **fields}
        tensor = _Tensor(address, (device, 0), len(shape), shape=self.shape, **fields)
        self.name = b"dltensor_versioned" if version else b"dltensor"
        self.managed = _Versioned(version, flags=flags, tensor=tensor) if version else _Old(tensor)
        self.streams = []

    def __dlpack__(self, stream=None, **options):
        if options and self.name == b"dltensor":
            raise TypeError("unexpected keyword argument")
        self.streams.append(stream)
        return _new_capsule(ctypes.addressof(self.managed), self.name, None)
