"""Which of torch.optim's settings the store can run."""

from __future__ import annotations

from typing import Any

from torch import optim

import starkv

Group = dict[str, Any]

_KINDS = (optim.SGD, optim.Adam, optim.AdamW, optim.Adagrad, optim.RMSprop)
_OPTIONS_THAT_THE_STORE_LACKS = ("amsgrad", "dampening", "differentiable", "lr_decay", "maximize")


def is_known(optimizer: optim.Optimizer) -> bool:
    """A subclass is not, since it may do anything."""
    return type(optimizer) in _KINDS


def translate(
    optimizer: optim.Optimizer, group: Group, master_weights: bool
) -> starkv.Optimizer | None:
    """The store's equal of one parameter group, if it has one."""
    kind = type(optimizer)
    if not is_known(optimizer) or any(group.get(name) for name in _OPTIONS_THAT_THE_STORE_LACKS):
        return None
    settings: dict[str, Any] = {
        name: float(group[name]) for name in ("lr", "weight_decay", "eps") if name in group
    }
    if settings.get("eps") == 0:
        return None
    # Rows that a sparse gradient leaves out are passed over only where they would not move anyway.
    rows_rest = kind in (optim.SGD, optim.Adagrad) and not group.get("momentum")
    settings.update(lazy=rows_rest and not group["weight_decay"], master_weights=master_weights)

    if kind is optim.SGD:
        momentum = float(group["momentum"])
        return starkv.SGD(
            momentum=momentum, nesterov=group["nesterov"] and momentum > 0, **settings
        )
    if kind is optim.Adagrad:
        return starkv.Adagrad(**settings)
    if kind is optim.RMSprop:
        return starkv.RMSprop(
            alpha=float(group["alpha"]),
            momentum=float(group["momentum"]),
            centered=group["centered"],
            **settings,
        )
    betas = float(group["betas"][0]), float(group["betas"][1])
    if kind is optim.AdamW or group.get("decoupled_weight_decay"):
        return starkv.AdamW(betas=betas, **settings)
    return starkv.Adam(betas=betas, **settings)


def state_arrays(settings: starkv.Optimizer) -> list[str]:
    """What torch.optim keeps for each parameter, besides its count of steps."""
    momentum = ["momentum_buffer"] if getattr(settings, "momentum", 0) else []
    if isinstance(settings, starkv.SGD):
        return momentum
    if isinstance(settings, starkv.Adagrad):
        return ["sum"]
    if isinstance(settings, starkv.RMSprop):
        return ["square_avg", *momentum, *(["grad_avg"] if settings.centered else [])]
    return ["exp_avg", "exp_avg_sq"]
