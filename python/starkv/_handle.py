"""Pointers to C's objects, which one thread may want to destroy while another uses them.

A call first lists its handles in `claims`, and then reads their pointers. Whoever destroys an
object first clears its pointer, and then looks for claims. So neither needs a lock.

Before Python 3.11, KeyboardInterrupt can cut a `finally` short. So a claim is removed in two of
them, of which one signal cannot hit both.
"""

from __future__ import annotations

import time
from ctypes import c_bool
from threading import get_ident
from typing import Any

from ._errors import Error, Status, check

# How long C may block before Python gets to handle signals.
WAIT_SECONDS = 0.05
POLL_SECONDS = 0.0005

# Each list has the calling thread's identity and then the handles, and is filed under its own id.
claims: dict[int, list[Any]] = {}


class Gone(Error):
    """The handle has no object."""


class Handle:
    __slots__ = ("pointer", "why_gone")

    def __init__(self, pointer: int | None, why_gone: str) -> None:
        self.pointer = pointer
        self.why_gone = why_gone

    def gone(self) -> Gone:
        return Gone(self.why_gone, Status.STATE)

    def ask(self, function: Any, *arguments: Any) -> Any:
        """Gives function(pointer, *arguments)."""
        claim = [get_ident(), self]
        token = id(claim)
        try:
            try:
                claims[token] = claim
                pointer = self.pointer
                if pointer is None:
                    raise self.gone()
                return function(pointer, *arguments)
            finally:
                claims.pop(token, None)
        finally:
            claims.pop(token, None)

    def call(self, function: Any, *arguments: Any) -> None:
        """The same for a function that returns a status."""
        check(self.ask(function, *arguments))

    def wait(self, timed_wait: Any) -> None:
        ready = c_bool()
        while not ready:
            check(self.ask(timed_wait, WAIT_SECONDS, ready))

    def is_claimed(self) -> bool:
        return bool(claims) and any(self in claim for claim in claims.copy().values())

    def retire(self) -> int | None:
        """Takes the pointer away, and gives it once no call uses it."""
        pointer, self.pointer = self.pointer, None
        while self.is_claimed():
            time.sleep(POLL_SECONDS)
        return pointer


def refuse_reentry(call: str, handle: Handle | None = None) -> None:
    """For a call that is about to wait until the handle, or every handle, is free of claims."""
    for claim in claims.copy().values():
        if claim[0] == get_ident() and (handle is None or handle in claim):
            raise Error(
                f"{call} has interrupted another call of this thread, as a signal handler does, "
                "and cannot destroy what that call uses",
                Status.STATE,
            )
