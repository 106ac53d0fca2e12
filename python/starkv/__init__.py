"""StarKV: a key-value store for data-parallel training.

    kv = starkv.create("dist_sync")
    kv.set_optimizer(starkv.SGD(lr=0.1))
    kv.broadcast("weight", weight)              # rank 0's value, everywhere
    kv.pushpull("weight", gradient, weight)     # returns at once
    kv.wait(weight)

Importing it starts nothing and imports no framework; see starkv.torch and starkv.mxnet for those.
"""

from __future__ import annotations

import importlib
from types import ModuleType

from . import _exit, trace
from ._custom import CustomStore, Request, Setup, load_plugin, register, unregister
from ._errors import Error, Status
from ._library import lib as _lib
from ._optimizers import FTRL, SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop
from ._runtime import (
    RuntimeInfo,
    abort,
    at_shutdown,
    describe,
    is_started,
    num_workers,
    rank,
    set_schedule,
    shutdown,
    start,
    wait_all,
)
from ._sparse import RowSparse, sparse_retain
from ._store import KeyInfo, Store, create, leave
from ._structs import UNSLICED
from ._tensor import NO_GRADIENT, Tensor
from ._updaters import Slice

__version__: str = _lib.skv_version().decode()

__all__ = [
    "FTRL",
    "NO_GRADIENT",
    "SGD",
    "UNSLICED",
    "Adagrad",
    "Adam",
    "AdamW",
    "CustomStore",
    "Error",
    "KeyInfo",
    "Optimizer",
    "RMSprop",
    "Request",
    "RowSparse",
    "RuntimeInfo",
    "Setup",
    "Slice",
    "Status",
    "Store",
    "Tensor",
    "abort",
    "at_shutdown",
    "create",
    "describe",
    "is_started",
    "leave",
    "load_plugin",
    "num_workers",
    "rank",
    "register",
    "set_schedule",
    "shutdown",
    "sparse_retain",
    "start",
    "trace",
    "unregister",
    "wait_all",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("torch", "mxnet"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# So that tracebacks and pickles name it as the caller does.
Error.__module__ = __name__

_exit.install()
