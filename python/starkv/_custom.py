"""Stores written in Python, and plug-ins. starkv/backend.h has the contract."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Collection
from typing import Any, Callable, ClassVar, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from . import _optimizers
from . import _structs as c
from ._arguments import Key, Path, choice, file_name, integer, key_from_c, text
from ._errors import Error, Status, as_failure, check, issue_warnings, run_callback, this_thread
from ._library import lib
from ._memory import copy_from, copy_to
from ._optimizers import Optimizer

C = TypeVar("C", bound="type[CustomStore]")

_REQUIRED = ("broadcast", "pushpull")
_OPTIONAL = ("pull", "remove", "barrier", "save", "load")


@dataclasses.dataclass
class Setup:
    """What a custom store is created with."""

    name: str  # that was asked for, in lower case
    # Those of the job if it is distributed. Otherwise 0 and 1, which a store that finds its peers
    # by its own means changes.
    rank: int
    num_workers: int
    mpi_comm: int | None  # the address of an MPI_Comm of its own, if it spans several ranks
    timeout: float


class Request:
    """One operation on one key or, in an ordered store, on one slice of it.

    input, output: flat NumPy arrays in the key's type, but float32 for the 16-bit types. Fill
        or assign `output`. `input` is None in a pull, and in a broadcast but on the root.
    offset, elements: where the arrays begin in the flattened key, and the size of that.
    root, priority, discards_output, optimizer, resets_state, path: as in skv_request.
    """

    def __init__(self, address: int) -> None:
        request = c.Request.from_address(address)
        self.key: Key = key_from_c(request.key)
        self.elements: int = request.elements
        self.offset: int = request.offset
        self.root: int = request.root
        self.priority: int = request.priority
        self.discards_output = bool(request.discards_output)
        self.resets_state = bool(request.resets_state)
        self.optimizer = _optimizers.from_c(request.optimizer[0]) if request.optimizer else None
        self.path = None if request.path is None else os.fsdecode(request.path)
        # Copies, because the store or a traceback may keep the arrays.
        dtype, shape = c.DTYPE_NAMES.get(request.dtype, "float32"), (request.count,)
        self.input = None if request.input is None else copy_from(request.input, dtype, shape)
        self._output = copy_from(None, dtype, shape)
        self._output_address: int | None = request.output
        self._address = address
        self._is_deferred = False
        self._ending = threading.Lock()  # taken once, for good

    @property
    def output(self) -> NDArray[Any]:
        return self._output.view()

    @output.setter
    def output(self, value: NDArray[Any]) -> None:
        np.copyto(self._output, value)

    def defer(self) -> None:
        """Inside the method that got it: the request will end through complete()."""
        self._is_deferred = True

    def complete(self, failure: BaseException | None = None) -> None:
        """Ends a deferred request; once, from any thread."""
        if not self._end(failure):
            raise Error("the request has ended already", Status.STATE)

    def _end(self, failure: BaseException | None) -> bool:
        if not self._ending.acquire(blocking=False):
            return False
        if failure is None:
            copy_to(self._output_address, self._output)
        result = (0, None) if failure is None else as_failure(failure)
        lib.skv_request_complete(self._address, *result)
        return True

    def _serve(self, method: Callable[[Request], object]) -> None:
        # To C, every request is deferred, so that there is one way to end it.
        lib.skv_request_defer(self._address)
        try:
            result = method(self)
            if isinstance(result, np.ndarray) and self._output.size and not self._is_deferred:
                if not np.may_share_memory(result, self._output):
                    raise TypeError("the method has returned an array; it must fill request.output")
        except BaseException as failure:
            self._end(failure)
        else:
            if not self._is_deferred:
                self._end(None)


class CustomStore:
    """The base of a store written in Python; register() gives it its names.

    It must define broadcast(request) and pushpull(request), and may define pull, remove, barrier,
    save and load likewise. They run one at a time on a thread of the store's own, and an exception
    fails the request. poll(), if it is defined, is called while a deferred request has not ended.
    """

    # It spans the job's ranks, which may get different keys in different orders.
    distributed: ClassVar[bool] = False
    # The same, but all ranks get their slices in one order, as collectives need.
    ordered: ClassVar[bool] = False
    # The classes that its pushpull applies, and those of "nesterov", "centered", "lazy" and
    # "master_weights" that it heeds.
    optimizers: ClassVar[Collection[type[Optimizer]]] = ()
    optimizer_flags: ClassVar[Collection[str]] = ()

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def close(self) -> None:
        """Called when the store is closed."""


# C has their ids.
_classes: dict[int, type[CustomStore]] = {}
_instances: dict[int, Any] = {}


def _construct(given: c.BackendSetup, state: Any) -> None:
    setup = Setup(
        given.name.decode(), given.rank, given.ranks, given.mpi_comm, given.timeout_seconds
    )
    store = _classes[given.user](setup)
    given.rank = integer("rank", setup.rank)
    given.ranks = integer("num_workers", setup.num_workers)
    _instances[id(store)] = store
    state[0] = id(store)


def _request_function(name: str) -> Any:
    def serve(state: int, address: int) -> None:
        this_thread.is_worker = True
        method = getattr(_instances[state], name)
        Request(address)._serve(method)

    return c.RequestFunction(lambda state, address: run_callback(serve, state, address))


def _call_poll(state: int) -> None:
    this_thread.is_worker = True
    _instances[state].poll()


_create = c.CreateFunction(lambda setup, state: run_callback(_construct, setup[0], state))
_serving = {name: _request_function(name) for name in _REQUIRED + _OPTIONAL}
# These two have no result, so ctypes prints what they raise.
_destroy = c.StateFunction(lambda state: _instances.pop(state).close())
_poll = c.StateFunction(_call_poll)


def _table(cls: type[CustomStore]) -> c.Backend:
    if not (isinstance(cls, type) and issubclass(cls, CustomStore)):
        raise TypeError(f"expected a subclass of starkv.CustomStore, not {cls!r}")
    flags = {name: flag for name, (flag, _) in _optimizers.FLAGS.items()}
    table = c.Backend(
        description=f"the Python class {cls.__module__}.{cls.__qualname__}".encode(),
        user=id(cls),
        flags=c.BACKEND_ORDERED if cls.ordered else c.BACKEND_DISTRIBUTED * bool(cls.distributed),
        optimizers=sum({1 << optimizer._kind for optimizer in cls.optimizers}),
        optimizer_flags=sum({choice("a flag", name, flags) for name in cls.optimizer_flags}),
        create=_create,
        destroy=_destroy,
    )
    for name, function in {**_serving, "poll": _poll}.items():
        if getattr(cls, name, None) is not None:
            setattr(table, name, function)
    return table


@overload
def register(cls: C, /) -> C: ...
@overload
def register(*names: str) -> Callable[[C], C]: ...
def register(*names: Any) -> Any:  # type: ignore[misc]
    """A decorator that makes a CustomStore a type for create(), by these names or else by its own.

    If a name is taken, the newer store wins, with a warning.
    """
    if len(names) == 1 and isinstance(names[0], type):
        return register()(names[0])
    encoded = [text("a name", name) for name in names]

    def decorate(cls: C) -> C:
        table = _table(cls)
        _classes[id(cls)] = cls
        for name in encoded or [text("the name", cls.__name__)]:
            check(lib.skv_backend_register(name, table))
        issue_warnings()
        return cls

    return decorate


def unregister(name: str) -> None:
    """Stores that exist stay as they are."""
    check(lib.skv_backend_unregister(text("the name", name)))


def load_plugin(path: Path) -> None:
    """Loads a shared object that registers stores written in C."""
    check(lib.skv_plugin_load(file_name(path)))
    issue_warnings()
