"""Arrays on GPU 1 of CUDA's test double, which can stall a stream."""

import ctypes
import os
import threading
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest
from helpers import Handmade, floats, pulled

import starkv

if "STARKV_DOUBLE_DEVICES" not in os.environ:
    pytest.skip("needs the test double", allow_module_level=True)

double = ctypes.CDLL("libcuda.so.1")
ANY_DIRECTION, NON_BLOCKING = 4, 1


class Control(ctypes.Structure):
    _fields_ = (
        ("count", c_void_p),
        ("hold", ctypes.CFUNCTYPE(None, c_void_p)),
        ("release", ctypes.CFUNCTYPE(None, c_void_p)),
    )


control = Control.in_dll(double, "cuda_double_control")


def cuda(name, *arguments):
    assert getattr(double, "cuda" + name)(*arguments) == 0


def on_gpu(values):
    address, size = c_void_p(), c_size_t(values.nbytes)
    cuda("SetDevice", 1)
    cuda("Malloc", byref(address), size)
    cuda("Memcpy", address, c_void_p(values.ctypes.data), size, ANY_DIRECTION)
    cuda("StreamSynchronize", None)
    return address


class OnGpu(Handmade):
    """Works on a stream of its own, and orders a consumer's after that, as DLPack asks."""

    def __init__(self, values):
        self.address, self.size, self.stream = on_gpu(values), c_size_t(values.nbytes), c_void_p()
        super().__init__(self.address, values.shape, device=2)
        cuda("StreamCreateWithFlags", byref(self.stream), NON_BLOCKING)

    def __dlpack__(self, stream=None, **options):
        if stream is not None:
            event = c_void_p()
            cuda("EventCreate", byref(event))
            cuda("EventRecord", event, self.stream)
            cuda("StreamWaitEvent", c_void_p(stream), event, 0)
        return super().__dlpack__(stream, **options)

    def assign_late(self, values):
        source = on_gpu(values)
        control.hold(self.stream)
        cuda("MemcpyAsync", self.address, source, self.size, ANY_DIRECTION, self.stream)
        threading.Timer(0.05, control.release, (self.stream,)).start()

    def tolist(self):
        values = np.zeros(self.shape[:], np.float32)
        cuda("Memcpy", c_void_p(values.ctypes.data), self.address, self.size, ANY_DIRECTION)
        return values.tolist()


@pytest.mark.parametrize("store", ["local", "device"])
@pytest.mark.parametrize("form", [lambda array: array, starkv.Tensor])
def test_work_comes_after_the_exporters_stream(store, form):
    array = OnGpu(floats(0, 0))
    with starkv.create(store) as kv:
        kv.init("w", floats(0, 0))
        array.assign_late(floats(1, 2))
        kv.pushpull("w", [form(array), floats(10, 20)], out=array)
        kv.wait(array)
        assert array.tolist() == [11, 22]


def test_a_tensor_comes_after_the_stream_that_it_is_given(local):
    array = OnGpu(floats(0, 0))
    with starkv.Tensor(array) as tensor:
        local.init("w", tensor)
        tensor.wait_write()
        array.assign_late(floats(1, 2))
        tensor.after_stream(array.stream.value)
        local.push("w", tensor)
        assert pulled(local, "w").tolist() == [1, 2]


def test_rows_are_copied_after_the_exporters_stream():
    rows = OnGpu(floats([0, 0]))
    rows.assign_late(floats([1, 2]))
    assert starkv.RowSparse((3, 2), [1], rows).rows.tolist() == [[1, 2]]
