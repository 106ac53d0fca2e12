"""Calls that meet the other ranks, and so cannot be given up half way.

The main thread, the only one that gets KeyboardInterrupt, has a helper thread make them. A call
that is interrupted goes on there, and repeating it picks up its result.
"""

from __future__ import annotations

import math
import os
import queue
import threading
import time
from typing import Any, Callable, TypeVar, cast

from ._errors import Error, Status, this_thread
from ._handle import WAIT_SECONDS

T = TypeVar("T")


class _Call:
    def __init__(self, identity: tuple[Any, ...], function: Callable[[], Any]) -> None:
        self.identity = identity
        self.function = function
        self.result: Any = None
        self.failure: BaseException | None = None
        self.has_ended = False
        self.running = threading.Lock()
        self.running.acquire()

    def run(self) -> None:
        if self.has_ended:
            return
        try:
            self.result = self.function()
        except BaseException as failure:
            self.failure = failure
        self.has_ended = True
        self.running.release()


_calls: queue.SimpleQueue[_Call] | None = None
_unfinished: _Call | None = None


def _serve(calls: queue.SimpleQueue[_Call]) -> None:
    while True:
        calls.get().run()


def _helper() -> queue.SimpleQueue[_Call]:
    global _calls
    if _calls is None:
        calls: queue.SimpleQueue[_Call] = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(calls,), name="starkv", daemon=True).start()
        _calls = calls
    return _calls


def _finish(call: _Call, seconds: float) -> Any:
    global _unfinished
    deadline = time.monotonic() + seconds
    _helper().put(call)  # each time, since an interruption may have come before this line
    while not call.has_ended:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{call.identity[0]} did not end in {seconds} s")
        # A signal that the system gives to another thread would not end an unlimited wait.
        call.running.acquire(timeout=WAIT_SECONDS)
    if _unfinished is call:
        _unfinished = None
    if call.failure is not None:
        raise call.failure
    return call.result


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def interrupted() -> str | None:
    """The name of the call that was interrupted and has not ended, if there is one."""
    call = _unfinished
    return None if call is None or call.has_ended else call.identity[0]


def finish_interrupted(seconds: float = math.inf) -> None:
    """Waits for an interrupted call that will not be repeated, and raises its failure."""
    if _unfinished is not None and _is_main_thread():
        _finish(_unfinished, seconds)


def before_change(store: object) -> None:
    """After a change, a save or barrier like the store's interrupted one is not a repetition."""
    call = _unfinished
    if call is not None and store in call.identity:
        finish_interrupted()


def refuse_on_worker(name: str) -> None:
    if this_thread.is_worker:
        raise Error(f"{name} cannot wait inside an updater or a custom store", Status.STATE)


def run(identity: tuple[Any, ...], function: Callable[[], T], seconds: float = math.inf) -> T:
    """Gives function(). `identity` is the call's name, and whatever tells it from another such."""
    global _unfinished
    refuse_on_worker(identity[0])
    # Whichever thread comes first starts the helper: by the exit, no thread can be started.
    _helper()
    if not _is_main_thread():
        return function()
    call = _unfinished
    if call is None or call.identity != identity:
        finish_interrupted(seconds)
        call = _unfinished = _Call(identity, function)
    return cast(T, _finish(call, seconds))


def _forget_helper() -> None:
    global _calls, _unfinished
    _calls = _unfinished = None


os.register_at_fork(after_in_child=_forget_helper)
