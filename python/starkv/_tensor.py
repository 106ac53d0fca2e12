"""Arrays as the arguments of C calls, and waiting for them."""

from __future__ import annotations

from collections.abc import Sequence
from threading import get_ident
from typing import Any, Callable, TypeVar

from . import _runtime
from . import _structs as c
from ._arguments import UINT64, integer
from ._errors import Error, Status, check
from ._handle import Handle, claims
from ._library import lib
from ._memory import Memory, describe
from ._regions import InTheWay, Region, Registry

# A NumPy array, anything with DLPack, a Tensor or a RowSparse.
Array = Any

Self = TypeVar("Self", bound="Held")


class Operand:
    """An argument that knows its own C tensor."""

    __slots__ = ()

    def _claim(self, registry: Registry, claim: list[Any], is_output: bool) -> int:
        raise NotImplementedError


class _NoGradient(Operand):
    """In place of a pushed value: this rank has no gradient in this round."""

    def _claim(self, registry: Registry, claim: list[Any], is_output: bool) -> int:
        return int(lib.skv_no_gradient())

    def __repr__(self) -> str:
        return "starkv.NO_GRADIENT"


NO_GRADIENT = _NoGradient()


class Held(Operand):
    """What Tensor and RowSparse share: a region that lasts, and the waits for it."""

    __slots__ = ("__weakref__", "_region")

    _region: Region | None

    def _regions(self) -> list[Region]:
        """Those that may have work on this memory."""
        raise NotImplementedError

    def _wait(self, timed_wait: Any) -> None:
        for region in self._regions():
            region.registry.wait(region, timed_wait)

    def wait_read(self) -> None:
        """Waits for the work that writes it, and raises that work's failure."""
        self._wait(lib.skv_wait_read_for)

    def wait_write(self) -> None:
        """Waits for all work on it. A failure is raised, and no longer marks it."""
        self._wait(lib.skv_wait_write_for)

    def is_readable(self) -> bool:
        """Whether wait_read() would return at once. If so, this acts as that wait."""
        return all(region.registry.test(region, lib.skv_test_read) for region in self._regions())

    def is_writable(self) -> bool:
        """The same for wait_write()."""
        return all(region.registry.test(region, lib.skv_test_write) for region in self._regions())

    def close(self) -> None:
        """Waits as wait_write() does, and lets go of the memory. If that raises, it stays open."""
        region = self._region
        if region is not None:
            region.registry.unwrap(region, "the tensor cannot be closed, because it is")
            self._region = None

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, origin: object) -> None:
        if exception is None:  # otherwise the work may never end
            self.close()

    def __del__(self) -> None:
        region = self._region
        if region is not None:
            region.registry.dropped.append(region)

    def __reduce__(self) -> Any:
        raise TypeError(f"a starkv.{type(self).__name__} cannot be copied or pickled")


def _check_writable(memory: Memory) -> None:
    if memory.is_read_only:
        raise Error(f"{memory} is read-only, so it cannot be an output")


def pointer_of(region: Region) -> int:
    """For a claimed region. Another thread may just be finding out that it is claimed."""
    while True:
        pointer = region.pointer
        if pointer is not None:
            return pointer
        if not region.registry.is_live(region):
            raise region.gone()


def _claim_memory(registry: Registry, claim: list[Any], memory: Memory, is_held: bool) -> Region:
    region = registry.claim(memory, claim, is_held)
    if memory.is_cuda:
        # The exporter has put its work before that of the legacy default stream.
        check(lib.skv_cuda_release(pointer_of(region), c.READ_WRITE, None))
    return region


