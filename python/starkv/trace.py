"""Recording the job's schedule as one file, for `starkv report` and Perfetto."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from . import _exit, _meetings, _runtime
from . import _structs as c
from ._arguments import INT64, Path, file_name, integer, text
from ._handle import Gone, Handle
from ._library import lib

__all__ = ["Span", "is_on", "record", "span", "start", "step", "stop"]


def start(path: Path | None, *, memory_bytes: int | None = None) -> None:
    """On all ranks; rank 0 writes the file. Past `memory_bytes` a rank drops its oldest events."""
    name = file_name(path)
    options = c.TraceOptions(memory_bytes=integer("memory_bytes", memory_bytes or 0, INT64))
    runtime = _runtime.current().handle
    _meetings.run(("trace.start", name), lambda: runtime.call(lib.skv_trace_start, name, options))


def stop() -> None:
    """On all ranks. It does not wait for pending work, which the file then lacks."""
    runtime = _runtime.current().handle
    _meetings.run(("trace.stop",), lambda: runtime.call(lib.skv_trace_stop))


@contextlib.contextmanager
def record(path: Path | None, *, memory_bytes: int | None = None) -> Iterator[None]:
    """start() and stop() around a block. If a job's block fails, the shutdown stops the trace."""
    start(path, memory_bytes=memory_bytes)
    try:
        yield
    except BaseException as exception:
        if is_on() and (_runtime.num_workers() == 1 or not _exit.is_failure(exception)):
            stop()
        raise
    stop()


def _ask(runtime: Handle, function: Any, *arguments: Any) -> Any:
    try:
        return runtime.ask(function, *arguments)
    except Gone:
        return None


def is_on() -> bool:
    """This, step() and span() never start the runtime, and do nothing without one."""
    runtime = _runtime.running()
    return runtime is not None and bool(_ask(runtime.handle, lib.skv_trace_is_on))


def step(name: str | None = None) -> None:
    """Ends a training step and begins the next. Call it at any one place in the loop."""
    runtime = _runtime.running()
    if runtime is not None:
        _ask(runtime.handle, lib.skv_trace_step, None if name is None else text("the name", name))


class Span:
    """A stretch of the caller's own work. It is shown on the thread that ends it, if one does."""

    __slots__ = ("_begun", "_name", "_runtime")

    def __init__(self, name: str) -> None:
        self._begun: c.Span | None = None
        runtime = _runtime.running()
        if runtime is not None:
            self._runtime = runtime.handle
            self._name = text("the name", name)  # C points to it until the end
            self._begun = _ask(self._runtime, lib.skv_span_begin, self._name)

    def end(self) -> None:
        begun, self._begun = self._begun, None
        if begun is not None and begun.runtime:
            _ask(self._runtime, lambda _: lib.skv_span_end(begun))

    def __enter__(self) -> Span:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()


def span(name: str) -> Span:
    """A span that has begun. Call its end(), or use it in `with`."""
    return Span(name)
