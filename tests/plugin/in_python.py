"""A back end in ctypes. Its structs are written out, so this also pins their layout."""

import ctypes
import sys
import threading
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    byref,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)

OK, ERR_SYSTEM, FLOAT32 = 0, 11, 1


class Key(Structure):
    _fields_ = (("name", c_char_p), ("number", c_int64))


class Request(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("key", Key),
        ("elements", c_int64),
        ("offset", c_int64),
        ("count", c_int64),
        ("input", POINTER(c_float)),
        ("output", POINTER(c_float)),
        ("dtype", c_int),
        ("root", c_int),
        ("priority", c_int),
    )


class Setup(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("user", c_void_p),
        ("rank", c_int),
        ("ranks", c_int),
        ("mpi_comm", c_void_p),
        ("timeout_seconds", c_double),
    )


Create = CFUNCTYPE(c_int, POINTER(Setup), POINTER(c_void_p))
Serve = CFUNCTYPE(c_int, c_void_p, POINTER(Request))


class Backend(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("description", c_char_p),
        ("user", c_void_p),
        ("flags", c_uint32),
        ("optimizers", c_uint32),
        ("optimizer_flags", c_uint64),
        ("create", Create),
        ("destroy", c_void_p),
        ("broadcast", Serve),
        ("pushpull", Serve),
    )


skv = ctypes.CDLL(sys.argv[1])
skv.skv_last_error.restype = c_char_p
seen = []


def check(status):
    assert status == OK, skv.skv_last_error()


@Create
def create(setup, state):
    if setup[0].name == b"refusing":
        return skv.skv_fail_with(ERR_SYSTEM, b"100%s closed")
    state[0] = setup[0].user + 1
    setup[0].rank, setup[0].ranks = 1, 2
    return OK


def double_and_complete(address):
    request = Request.from_address(address)
    for i in range(request.count):
        request.output[i] = 2 * request.input[i]
    skv.skv_request_complete(c_void_p(address), OK, None)


@Serve
def serve(state, request):
    seen.append((state, request[0].key.name, request[0].dtype, request[0].priority))
    skv.skv_request_defer(request)
    address = ctypes.addressof(request[0])
    threading.Thread(target=double_and_complete, args=(address,)).start()
    return OK


table = Backend(ctypes.sizeof(Backend), b"Python", 40, 0, 0, 0, create, None, serve, serve)
check(skv.skv_backend_register(b"doubling", byref(table)))
check(skv.skv_backend_register(b"refusing", byref(table)))

runtime, store, tensor = c_void_p(), c_void_p(), c_void_p()
check(skv.skv_runtime_create(None, byref(runtime)))
assert skv.skv_store_create(runtime, b"refusing", None, byref(store)) == ERR_SYSTEM
assert skv.skv_last_error().endswith(b"100%s closed")
check(skv.skv_store_create(runtime, b"doubling", None, byref(store)))
assert (skv.skv_store_rank(store), skv.skv_store_size(store)) == (1, 2)

values = (c_float * 3)(1, 2, 3)
check(skv.skv_tensor_wrap(runtime, values, FLOAT32, 1, (c_int64 * 1)(3), byref(tensor)))
check(skv.skv_pushpull(store, Key(b"weight", 0), tensor, None, 7))
check(skv.skv_wait_read(tensor))
assert list(values) == [2, 4, 6]
assert seen == [(41, b"weight", FLOAT32, 7)]
check(skv.skv_runtime_destroy(runtime))
