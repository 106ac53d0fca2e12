"""A module's backward pass as a span of the trace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd.graph import Node

import starkv


def next_node_number() -> int:
    return int(torch.autograd._get_sequence_nr())


class _BackwardSpan:
    def __init__(self, name: str) -> None:
        self._name = name
        self._span: starkv.trace.Span | None = None

    def begin(self) -> None:
        if self._span is None:
            self._span = starkv.trace.span(self._name)

    def end(self, *_: Any) -> None:
        if self._span is not None:
            self._span.end()
            self._span = None


def _begin_at(node: Node, span: _BackwardSpan) -> None:
    """Inner modules come here first, and must begin last."""
    metadata: Any = node.metadata
    if "starkv" not in metadata:
        spans: list[_BackwardSpan] = []
        metadata["starkv"] = spans

        def begin_all(_: Any) -> None:
            for each in reversed(spans):
                each.begin()

        node.register_prehook(begin_all)
    metadata["starkv"].append(span)


def trace_backward(name: str, outputs: Sequence[Node], first_number: int) -> None:
    """Autograd runs nodes from the newest down, so the module's part ends with its oldest."""
    numbers = range(first_number, next_node_number())
    ours = {node for node in outputs if node._sequence_nr() in numbers}
    if not ours:
        return
    span = _BackwardSpan(name)
    for node in ours:
        _begin_at(node, span)
    frontier = list(ours)
    while frontier:
        for earlier, _ in frontier.pop().next_functions:
            if earlier is not None and earlier not in ours and earlier._sequence_nr() in numbers:
                ours.add(earlier)
                frontier.append(earlier)
    min(ours, key=lambda node: node._sequence_nr()).register_hook(span.end)
