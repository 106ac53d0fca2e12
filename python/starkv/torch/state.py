"""Lets optimizer.state_dict() and load_state_dict() reach the state that the store keeps."""

from __future__ import annotations

from typing import Any

import torch

import starkv

from . import optimizers
from .sharded import ShardedParameter

State = dict[str, Any]


def fetch(member: ShardedParameter, with_master: bool) -> State:
    """One parameter's entry, in torch.optim's form. Needs no call by another rank."""
    like = member.layout.to_key(member.watch.data)
    dtype = torch.promote_types(like.dtype, torch.float32)
    names = optimizers.state_arrays(member.settings) + (["master"] if with_master else [])
    arrays = {name: torch.empty(like.shape, dtype=dtype, device="cpu") for name in names}
    step = torch.zeros(1, dtype=torch.int64, device="cpu")
    for name, array in {**arrays, "step": step}.items():
        member.store.pull_state(member.name, name, out=array)
    for array in [*arrays.values(), step]:
        member.store.wait(array)
    if member.loaded_master:
        arrays["master"] = member.loaded_master[0]

    starts_with_state = isinstance(member.settings, starkv.Adagrad)
    if not (starts_with_state or step.item() or any(array.any() for array in arrays.values())):
        return {}
    entry = {name: member.layout.from_key(array) for name, array in arrays.items()}
    if not isinstance(member.settings, starkv.SGD):
        entry["step"] = step[0].float()
    return entry


def check(name: str, parameter: torch.Tensor, entry: State) -> None:
    for array_name, array in entry.items():
        is_array = isinstance(array, torch.Tensor) and array_name != "step"
        if is_array and array.shape != parameter.shape:
            raise starkv.Error(
                f"{name} has the shape {list(parameter.shape)}, but its {array_name} in the "
                f"optimizer's state has {list(array.shape)}",
                starkv.Status.INVALID,
            )


def deposit(
    member: ShardedParameter,
    settings: starkv.Optimizer,
    entry: State,
    rounding: torch.dtype | None,
) -> None:
    """On all ranks. `rounding` is the type to which the replica rounds master weights, if any."""
    dtype = torch.promote_types(member.parameter.dtype, torch.float32)

    def copy_for_key(array: torch.Tensor) -> torch.Tensor:
        return member.layout.to_key(array.to_dense()).to(
            "cpu", dtype, copy=True, memory_format=torch.contiguous_format
        )

    member.install(settings)
    for name in optimizers.state_arrays(settings):
        if entry.get(name) is not None:
            array = copy_for_key(entry[name])
            if array.any():
                member.store.overwrite_state(member.name, name, array)
    if entry.get("step"):
        step = torch.tensor([int(entry["step"])], device="cpu")
        member.store.overwrite_state(member.name, "step", step)
    if rounding and "master" in entry:
        member.loaded_master = copy_for_key(entry["master"]), rounding


def as_torch_keeps_it(entry: State, parameter: torch.Tensor, group: optimizers.Group) -> State:
    kept = {name: array.to(parameter) for name, array in entry.items() if name != "master"}
    if "step" in entry:
        is_on_device = group.get("fused") or group.get("capturable")
        kept["step"] = entry["step"].to(parameter.device if is_on_device else "cpu")
    return kept