class Tensor(Held):
    """An array that stays wrapped, so that using it costs no look-up. It keeps the array alive."""

    __slots__ = ("_array", "_memory")

    def __init__(self, array: Array) -> None:
        self._region = None
        self._array: Array = array.array if isinstance(array, Tensor) else array
        self._memory: Memory | None = describe(self._array)
        runtime = _runtime.current()
        submit(runtime.registry, runtime.handle, (self,), 1, None)

    def _open_memory(self) -> Memory:
        if self._memory is None:
            raise Error("the tensor is closed", Status.STATE)
        return self._memory

    @property
    def array(self) -> Array:
        """What it was made from."""
        self._open_memory()
        return self._array

    @property
    def shape(self) -> tuple[int, ...]:
        return self._open_memory().shape

    @property
    def dtype(self) -> str:
        return self._open_memory().dtype

    def _claim(self, registry: Registry, claim: list[Any], is_output: bool) -> int:
        memory = self._open_memory()
        if is_output:
            _check_writable(memory)
        region = self._region
        if region is not None:
            claim.append(region)
            pointer = region.pointer
            if pointer is not None:
                return pointer
            if region.registry.is_live(region):
                return pointer_of(region)
        # It is new, or another view has taken its place.
        region = self._region = _claim_memory(registry, claim, memory, True)
        return pointer_of(region)

    def _regions(self) -> list[Region]:
        region = self._region
        if region is not None and region.pointer is not None:
            return [region]
        return _regions_at(self._open_memory())

    def after_stream(self, stream: int) -> None:
        """For CUDA: later work on the tensor waits for what is on that cudaStream_t now."""
        stream = integer("stream", stream, UINT64)
        runtime = _runtime.current()
        submit(
            runtime.registry,
            runtime.handle,
            (self,),
            1,
            lambda _, tensors: lib.skv_cuda_release(tensors[0], c.READ_WRITE, stream),
        )

    def close(self) -> None:
        region = self._region
        if region is not None and region.registry.runtime.pointer is not None:
            if not region.registry.is_live(region):  # another view has taken its place
                wait_for_memory(self._open_memory(), lib.skv_wait_write_for)
        super().close()
        self._array = self._memory = None

    def __repr__(self) -> str:
        return f"<starkv.Tensor: {self._memory or 'closed'}>"


def _regions_at(memory: Memory) -> list[Region]:
    runtime = _runtime.current_if_any()
    return runtime.registry.overlapping(memory) if runtime else []


def wait_for_memory(memory: Memory, timed_wait: Any) -> None:
    for region in _regions_at(memory):
        try:
            region.registry.wait(region, timed_wait)
        finally:
            if not region.holders:
                region.registry.try_unwrap(region)


def wait_for(array: Array) -> None:
    """Afterwards the array may be read and written."""
    if isinstance(array, Held):
        array.wait_write()
    elif array is not NO_GRADIENT:
        wait_for_memory(describe(array), lib.skv_wait_write_for)


def _claim_all(
    registry: Registry, claim: list[Any], arrays: Sequence[Array], first_output: int
) -> list[int]:
    tensors: list[int] = []
    for array in arrays:
        is_output = len(tensors) >= first_output
        if isinstance(array, Operand):
            tensors.append(array._claim(registry, claim, is_output))
            continue
        memory = describe(array)
        if is_output:
            _check_writable(memory)
        tensors.append(pointer_of(_claim_memory(registry, claim, memory, False)))
    # Looking at more regions than the call can add keeps the idle ones few.
    if registry.loose or registry.dropped:
        registry.sweep(len(tensors) + 1)
    return tensors


def submit(
    registry: Registry,
    handle: Handle,
    arrays: Sequence[Array],
    first_output: int,
    action: Callable[[int, list[int]], int] | None,
) -> None:
    """Checks the status of action(the handle's pointer, the arrays' C tensors)."""
    while True:
        claim = [get_ident(), handle]
        token = id(claim)
        try:
            try:
                claims[token] = claim
                pointer = handle.pointer
                if pointer is None:
                    raise handle.gone()
                tensors = _claim_all(registry, claim, arrays, first_output)
                return check(action(pointer, tensors)) if action else None
            finally:
                claims.pop(token, None)
        except InTheWay as obstacle:
            region = obstacle.region
        finally:
            claims.pop(token, None)
        registry.unwrap(region, "an array overlaps another view of its memory, which is")
