"""StarKV as a store of MXNet 1.9: after this import, `mx.kv.create("starkv")` gives one."""

from __future__ import annotations

import ctypes
import functools
import itertools
from typing import Any, Callable, Union

import mxnet as mx
from mxnet.base import _LIB, check_call

import starkv
from starkv import _mxnet_engine

__all__ = ["StarKV"]

Key = Union[int, str]


@mx.kv.KVStoreBase.register
class StarKV(mx.kv.KVStore):
    """A synchronous store over all ranks, with the results of MXNet's `dist_sync`.

    StarKV sums each push over the ranks, by priority, and every rank gives the sum to a `local`
    store of MXNet's own. That one keeps the values and runs the optimizer, and serves the pulls.
    """

    def __init__(self) -> None:
        local = ctypes.c_void_p()
        check_call(_LIB.MXKVStoreCreate(b"local", ctypes.byref(local)))
        super().__init__(local)
        self._sums = starkv.create("dist_sync")
        starkv.at_shutdown(_mxnet_engine.drain)
        self._descriptions: dict[Key, tuple[tuple[int, ...], Any]] = {}
        self._buffers: dict[Key, _mxnet_engine.Buffer] = {}
        self._created: set[Key] = set()
        self._updater_failures: list[BaseException] = []

    @property
    def type(self) -> str:
        return "starkv"

    @property
    def rank(self) -> int:
        return self._sums.rank

    @property
    def num_workers(self) -> int:
        return self._sums.num_workers

    def init(self, key: Any, value: Any) -> None:
        """Creates the keys, with rank 0's values."""
        groups = _group(key, value)
        names = [*groups, *itertools.islice(self._descriptions, 1)]
        if len({isinstance(name, str) for name in names}) > 1:
            raise TypeError("the keys of a store must be all integers or all strings")
        for name, values in groups.items():
            if name in self._descriptions or len(values) > 1:
                raise ValueError(f"key {name!r} can be initialized only once, with one value")
        for name, (array,) in groups.items():
            super().init(name, self._exchange(self._broadcast, name, array, 0))
            self._descriptions[name] = (array.shape, array.dtype)

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Updates the keys with the sums of all ranks' values. Blocks only for row-sparse ones."""
        groups = _group(key, value)
        for name, values in groups.items():
            self._check_push(name, values)
        for name, values in groups.items():
            own = values[0]
            if len(values) > 1:
                own = mx.nd.add_n(*(array.as_in_context(own.context) for array in values))
            super().push(name, self._exchange(self._sum, name, own, priority), priority)
            if self._updater_failures:
                raise self._updater_failures.pop()

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        self.init(key, value)
        self.pull(key, out, priority)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        self.push(key, value, priority)
        self.pull(key, value if out is None else out, priority)

    def set_gradient_compression(self, compression_params: dict[str, Any]) -> None:
        """Takes what `starkv.Store.set_gradient_compression` does."""
        _mxnet_engine.drain()
        self._sums.set_gradient_compression(compression_params)

    def close(self) -> None:
        """Frees StarKV's part of the store before the process ends. All ranks call it."""
        _mxnet_engine.drain()
        self._buffers.clear()
        self._sums.close()

    def _barrier(self) -> None:
        _mxnet_engine.drain()
        self._sums.barrier()

    def _set_updater(self, updater: Any) -> None:
        failures = self._updater_failures

        def update(*arguments: Any) -> None:
            try:
                updater(*arguments)
            except BaseException as failure:  # MXNet would print it, and train on
                failures.append(failure)

        # Without an updater, the local store has kept the pushed buffers as its values.
        _mxnet_engine.drain()
        self._buffers.clear()
        super()._set_updater(update)
        self._updater = updater

    def _check_push(self, key: Key, values: list[Any]) -> None:
        if key not in self._descriptions:
            raise ValueError(f"key {key!r} has not been initialized")
        shape, dtype = self._descriptions[key]
        for array in values:
            if (array.shape, array.dtype) != (shape, dtype):
                raise ValueError(
                    f"key {key!r} has the shape {shape} and the type {dtype.__name__}, but the "
                    f"value has {array.shape} and {array.dtype.__name__}"
                )

    def _broadcast(self, key: Key, priority: int, tensor: Any) -> None:
        self._sums.broadcast(key, tensor, priority=priority)
        self._created.add(key)

    def _sum(self, key: Key, priority: int, tensor: Any) -> None:
        if key not in self._created:
            self._sums.init(key, tensor)
            self._created.add(key)
        self._sums.pushpull(key, tensor, priority=priority)

    def _exchange(self, operation: Callable[..., None], key: Key, array: Any, priority: int) -> Any:
        """Gives what an operation in place makes of a copy of the array."""
        if array.stype == "row_sparse":
            # A key of its own, so that the sum lists only the rows that were pushed.
            return _through_rows(functools.partial(operation, f"rows of {key!r}", priority), array)
        if key not in self._buffers:
            self._buffers[key] = _mxnet_engine.Buffer(array.shape, array.dtype)
        buffer = self._buffers[key]
        array.copyto(buffer.array)
        buffer.run(functools.partial(operation, key, priority), priority)
        return buffer.array


def _through_rows(operation: Callable[[Any], None], array: Any) -> Any:
    """MXNet's C interface reaches a row-sparse array's ids only by waiting, so this blocks."""
    rows = array.data.asnumpy()
    with starkv.RowSparse(array.shape, array.indices.asnumpy(), rows, rows.dtype) as sparse:
        operation(sparse)
        return mx.nd.sparse.row_sparse_array(
            (sparse.rows, sparse.ids), shape=array.shape, ctx=mx.cpu(), dtype=array.dtype
        )


def _group(key: Any, value: Any) -> dict[Key, list[Any]]:
    """Each key's values, from any of MXNet's forms of the two arguments."""
    if not isinstance(key, (list, tuple)):
        key, value = [key], [value]
    if len(key) != len(value):
        raise ValueError(f"there are {len(key)} keys, but {len(value)} values or lists of values")
    groups: dict[Key, list[Any]] = {}
    for name, arrays in zip(key, value):
        if not isinstance(name, (int, str)):
            raise TypeError(f"a key must be an int or a str, not {type(name).__name__}")
        if isinstance(arrays, (list, tuple)) and not arrays:
            raise ValueError(f"the list of values of key {name!r} is empty")
        for array in arrays if isinstance(arrays, (list, tuple)) else [arrays]:
            if not isinstance(array, mx.nd.NDArray) or array.stype == "csr":
                raise TypeError(
                    f"the value of key {name!r} must be a dense or row-sparse NDArray, "
                    f"not {type(array).__name__}"
                )
            is_numpy = isinstance(array, mx.np.ndarray)
            groups.setdefault(name, []).append(array.as_nd_ndarray() if is_numpy else array)
    return groups


def _create_even_for_one_device(create: Callable[..., Any]) -> Callable[..., Any]:
    """Given a name without "dist" and one device, MXNet's trainers silently use no store."""

    @functools.wraps(create)
    def create_kvstore(kvstore: Any, *arguments: Any) -> Any:
        is_ours = isinstance(kvstore, str) and kvstore.lower() == "starkv"
        return create(mx.kv.create(kvstore) if is_ours else kvstore, *arguments)

    return create_kvstore


for _module in mx.gluon.trainer, mx.module.module, mx.model:
    _module._create_kvstore = _create_even_for_one_device(_module._create_kvstore)
