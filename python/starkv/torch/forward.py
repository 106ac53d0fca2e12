"""The hooks around each module's forward.

They are plain functions that look their module up, so those of a copied or unpickled model do
nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.graph import Node
from torch.utils import _pytree

import starkv

from . import spans
from .member import UseOrder


def can_hook(module: torch.nn.Module) -> bool:
    return not isinstance(module, torch.jit.ScriptModule)


class Station:
    """Calls `before` ahead of the module's forward, and `after`, if any, with its output nodes."""

    def __init__(
        self,
        name: str,
        module: torch.nn.Module,
        order: UseOrder,
        before: Callable[[], None],
        after: Callable[[list[Node]], None] | None,
    ) -> None:
        self._name = name
        self._module = module
        self._order = order
        self._before = before
        self._after = after
        self._calls: list[tuple[starkv.trace.Span, int] | None] = []
        self._hooks = [
            module.register_forward_pre_hook(_enter, prepend=True),
            module.register_forward_hook(_leave, always_call=True),
        ]
        _stations[id(module)] = self

    def remove(self) -> None:
        for hook in self._hooks:
            hook.remove()
        del _stations[id(self._module)]

    def enter(self) -> None:
        self._order.open_forwards += 1
        self._calls.append(None)
        self._before()
        if starkv.trace.is_on():
            self._calls[-1] = starkv.trace.span(f"forward {self._name}"), spans.next_node_number()

    def leave(self, output: Any) -> None:
        if not self._calls:  # a hook ahead of ours has failed
            return
        self._order.open_forwards -= 1
        traced = self._calls.pop()
        if traced:
            traced[0].end()
        if not (traced or self._after) or not torch.is_grad_enabled():
            return
        nodes = [
            leaf.grad_fn
            for leaf in _pytree.tree_leaves(output)
            if isinstance(leaf, torch.Tensor) and leaf.grad_fn is not None
        ]
        if traced:
            spans.trace_backward(f"backward {self._name}", nodes, traced[1])
        if self._after:
            self._after(nodes)


_stations: dict[int, Station] = {}


def _enter(module: torch.nn.Module, _: Any) -> None:
    if id(module) in _stations:
        _stations[id(module)].enter()


def _leave(module: torch.nn.Module, _: Any, output: Any) -> None:
    if id(module) in _stations:
        _stations[id(module)].leave(output)
