"""The store's optimizers, with the argument names and defaults of torch.optim.

starkv/optimizer.h has their formulas, and C checks their values when they are installed.
"""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar

from . import _structs as c
from ._arguments import number
from ._errors import Error

_C_FIELDS = {"lr": "learning_rate", "eps": "epsilon"}

# Each flag, and the value of the field that sets it.
FLAGS = {
    "lazy": (c.OPTIMIZER_NOT_LAZY, False),
    "nesterov": (c.OPTIMIZER_NESTEROV, True),
    "centered": (c.OPTIMIZER_CENTERED, True),
    "master_weights": (c.OPTIMIZER_NO_MASTER_WEIGHTS, False),
}


class Optimizer:
    """An immutable description; dataclasses.replace() gives a changed one. All have these fields.

    gradient_scale: multiplies the total.
    lazy: a row-sparse gradient updates only the rows that it lists.
    master_weights: a float16 or bfloat16 key is updated in a float32 copy.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _kind: ClassVar[int]

    lr: float
    weight_decay: float
    gradient_scale: float
    lazy: bool
    master_weights: bool

    def __new__(cls, *positional: Any, **_: Any) -> Any:
        if len(positional) > 1:  # torch.optim has them in another order
            raise TypeError(f"{cls.__name__} takes every argument after lr by its name")
        return super().__new__(cls)


@dataclasses.dataclass(frozen=True)
class SGD(Optimizer):
    _kind = c.OPTIMIZERS["SGD"]

    lr: float = 1e-3
    momentum: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False
    gradient_scale: float = 1.0
    lazy: bool = True
    master_weights: bool = True


@dataclasses.dataclass(frozen=True)
class Adam(Optimizer):
    _kind = c.OPTIMIZERS["Adam"]

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0
    gradient_scale: float = 1.0
    lazy: bool = True
    master_weights: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "betas", tuple(self.betas))
        if len(self.betas) != 2:
            raise Error(f"betas is {self.betas}; it must be two numbers")


@dataclasses.dataclass(frozen=True)
class AdamW(Adam):
    _kind = c.OPTIMIZERS["AdamW"]

    weight_decay: float = 0.01


@dataclasses.dataclass(frozen=True)
class Adagrad(Optimizer):
    _kind = c.OPTIMIZERS["Adagrad"]

    lr: float = 1e-2
    eps: float = 1e-10
    weight_decay: float = 0.0
    gradient_scale: float = 1.0
    lazy: bool = True
    master_weights: bool = True


@dataclasses.dataclass(frozen=True)
class RMSprop(Optimizer):
    _kind = c.OPTIMIZERS["RMSprop"]

    lr: float = 1e-2
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0
    momentum: float = 0.0
    centered: bool = False
    gradient_scale: float = 1.0
    lazy: bool = True
    master_weights: bool = True


@dataclasses.dataclass(frozen=True)
class FTRL(Optimizer):
    """FTRL-Proximal, which torch.optim lacks; the defaults are MXNet's."""

    _kind = c.OPTIMIZERS["FTRL"]

    lr: float = 0.1
    l1: float = 0.01
    beta: float = 1.0
    weight_decay: float = 0.0
    gradient_scale: float = 1.0
    lazy: bool = True
    master_weights: bool = True


_CLASSES: dict[int, type[Optimizer]] = {
    kind._kind: kind for kind in (SGD, Adam, AdamW, Adagrad, RMSprop, FTRL)
}


def to_c(optimizer: Optimizer) -> c.Optimizer:
    if not isinstance(optimizer, tuple(_CLASSES.values())):
        raise TypeError(f"expected an optimizer such as starkv.SGD, not {optimizer!r}")
    struct = c.Optimizer(kind=optimizer._kind)
    for field in dataclasses.fields(_CLASSES[optimizer._kind]):
        value = getattr(optimizer, field.name)
        if field.name == "betas":
            struct.beta1, struct.beta2 = (number("each of betas", beta) for beta in value)
        elif field.name in FLAGS:
            flag, when = FLAGS[field.name]
            struct.flags |= flag if bool(value) == when else 0
        else:
            setattr(struct, _C_FIELDS.get(field.name, field.name), number(field.name, value))
    return struct


def from_c(struct: c.Optimizer) -> Optimizer:
    kind = _CLASSES[struct.kind]
    values: dict[str, Any] = {}
    for field in dataclasses.fields(kind):
        if field.name == "betas":
            values[field.name] = (struct.beta1, struct.beta2)
        elif field.name in FLAGS:
            flag, when = FLAGS[field.name]
            values[field.name] = bool(struct.flags & flag) == when
        else:
            values[field.name] = getattr(struct, _C_FIELDS.get(field.name, field.name))
    return kind(**values)
