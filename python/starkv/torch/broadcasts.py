"""What every rank takes from rank 0, or must have in common with it."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Sequence

import numpy
import torch

import starkv

from .memory import Parcel, bytes_of

# No parameter has such names: a module refuses an empty part.
_SCRATCH_KEY = ".scratch"
_BUFFERS_KEY = ".buffers"


def _share(store: starkv.Store, array: object, root: int = 0) -> None:
    store.broadcast(_SCRATCH_KEY, array, root=root)
    store.wait(array)
    store.delete(_SCRATCH_KEY)


def copy_from_rank_0(store: starkv.Store, tensor: torch.Tensor) -> None:
    if store.num_workers > 1 and tensor.numel():
        parcel = Parcel([tensor])
        _share(store, parcel.words)
        if store.rank != 0:
            tensor.data.copy_(parcel.contents[0])


def compare_ranks(store: starkv.Store, lines: Sequence[str]) -> None:
    """Raises the same error on all ranks, with the first difference, unless their lines agree."""
    text = "\n".join(lines).encode()
    digests = numpy.zeros((store.num_workers, 2), dtype=numpy.int64)
    digests[store.rank] = len(text), zlib.crc32(text)
    store.init(_SCRATCH_KEY, digests)
    store.pushpull(_SCRATCH_KEY, digests)
    store.wait(digests)
    store.delete(_SCRATCH_KEY)

    def lines_of(rank: int) -> list[str]:
        letters = numpy.zeros(digests[rank, 0], dtype=numpy.int32)
        if rank == store.rank:
            letters[:] = list(text)
        _share(store, letters, rank)
        return bytes(letters.tolist()).decode().split("\n")

    for rank in numpy.flatnonzero((digests != digests[0]).any(axis=1)).tolist():
        for ours, theirs in itertools.zip_longest(lines_of(0), lines_of(rank), fillvalue="no more"):
            if ours != theirs:
                raise starkv.Error(
                    f"parallelize: rank 0 has {ours}, where rank {rank} has {theirs}",
                    starkv.Status.MISMATCH,
                )


class Buffers:
    """Rank 0's buffers travel as a copy after backward, and are taken before the next forward.

    DDP sends them at that forward, which an evaluation on one rank would wait in for ever."""

    def __init__(self, store: starkv.Store, modules: Sequence[torch.nn.Module]) -> None:
        self._store = store
        self._modules = modules
        self._words = 0  # in the key, if there is one
        self._parcel: Parcel | None = None
        self._sent: list[tuple[torch.Tensor, int, torch.Tensor]] = []  # with version and bytes

    def present(self) -> list[torch.Tensor]:
        found = {
            id(buffer): buffer
            for module in self._modules
            for buffer in module._buffers.values()
            if buffer is not None and buffer.layout == torch.strided and not buffer.is_inference()
        }
        return list(found.values())

    def send(self) -> None:
        self.receive()
        buffers = self.present() if self._store.num_workers > 1 else []
        if not any(buffer.numel() for buffer in buffers):
            return
        parcel = Parcel(buffers)
        if self._words not in (0, len(parcel.words)):
            self._store.delete(_BUFFERS_KEY)
        self._words = len(parcel.words)
        if self._store.rank != 0:
            self._parcel = parcel
            self._sent = [(each, each._version, bytes_of(each).clone()) for each in buffers]
        self._store.broadcast(_BUFFERS_KEY, parcel.words, priority=1)

    def receive(self) -> None:
        """A buffer that the caller has set meanwhile, as load_state_dict() does, is left alone.
        A write through `.data` shows only in the bytes."""
        if self._parcel is None:
            return
        self._store.wait(self._parcel.words)
        for (buffer, version, ours), theirs in zip(self._sent, self._parcel.contents):
            is_in_place = buffer._version == version and buffer.shape == theirs.shape
            if is_in_place and torch.equal(bytes_of(buffer), ours):
                buffer.data.copy_(theirs)
        self._parcel, self._sent = None, []
