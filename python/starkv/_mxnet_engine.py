"""StarKV's operations as operations of MXNet's engine.

The engine starts one when MXNet has finished with its array, and holds later users of the array
back until StarKV has finished too. Neither the caller nor any thread of the engine blocks.
"""

from __future__ import annotations

import atexit
import ctypes
import itertools
import os
import sys
import threading
import time
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_int, c_void_p
from typing import Any, Callable

import mxnet as mx
import numpy as np
from mxnet.base import _LIB, check_call

import starkv
from starkv import _exit

# Operations are polled, because a thread that waits inside StarKV tells it that the core is free,
# and its transport would then spin while MXNet computes. Many operations are polled less often.
POLL_SECONDS = 1e-3
POLL_SECONDS_PER_OPERATION = 2e-5

# From mxnet/base.h and mxnet/engine.h. The prioritized threads run nothing long, so an operation
# does not queue behind a layer.
_CPU_CONTEXT = (c_int * 2)(1, 0)
_CPU_PRIORITIZED = c_int(3)

# MXNet's engine for debugging runs each operation at once, and would drop its failure.
_IS_NAIVE = os.environ.get("MXNET_ENGINE_TYPE") == "NaiveEngine"


class _OnComplete(ctypes.Structure):
    """mxnet::engine::CallbackOnComplete."""

    _fields_ = [
        ("function", CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)),
        ("engine", c_void_p),
        ("operation", c_void_p),
    ]

    def __call__(self, failure: Exception | None = None) -> None:
        """MXNet raises a failure as an MXNetError, where a result that depends on it is read."""
        if failure is None:
            self.function(self.engine, self.operation, None)
            return
        # The engine copies a dmlc::Error, which is a std::runtime_error with no further members.
        cxx = ctypes.CDLL("libstdc++.so.6")
        error = (c_void_p * 4)()
        cxx._ZNSt13runtime_errorC1EPKc(error, f"StarKV: {failure}".encode())
        self.function(self.engine, self.operation, error)
        cxx._ZNSt13runtime_errorD1Ev(error)


class Buffer:
    """Host memory that is both an NDArray and a tensor. Use the tensor only through `run`.

    The caller's own NDArrays cannot serve: MKL-DNN may change their layout and their address.
    """

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.array = mx.nd.empty(shape, ctx=mx.cpu(), dtype=dtype)
        address = c_void_p()
        check_call(_LIB.MXNDArrayGetData(self.array.handle, byref(address)))
        bytes_type = ctypes.c_char * (self.array.size * np.dtype(dtype).itemsize)
        memory: Any = bytes_type.from_address(address.value) if address.value else bytes_type()
        memory.owner = self.array
        self.tensor = starkv.Tensor(np.ndarray(shape, dtype, memory))

    def run(self, operation: Callable[[starkv.Tensor], None], priority: int) -> None:
        """Has `operation` called on another thread, to queue StarKV's work on the tensor."""
        global _poller
        if _IS_NAIVE:
            operation(self.tensor)
            self.tensor.wait_write()
            return
        with _changed:
            if _poller is None:
                _poller = threading.Thread(target=_poll, name="starkv.mxnet", daemon=True)
                _poller.start()
            number = next(_numbers)
            _unfinished[number] = (operation, self.tensor)
        written = (c_void_p * 1)(self.array.handle)
        status = _LIB.MXEnginePushAsyncND(
            _start, c_void_p(number), _forget, _CPU_CONTEXT, None, 0, written, 1,
            byref(_CPU_PRIORITIZED), c_int(priority), b"StarKV", c_bool(False),
        )  # fmt: skip
        check_call(status)


# `_changed` guards these, and is never held during a call to MXNet or StarKV.
_changed = threading.Condition()
_numbers = itertools.count(1)
_unfinished: dict[int, tuple[Callable[[starkv.Tensor], None], starkv.Tensor]] = {}
_started: dict[int, tuple[starkv.Tensor, _OnComplete]] = {}
_poller: threading.Thread | None = None
_abandoned = threading.Event()


@CFUNCTYPE(None, c_void_p, POINTER(_OnComplete), c_void_p)
def _start(_context: int, borrowed: Any, number: int) -> None:
    complete = _OnComplete.from_buffer_copy(borrowed.contents)
    with _changed:
        operation, tensor = _unfinished[number]
    try:
        operation(tensor)
    except Exception as failure:
        complete(failure)
        return
    with _changed:
        _started[number] = (tensor, complete)
        _changed.notify_all()


@CFUNCTYPE(None, c_void_p)
def _forget(number: int) -> None:
    """The engine also calls this for an operation that it has skipped, as its input had failed."""
    with _changed:
        del _unfinished[number]
        _changed.notify_all()


def _poll() -> None:
    while True:
        with _changed:
            _changed.wait_for(lambda: _started)
            started = list(_started.items())
        for number, (tensor, complete) in started:
            failure = None
            try:
                if not _abandoned.is_set() and not tensor.is_writable():
                    continue
            except Exception as error:
                failure = error
            with _changed:
                del _started[number]
            complete(failure)
        time.sleep(max(POLL_SECONDS, POLL_SECONDS_PER_OPERATION * len(started)))


def drain() -> None:
    """Waits for every operation given to `Buffer.run`. Failures stay with their arrays."""
    with _changed:
        _changed.wait_for(lambda: not _unfinished)


def _before_mxnet_exits() -> None:
    """MXNet's exit drops operations that have not started, and waits for those that have."""
    if _exit._failure():  # the other ranks may never answer
        _abandoned.set()
    drain()


def _after_fork() -> None:
    """The child has no poller, which may have held the lock."""
    global _changed, _poller
    _changed, _poller = threading.Condition(), None


atexit.register(_before_mxnet_exits)
# MXNet waits for its engine inside fork(), where this thread holds the GIL that `_poll` needs.
os.register_at_fork(before=drain, after_in_child=_after_fork)
if sys.version_info < (3, 10):  # its subprocess module forks, and runs no such handler
    sys.addaudithook(lambda event, _: drain() if event == "subprocess.Popen" else None)
