"""PyTorch's tensors in the forms that the store takes."""

from __future__ import annotations

from collections.abc import Sequence

import torch

import starkv

FLOAT_TYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


class Layout:
    """The order of a parameter's dimensions in memory. In that order, which is its key's, a
    channels_last weight is contiguous too."""

    def __init__(self, parameter: torch.Tensor) -> None:
        dimensions = range(parameter.dim())
        self.is_plain = parameter.is_contiguous()
        strides = parameter.stride()
        self._order = sorted(dimensions, key=lambda d: 0 if self.is_plain else -strides[d])
        self._inverse = sorted(dimensions, key=self._order.__getitem__)

    def to_key(self, tensor: torch.Tensor) -> torch.Tensor:
        """A view, which is contiguous if the tensor is laid out as the parameter is."""
        view = tensor.detach() if self.is_plain else tensor.detach().permute(self._order)
        return torch.view_as_real(view) if view.is_complex() else view

    def from_key(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.permute(self._inverse)


def follow_stream(wrapped: starkv.Tensor, device: torch.device) -> None:
    """Makes the store's next use of the memory wait for the kernels that PyTorch has queued."""
    if device.type == "cuda":
        wrapped.after_stream(torch.cuda.current_stream(device).cuda_stream)


def wrap(tensor: torch.Tensor) -> starkv.Tensor:
    wrapped = starkv.Tensor(tensor)
    follow_stream(wrapped, tensor.device)
    return wrapped


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def lists_rows(gradient: torch.Tensor) -> bool:
    return gradient.is_sparse and gradient.sparse_dim() == 1 and not gradient.is_complex()


def no_rows(like: torch.Tensor) -> starkv.RowSparse:
    return starkv.RowSparse(tuple(like.shape), dtype=type_name(like.dtype))


def rows_from(gradient: torch.Tensor) -> starkv.RowSparse:
    rows = no_rows(gradient)
    gradient = gradient.detach().cpu()
    rows.assign(gradient._indices()[0].contiguous(), gradient._values().contiguous())
    return rows


def take_rows(rows: starkv.RowSparse, like: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Waits for the ids and the rows, and gives them on the device and in the type of `like`."""
    ids, values = torch.from_numpy(rows.ids), torch.from_numpy(rows.rows)
    return ids.to(like.device), values.view(like.dtype).to(like.device)


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().contiguous().view(-1).view(torch.uint8)


class Parcel:
    """A copy of tensors of any types, as one array of words in host memory."""

    _ALIGNMENT = 16

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        sizes = [-(-tensor.nbytes // self._ALIGNMENT) * self._ALIGNMENT for tensor in tensors]
        packed = torch.zeros(sum(sizes), dtype=torch.uint8, device="cpu")
        self.words = packed.view(torch.int32)
        self.contents = [
            part[: tensor.nbytes].view(tensor.dtype).view(tensor.shape).copy_(tensor.detach())
            for part, tensor in zip(packed.split(sizes), tensors)
        ]
