"""Update rules that are Python functions."""

from __future__ import annotations

import ctypes
import dataclasses
from typing import Any, Callable

import numpy as np
from numpy.typing import NDArray

from . import _structs as c
from ._arguments import key_from_c
from ._errors import run_callback, this_thread
from ._memory import copy_from, copy_to


@dataclasses.dataclass(frozen=True)
class Slice:
    """Where an updater's arrays are in their key."""

    offset: int  # of the first element in the flattened key; with row_ids, in its row
    row_ids: NDArray[np.int64] | None  # ascending; None unless only some rows are given
    rank: int  # the slice's owner, where the updater runs


class Updater:
    """C gets its address, so it must outlive the pushes that use it."""

    def __init__(self, function: Callable[..., object], with_slice: bool) -> None:
        self.function = function
        self.with_slice = with_slice

    def apply(self, update: c.Update) -> None:
        # Copies, because the function or its traceback may keep the arrays.
        dtype = c.DTYPE_NAMES[update.dtype]
        has_rows = update.row_ids is not None
        shape = (update.row_count, update.row_length) if has_rows else (update.count,)
        gradient = copy_from(update.gradient, dtype, shape)
        value = copy_from(update.value, dtype, shape)
        arguments: list[object] = [key_from_c(update.key), gradient, value.view()]
        if self.with_slice:
            row_ids = copy_from(update.row_ids, "int64", shape[:1]) if has_rows else None
            arguments.append(Slice(update.offset, row_ids, update.rank))
        result = self.function(*arguments)
        if isinstance(result, np.ndarray) and not np.may_share_memory(result, value) and value.size:
            raise TypeError("the updater has returned a new array; it must change `value` in place")
        copy_to(update.value, value)


def _update(update: Any, updater: int) -> int:
    this_thread.is_worker = True
    return run_callback(ctypes.cast(updater, ctypes.py_object).value.apply, update[0])


run_updater = c.Updater(_update)
