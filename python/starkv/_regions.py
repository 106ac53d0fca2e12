"""Which memory is wrapped as C tensors, and for how long.

C orders the work on one tensor, and refuses tensors that overlap. So each range of addresses has at
most one region at a time, and a view that overlaps another waits for it and takes its place. A
region that no Tensor holds is loose: later calls unwrap it once its work has ended.

KeyboardInterrupt may stop any of this half way. Under the lock, a region without a pointer is dead,
and whoever finds it takes it off the lists. No pointer is stored in a `finally`, which could be cut
short too.
"""

from __future__ import annotations

import bisect
import functools
import threading
import time
import weakref
from collections import OrderedDict, deque
from collections.abc import Hashable
from ctypes import c_bool, c_int, c_void_p
from typing import Any, Callable, TypeVar, cast

import numpy as np

from . import _structs as c
from ._arguments import extents
from ._errors import Error, Status, check, this_thread
from ._handle import POLL_SECONDS, Gone, Handle, refuse_reentry
from ._library import lib
from ._memory import Memory

F = TypeVar("F", bound=Callable[..., Any])


class Region(Handle):
    """A C tensor on the caller's memory or, with no `memory`, a row-sparse one."""

    __slots__ = ("end", "holders", "key", "owners", "registry", "start", "watch")

    def __init__(self, registry: Registry, memory: Memory | None) -> None:
        super().__init__(None, "the tensor is closed")
        self.registry = registry
        self.key: Hashable = memory.key if memory else id(self)
        self.start, self.end = (memory.address, memory.end) if memory else (0, 0)
        # The first and the latest array on it: either may be a view that owns nothing.
        self.owners: list[object] = [memory.owner, None] if memory else []
        self.watch: weakref.ref[Any] | None = None  # in their place; see _set_aside()
        self.holders = 0


class InTheWay(Exception):
    """A region has to be unwrapped first, for which the caller must drop its claims and wait."""

    def __init__(self, region: Region) -> None:
        self.region = region


def _locked(method: F) -> F:
    @functools.wraps(method)
    def locked(self: Registry, *arguments: Any) -> Any:
        if self.is_locked_here():
            raise Error(
                "a signal handler or a finalizer has called StarKV in the middle of a call",
                Status.STATE,
            )
        try:
            with self.lock:
                return method(self, *arguments)
        finally:
            if self.is_locked_here():  # before Python 3.11, a signal can cut a `with` short
                self.lock.release()

    return cast(F, locked)


