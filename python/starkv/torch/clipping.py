"""Clipping by the norm of gradients that are partly on the store and partly here."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import torch

import starkv

from .exchange import Exchange
from .replica import Replica

_EPSILON = 1e-6  # that of torch.nn.utils.clip_grad_norm_


def _norm_of(gradient: torch.Tensor) -> float:
    elements = gradient.coalesce().values() if gradient.is_sparse else gradient
    precision = torch.promote_types(elements.dtype, torch.float32)
    return float(torch.linalg.vector_norm(elements.detach(), dtype=precision))


def _exchanges_of(replicas: Iterable[Replica], given: set[int]) -> list[Exchange]:
    exchanges = []
    for replica in replicas:
        sharded = replica.sharded.values()
        if not any(id(member.parameter) in given for member in sharded):
            continue
        for member in sharded:
            if member.parameter.requires_grad and id(member.parameter) not in given:
                raise starkv.Error(
                    f"clip_grad_norm_: the store clips all of its parameters together, and "
                    f"{member.name} is left out. To clip some, pass update_on_store=False to "
                    "parallelize()",
                    starkv.Status.UNSUPPORTED,
                )
        exchanges.append(replica.exchange)
    return exchanges


def clip(replicas: Sequence[Replica], parameters: Iterable[torch.Tensor], max_norm: float) -> float:
    given = {id(parameter): parameter for parameter in parameters}
    on_stores = {exchange: exchange.norm() for exchange in _exchanges_of(replicas, set(given))}
    sharded = {id(each.parameter) for replica in replicas for each in replica.sharded.values()}
    here = [
        (parameter, parameter.grad)
        for parameter in given.values()
        if id(parameter) not in sharded and parameter.grad is not None
    ]
    norm = math.hypot(*on_stores.values(), *(_norm_of(gradient) for _, gradient in here))
    factor = max_norm / (norm + _EPSILON)
    if not math.isfinite(norm):
        for exchange in on_stores:
            exchange.skip_update()
        for parameter, _ in here:
            parameter.grad = None
    elif factor < 1:
        for exchange, part in on_stores.items():
            exchange.clip(part, factor)
        for _, gradient in here:
            gradient.detach().mul_(factor)
    return norm
