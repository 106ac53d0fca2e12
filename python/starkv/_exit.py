"""The end of the process: a shutdown if the program has succeeded, and an abort if it has not.

Either way the runtime's threads have stopped before the interpreter does, so none of them calls
Python or touches an array too late. Where they cannot be stopped, the process ends on the spot.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import os
import signal
import sys
import threading
import traceback
from typing import Any, NoReturn

from . import _meetings, _runtime
from ._errors import Error, restore_warning_handler, summarize

# For this rank's own work to end, after an abort.
_GRACE_SECONDS = 5.0
_INTERRUPTED = 128 + signal.SIGINT

_exit_status: object = None  # of the sys.exit() that is ending the program


class _Witness:
    """Travels with a SystemExit, since Python tells exit handlers nothing of it."""

    def __init__(self, status: object) -> None:
        self.status = status

    def __del__(self) -> None:
        # Only an exception that nothing has caught is dropped with no caller left.
        global _exit_status
        if sys._getframe().f_back is None:
            _exit_status = self.status


def _watch_sys_exit() -> None:
    original = sys.exit

    @functools.wraps(original)
    def watched(status: Any = None, /) -> NoReturn:
        try:
            original(status)
        except SystemExit as exception:
            if threading.current_thread() is threading.main_thread():
                exception.__dict__["_starkv_witness"] = _Witness(exception.code)
            raise

    sys.exit = watched


def _uncaught_exception() -> BaseException | None:
    """Test runners and prompts set the same variables for an exception that they have caught."""
    origin = getattr(sys, "last_traceback", None)
    if origin is None or origin.tb_frame.f_back is not None or hasattr(sys, "ps1"):
        return None
    return getattr(sys, "last_value", None)


def _failure() -> tuple[bytes, int] | None:
    """Why the program is ending, and with what status, unless it has succeeded."""
    exception = _uncaught_exception()
    if exception is not None:
        return summarize(exception), _INTERRUPTED if isinstance(exception, KeyboardInterrupt) else 1
    if _exit_status not in (None, 0):
        status = _exit_status if isinstance(_exit_status, int) else 1
        return summarize(SystemExit(_exit_status)), status
    if _meetings.interrupted():
        return f"it exits after {_meetings.interrupted()} was interrupted".encode(), _INTERRUPTED
    return None


def _fail_after_finalizing() -> None:
    """Makes the status 1, but lets the other exit handlers run and files be flushed first."""
    libc = ctypes.CDLL(None)
    register = libc["__cxa_atexit"]
    register(libc._exit, ctypes.c_void_p(1), None)
    register(libc.fflush, None, None)


def _end_now(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(status)


def _end_runtime(failure: tuple[bytes, int] | None) -> None:
    if failure:
        reason, status = failure
        if _meetings.interrupted() in ("start", "shutdown"):
            _end_now(status)
        try:
            _runtime.give_up(reason, _GRACE_SECONDS)
        except TimeoutError:
            _end_now(status)
        return
    try:
        _runtime.shutdown()
    except Exception as error:
        _fail_after_finalizing()
        if isinstance(error, Error):
            print(f"starkv: no wait has reported this failure: {error}", file=sys.stderr)
        cause = error.__cause__ if isinstance(error, Error) else error
        if cause:
            traceback.print_exception(type(cause), cause, cause.__traceback__)


def _at_exit() -> None:
    try:
        _runtime.forbid_start("StarKV cannot start while the process exits")
        restore_warning_handler()
        _end_runtime(_failure())
    except BaseException as exception:  # from a signal handler
        _end_now(_INTERRUPTED if isinstance(exception, KeyboardInterrupt) else 1)


def install() -> None:
    """At import, so that exit handlers that the program registers later can still use stores."""
    atexit.register(_at_exit)
    _watch_sys_exit()


def is_failure(exception: BaseException | None) -> bool:
    """Whether a `with` block is left by something that the other ranks may know nothing of."""
    if isinstance(exception, SystemExit):
        return exception.code not in (None, 0)
    return exception is not None