class Registry:
    """The regions of one runtime. Nothing waits with the lock held."""

    def __init__(self, runtime: Handle) -> None:
        self.runtime = runtime
        self.lock = threading.RLock()
        self.is_locked_here: Callable[[], bool] = self.lock._is_owned  # type: ignore[attr-defined]
        self.regions: dict[Hashable, Region] = {}
        self.spans: list[tuple[int, int, Region]] = []  # by start; not those without bytes
        self.loose: OrderedDict[Region, None] = OrderedDict()
        # Finalizers run on any thread at any time, so they only add to these two.
        self.dropped: deque[Region] = deque()  # by a holder
        self.freed: deque[Region] = deque()  # set aside, and the array has since gone

    @_locked
    def claim(self, memory: Memory, claim: list[Any], is_held: bool) -> Region:
        """The memory's region, which is added to the claim."""
        self._forget_freed()
        region = self.regions.get(memory.key)
        if region is None or region.pointer is None:
            for other in self._overlapping(memory):
                if other in claim:
                    raise Error(
                        f"{memory} overlaps another array of the same call, with a different "
                        "start, shape or type; use two calls"
                    )
                if self._try_unwrap(other) != c.TENSOR_DESTROYED:
                    raise InTheWay(other)
            region = self._wrap(memory)
        else:
            region.owners[1] = memory.owner
            region.watch = None
        claim.append(region)
        if is_held:
            region.holders += 1
            self.loose.pop(region, None)
        elif not region.holders:
            self.loose[region] = None
        return region

    @_locked
    def create_sparse(self, dtype: str, shape: tuple[int, ...]) -> Region:
        region = Region(self, None)
        region.holders = 1
        self._create(region, lib.skv_sparse_create, c.DTYPES[dtype], len(shape), extents(shape))
        return region

    @_locked
    def overlapping(self, memory: Memory) -> list[Region]:
        self._forget_freed()
        return self._overlapping(memory)

    @_locked
    def sweep(self, misses: int) -> None:
        """Unwraps loose regions that are idle, until it has met that many others."""
        if this_thread.is_worker:
            return
        self._forget_freed()
        while self.dropped:
            region = self.dropped.popleft()
            region.holders -= 1
            if not region.holders and region.pointer is not None:
                self.loose[region] = None
        for _ in range(len(self.loose)):
            region = next(iter(self.loose))
            fate = self._try_unwrap(region, despite_mark=not region.owners)
            if fate == c.TENSOR_MARKED:
                self._set_aside(region)
            elif fate != c.TENSOR_DESTROYED:
                self.loose.move_to_end(region)
                misses -= 1
                if misses <= 0:
                    break

    def sweep_all(self) -> None:
        if self.runtime.pointer is not None and not self.is_locked_here():
            self.sweep(len(self.loose) + len(self.dropped))

    @_locked
    def clear(self) -> None:
        """Lets go of the arrays, once C's runtime has been destroyed."""
        for region in list(self.regions.values()):
            self._forget(region)

    @_locked
    def try_unwrap(self, region: Region) -> int:
        if not region.holders:  # it may have been set aside, and a wait may now remove its mark
            self.loose[region] = None
        return self._try_unwrap(region)

    def unwrap(self, region: Region, why: str) -> None:
        """Waits for the region's work first, and raises its failure."""
        while region.pointer is not None or self.is_live(region):
            fate = self.try_unwrap(region)
            if fate == c.TENSOR_DESTROYED:
                return
            if fate == c.TENSOR_RESERVED:
                raise Error(
                    f"{why} an output of a step that is still open; commit the step first",
                    Status.STATE,
                )
            self.wait(region, lib.skv_wait_write_for)
            if region.is_claimed():
                refuse_reentry("this call", region)
                time.sleep(POLL_SECONDS)

    def wait(self, region: Region, timed_wait: Any) -> None:
        while True:
            try:
                return region.wait(timed_wait)
            except Gone:
                if self._was_unwrapped(region):
                    return None

    def test(self, region: Region, test: Any) -> bool:
        ready = c_bool()
        while True:
            try:
                region.call(test, ready)
                return ready.value
            except Gone:
                if self._was_unwrapped(region):
                    return True

    def _was_unwrapped(self, region: Region) -> bool:
        """If so, it had nothing left to wait for."""
        if self.runtime.pointer is None:
            raise self.runtime.gone() from None
        return not self.is_live(region)

    def is_live(self, region: Region) -> bool:
        """For a region that seems to have no pointer, as it does while it is being tried."""
        # Without a runtime, the lock may belong to a forked child's parent.
        return self.runtime.pointer is not None and self._has_pointer(region)

    @_locked
    def _has_pointer(self, region: Region) -> bool:
        return region.pointer is not None

    def _overlapping(self, memory: Memory) -> list[Region]:
        if memory.address == memory.end:
            found = [self.regions[memory.key]] if memory.key in self.regions else []
        else:
            found = []
            index = bisect.bisect_left(self.spans, (memory.end,)) - 1
            while index >= 0 and self.spans[index][2].end > memory.address:
                found.append(self.spans[index][2])
                index -= 1
        for region in found:
            if region.pointer is None:
                self._forget(region)
        return [region for region in found if region.pointer is not None]

    def _wrap(self, memory: Memory) -> Region:
        region = Region(self, memory)
        self.loose[region] = None
        if region.end > region.start:
            bisect.insort(self.spans, (region.start, id(region), region))
        wrap = lib.skv_tensor_wrap_cuda if memory.is_cuda else lib.skv_tensor_wrap
        shape = memory.shape
        self._create(region, wrap, region.start, c.DTYPES[memory.dtype], len(shape), extents(shape))
        return region

    def _create(self, region: Region, function: Any, *arguments: Any) -> None:
        self.regions[region.key] = region
        tensor = c_void_p()
        try:
            self.runtime.call(function, *arguments, tensor)
            region.pointer = tensor.value
        except BaseException:
            region.pointer = tensor.value
            if region.pointer is None:
                self._forget(region)
            raise

    def _try_unwrap(self, region: Region, despite_mark: bool = False) -> int:
        if self.runtime.pointer is None:
            raise self.runtime.gone()
        fate = c_int(c.TENSOR_BUSY)
        pointer = region.pointer
        try:
            region.pointer = None
            if pointer is None:
                fate.value = c.TENSOR_DESTROYED
            elif not region.is_claimed():
                check(lib.skv_tensor_try_destroy(pointer, fate))
            if fate.value == c.TENSOR_MARKED and despite_mark:
                fate.value = c.TENSOR_DESTROYED
                lib.skv_tensor_destroy(pointer)
            if fate.value != c.TENSOR_DESTROYED:
                region.pointer = pointer
        except BaseException:
            if fate.value != c.TENSOR_DESTROYED:
                region.pointer = pointer
            raise
        if region.pointer is None:
            self._forget(region)
        return fate.value

    def _set_aside(self, region: Region) -> None:
        """Keeps a marked region for the next use of its memory, which must see the failure.

        If NumPy owns the memory, it need not be kept alive for that.
        """
        array = region.owners[0] if region.owners[1] is None else region.owners[1]
        while isinstance(array, np.ndarray) and array.base is not None:
            array = array.base
        if isinstance(array, np.ndarray) and array.flags.owndata:
            region.watch = weakref.ref(array, lambda _: self.freed.append(region))
            region.owners = [None, None]
        del self.loose[region]

    def _forget_freed(self) -> None:
        while self.freed and not this_thread.is_worker:
            self._try_unwrap(self.freed.popleft(), despite_mark=True)

    def _forget(self, region: Region) -> None:
        if self.regions.get(region.key) is region:
            del self.regions[region.key]
        index = bisect.bisect_left(self.spans, (region.start, id(region)))
        if index < len(self.spans) and self.spans[index][2] is region:
            del self.spans[index]
        self.loose.pop(region, None)
        region.owners, region.watch = [], None
