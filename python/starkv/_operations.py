"""The methods of a store that move data."""

from __future__ import annotations

from ctypes import c_void_p
from typing import Any

from . import _structs as c
from ._arguments import (
    INT64,
    LISTS,
    UINT64,
    Key,
    Keys,
    choice,
    entries,
    flatten,
    integer,
    key_to_c,
    positive,
    text,
)
from ._handle import Handle
from ._library import lib
from ._meetings import before_change
from ._regions import Registry
from ._sparse import id_lists
from ._tensor import Array, submit


def slice_size(slice_bytes: int | None) -> int:
    return 0 if slice_bytes is None else integer("slice_bytes", slice_bytes, INT64)


class Operations:
    """Each returns at once and copies nothing, so wait for an array before touching it.

    `key` is an integer or a string, with an array or a list of arrays as `value` or `out`; or it
    is a list of keys, with one such item for each. A larger priority goes first.
    """

    _handle: Handle
    _registry: Registry

    def _one(self, function: Any, key: Any, array: Array, is_output: bool, *rest: Any) -> None:
        name = key_to_c(key)
        if not is_output:
            before_change(self._handle)
        submit(
            self._registry,
            self._handle,
            (array,),
            0 if is_output else 1,
            lambda store, tensors: function(store, name, tensors[0], *rest),
        )

    def _each(
        self, one: Any, many: Any, key: Any, arrays: Any, are_outputs: bool, last: Any
    ) -> None:
        if not isinstance(key, LISTS) and not isinstance(arrays, LISTS):
            self._one(one, key, arrays, are_outputs, last)
            return
        keys, arrays = flatten("out" if are_outputs else "value", key, arrays)
        if not are_outputs:
            before_change(self._handle)
        submit(
            self._registry,
            self._handle,
            arrays,
            0 if are_outputs else len(arrays),
            lambda store, tensors: many(store, *entries(keys, tensors), last),
        )

    def _both(self, one: Any, many: Any, key: Any, value: Any, out: Any, *rest: int) -> None:
        """Values and outputs; without the latter, in place."""
        if (
            not isinstance(key, LISTS)
            and not isinstance(value, LISTS)
            and not isinstance(out, LISTS)
        ):
            name = key_to_c(key)
            arrays = [value] if out is None else [value, out]

            def action(store: int, tensors: list[int]) -> Any:
                return one(store, name, tensors[0], None if out is None else tensors[1], *rest)

            count = 1
        else:
            keys, arrays = flatten("value", key, value)
            out_keys, outs = ([], []) if out is None else flatten("out", key, out)
            count = len(arrays)
            arrays += outs

            def action(store: int, tensors: list[int]) -> Any:
                return many(
                    store, *entries(keys, tensors), *entries(out_keys, tensors[count:]), *rest
                )

        before_change(self._handle)
        submit(self._registry, self._handle, arrays, 0 if out is None else count, action)

    def init(
        self,
        key: Keys,
        value: Array,
        *,
        slice_bytes: int | None = None,
        initializer: str = "zeros",
        scale: float = 0.0,
        seed: int = 0,
    ) -> None:
        """Creates the key with rank 0's value; a RowSparse makes a row-sparse key.

        Its rows read as "zeros" until they are written, or as "uniform" within `scale` of 0, or as
        "normal" with that standard deviation.
        """
        options = c.KeyOptions(
            slice_bytes=slice_size(slice_bytes),
            initializer=choice("initializer", initializer, c.INITIALIZERS),
            scale=scale,
            seed=integer("seed", seed, UINT64),
        )
        self._each(lib.skv_init, lib.skv_init_many, key, value, False, options)

    def push(self, key: Keys, value: Array, priority: int = 0) -> None:
        """Sums the values of all ranks, and applies the key's rule; without one, stores the sum."""
        priority = integer("priority", priority)
        self._each(lib.skv_push, lib.skv_push_many, key, value, False, priority)

    def pull(self, key: Keys, out: Array, priority: int = 0) -> None:
        """Copies the value that follows from this rank's last change, in the output's type."""
        priority = integer("priority", priority)
        self._each(lib.skv_pull, lib.skv_pull_many, key, out, True, priority)

    def pushpull(self, key: Keys, value: Array, out: Array = None, priority: int = 0) -> None:
        """A push and a pull in one round trip. Without `out`, the values get the result."""
        priority = integer("priority", priority)
        self._both(lib.skv_pushpull, lib.skv_pushpull_many, key, value, out, priority)

    def broadcast(
        self, key: Keys, value: Array, out: Array = None, priority: int = 0, *, root: int = 0
    ) -> None:
        """Stores the root's value, past the optimizer, and pulls it. Creates the key if need be."""
        rest = integer("root", root), integer("priority", priority)
        self._both(lib.skv_broadcast, lib.skv_broadcast_many, key, value, out, *rest)

    def row_sparse_pull(
        self, key: Keys, out: Array, priority: int = 0, row_ids: Any = None
    ) -> None:
        """Pulls some rows. A RowSparse gets each distinct id, and a dense output a row for each id.

        `row_ids` is an integer array, a list of integers or a RowSparse, which stands for its ids;
        or a list of those with the form of `out`.
        """
        if row_ids is None:
            raise TypeError("row_sparse_pull() needs row_ids")
        priority = integer("priority", priority)
        keys, outs = flatten("out", key, out)
        count = len(outs)

        def action(store: int, tensors: list[int]) -> Any:
            if count == 1:
                return lib.skv_row_sparse_pull(store, keys[0], tensors[1], tensors[0], priority)
            ids = (c_void_p * count)(*tensors[:count])
            return lib.skv_row_sparse_pull_many(
                store, *entries(keys, tensors[count:]), ids, count, priority
            )

        submit(self._registry, self._handle, id_lists(out, row_ids) + outs, count, action)

    def overwrite(self, key: Key, value: Array, priority: int = 0) -> None:
        """Stores rank 0's value in one key, past the optimizer, whose state is kept."""
        self._one(lib.skv_overwrite, key, value, False, integer("priority", priority))

    def accumulate(self, key: Keys, value: Array, priority: int = 0) -> None:
        """Adds to a sum on this rank, which the key's next push takes along."""
        priority = integer("priority", priority)
        self._each(lib.skv_accumulate, lib.skv_accumulate_many, key, value, False, priority)

    def drop_accumulated(self, key: Key) -> None:
        self._handle.call(lib.skv_drop_accumulated, key_to_c(key))

    def _state(self, function: Any, key: Key, name: str, *operand: Any, priority: int) -> None:
        state = text("the name", name)
        self._one(
            lambda store, c_key, *rest: function(store, c_key, state, *rest),
            key,
            *operand,
            integer("priority", priority),
        )

    def pull_state(self, key: Key, name: str, out: Array, priority: int = 0) -> None:
        """Pulls a part of the optimizer's state, such as "exp_avg"; see starkv/state.h."""
        self._state(lib.skv_pull_state, key, name, out, True, priority=priority)

    def overwrite_state(self, key: Key, name: str, value: Array, priority: int = 0) -> None:
        """Stores rank 0's value as that part."""
        self._state(lib.skv_overwrite_state, key, name, value, False, priority=priority)

    def begin_step(self) -> None:
        """Until the commit, pushes travel and add up, but no key is updated."""
        before_change(self._handle)
        self._handle.call(lib.skv_step_begin)

    def commit_step(
        self,
        *,
        skip: bool = False,
        max_norm: float | None = None,
        skip_if_not_finite: bool = False,
        norm: Array = None,
    ) -> None:
        """Updates each key once, and then writes the outputs of the step's pushpulls.

        `skip` drops the sums instead. The other three go by the 2-norm of all totals; `norm` is a
        floating array of one element that gets it.
        """
        options = c.CommitOptions(
            skip=bool(skip),
            max_norm=positive("max_norm", max_norm),
            skip_if_not_finite=bool(skip_if_not_finite),
        )

        def action(store: int, tensors: list[int]) -> Any:
            options.norm = tensors[0] if tensors else None
            return lib.skv_step_commit(store, options)

        submit(self._registry, self._handle, () if norm is None else (norm,), 0, action)

    def step_norm(self, out: Array) -> None:
        """Gives `out` the norm that a commit now would, and leaves the step open."""
        submit(
            self._registry,
            self._handle,
            (out,),
            0,
            lambda store, tensors: lib.skv_step_norm(store, tensors[0]),
        )
