"""The methods of a store that say what happens to a pushed gradient."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from . import _optimizers
from . import _structs as c
from ._arguments import Key, choice, key_to_c, number, positive
from ._errors import Error
from ._handle import Handle
from ._library import lib
from ._meetings import before_change
from ._optimizers import Optimizer
from ._updaters import Updater, run_updater

# MXNet's defaults.
_THRESHOLDS = {"2bit": 0.5, "1bit": 0.0}


class Rules:
    """Each is for the store or, with `key`, for that key alone; there None means the store's again.

    All ranks make the same calls, and a push uses what is in force when it is called.
    """

    _handle: Handle
    _updaters: dict[Any, Updater]

    def _set(self, setting: str, key: Key | None, *arguments: Any) -> None:
        before_change(self._handle)
        self._call(setting, key, *arguments)

    def _call(self, setting: str, key: Key | None, *arguments: Any) -> None:
        if key is None:
            self._handle.call(getattr(lib, f"skv_store_{setting}"), *arguments)
        else:
            self._handle.call(getattr(lib, f"skv_key_{setting}"), key_to_c(key), *arguments)

    def set_optimizer(self, optimizer: Optimizer | None, *, key: Key | None = None) -> None:
        """Installs it with fresh state. None removes the rule."""
        self._set("set_optimizer", key, None if optimizer is None else _optimizers.to_c(optimizer))

    def set_hyperparameters(self, optimizer: Optimizer, *, key: Key | None = None) -> None:
        """Changes the optimizer's settings, but not its kind, and keeps its state."""
        self._set("set_hyperparameters", key, _optimizers.to_c(optimizer))

    def set_learning_rate(self, lr: float, *, key: Key | None = None) -> None:
        self._set("set_learning_rate", key, number("lr", lr))

    def get_optimizer(self, *, key: Key | None = None) -> Optimizer:
        """The one in force. Raises Error, with Status.STATE, if the rule is not an optimizer."""
        struct = c.Optimizer()
        self._call("get_optimizer", key, struct)
        return _optimizers.from_c(struct)

    def set_updater(
        self,
        function: Callable[..., object] | None,
        *,
        key: Key | None = None,
        with_slice: bool = False,
    ) -> None:
        """Installs function(key, gradient, value), which changes `value` in place.

        It runs on a worker thread of each slice's owner, and must not wait. The NumPy arrays hold
        one slice: flat, or as (rows, row length) where only some rows are given. `with_slice` adds
        a Slice as a fourth argument. An exception fails the round. None removes the rule.
        """
        if function is None:
            self._set("set_updater", key, c.Updater(), None)
            return
        if not callable(function):
            raise TypeError(f"the updater must be callable, not {type(function).__name__}")
        updater = Updater(function, with_slice)
        updater = self._updaters.setdefault((id(function), with_slice), updater)
        self._set("set_updater", key, run_updater, id(updater))

    def set_replace(self, key: Key) -> None:
        """For a key without gradients, such as a metric: the total replaces its value."""
        before_change(self._handle)
        self._handle.call(lib.skv_key_set_replace, key_to_c(key))

    def set_gradient_options(
        self, *, mean: bool | None, clip_value: float | None = None, key: Key | None = None
    ) -> None:
        """`mean` divides totals by the number of ranks, and `clip_value` bounds each element.

        Each call sets both. `mean=None` alone returns a key to the store's options.
        """
        options = c.GradientOptions(mean=bool(mean), clip_value=positive("clip_value", clip_value))
        is_reset = mean is None and clip_value is None
        self._set("set_gradient_options", key, None if is_reset else options)

    def set_gradient_compression(
        self, compression_params: Mapping[str, Any] | None, *, key: Key | None = None
    ) -> None:
        """Takes {"type": "2bit", "threshold": 0.5}; or "1bit", "bfloat16", "float16" or "none"."""
        if compression_params is None:
            self._set("set_compression", key, None)
            return
        if not isinstance(compression_params, Mapping):
            raise TypeError(
                f'expected a dict such as {{"type": "2bit"}}, not {compression_params!r}'
            )
        unknown = set(compression_params) - {"type", "threshold"}
        if unknown:
            raise Error(f'compression has a "type" and a "threshold", but no {unknown.pop()!r}')
        name = compression_params.get("type", "")
        compression = c.Compression(
            kind=choice("the type of compression", name, c.COMPRESSIONS),
            threshold=float(compression_params.get("threshold", _THRESHOLDS.get(name, 0.0))),
        )
        self._set("set_compression", key, compression)
