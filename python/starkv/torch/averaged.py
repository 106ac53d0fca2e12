"""Parameters that PyTorch updates itself, from gradients that are averaged as under DDP."""

from __future__ import annotations

from collections.abc import Sequence

import torch

import starkv

from . import memory
from .gradients import Loan
from .member import Member

# No parameter has such a name: a module refuses an empty part.
_CENSUS_KEY = ".gradients"


class AveragedParameter(Member):
    _rows: starkv.RowSparse | None = None
    _mean: torch.Tensor | None = None

    def create_key(self) -> None:
        if self.is_table:
            self.store.init(self.name, memory.no_rows(self.parameter))
        else:
            shape = self.layout.to_key(self.parameter)
            self.store.init(self.name, torch.zeros(shape.shape, dtype=shape.dtype, device="cpu"))

    def send(self) -> None:
        self.loan.take_back()
        gradient = self.parameter.grad
        self._rows = self._mean = None
        if self.is_table and (gradient is None or memory.lists_rows(gradient)):
            value = starkv.NO_GRADIENT if gradient is None else memory.rows_from(gradient)
            self._rows = memory.no_rows(self.parameter)
            self.store.pushpull(self.name, value, out=self._rows, priority=self.priority)
            self.loan = Loan(self.name, None, None)
            return
        if gradient is None:
            self._mean = torch.empty_like(self.parameter, requires_grad=False)
        elif gradient.is_sparse or not self.layout.to_key(gradient).is_contiguous():
            self._mean = torch.empty_like(self.parameter).copy_(gradient.detach().to_dense())
            self.parameter.grad = self._mean
        else:
            self._mean = gradient
        wrapped = memory.wrap(self.layout.to_key(self._mean))
        self.store.pushpull(
            self.name,
            starkv.NO_GRADIENT if gradient is None else wrapped,
            out=wrapped,
            priority=self.priority,
        )
        self.loan = Loan(self.name, self._mean, wrapped, is_output=True)

    def presence(self) -> list[bool]:
        """Whether this rank has sent a gradient, and whether a dense one."""
        has_gradient = self.parameter.grad is not None
        return [has_gradient, has_gradient and self._rows is None]

    def receive(self, any_has_one: bool, any_is_dense: bool) -> None:
        self.loan.take_back()
        self.loan = Loan(self.name, None, None)
        mean, self._mean = self._mean, None
        if self._rows is not None:
            ids, rows = memory.take_rows(self._rows, self.parameter)
            self._rows = None
            mean = torch.sparse_coo_tensor(
                ids[None], rows, self.parameter.shape, is_coalesced=True, check_invariants=False
            )
            mean = mean.to_dense() if any_is_dense else mean
        self.parameter.grad = mean if any_has_one else None


class Census:
    """Tells a parameter that no rank has used, whose gradient stays None, from the others."""

    def __init__(self, store: starkv.Store, most_members: int) -> None:
        self._store = store
        self._counts = torch.zeros(most_members, 2, dtype=torch.int32, device="cpu")
        self._wrapped = starkv.Tensor(self._counts)
        store.init(_CENSUS_KEY, self._wrapped)

    def receive_means(self, members: Sequence[AveragedParameter]) -> None:
        if not members:
            return
        self._wrapped.wait_write()
        counts = self._counts[: len(members)]
        counts.copy_(torch.tensor([member.presence() for member in members], device="cpu"))
        self._store.pushpull(_CENSUS_KEY, self._wrapped, priority=1)
        self._wrapped.wait_read()
        for member, (gradients, dense_ones) in zip(members, counts.tolist()):
            member.receive(gradients > 0, dense_ones > 0)
