"""Gives up on work that takes too much processor time, also in the middle of a regular expression."""

import signal
import threading
import time
from collections.abc import Callable
from typing import NoReturn, TypeVar

T = TypeVar("T")

# To the timer, zero means never.
_AT_ONCE = 1e-6


class _OutOfTime(BaseException):
    """No `Exception`, which the work might catch."""


def within(seconds: float, work: Callable[[], T]) -> T | None:
    """The result of `work`, or None if it was abandoned. Calls may nest.

    Only a process's main thread can be interrupted. In any other, `work` has no limit.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    signal.signal(signal.SIGVTALRM, _interrupt)
    began = time.process_time()
    outer_seconds, _ = signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, max(seconds, _AT_ONCE))
            return work()
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except _OutOfTime:
        return None
    finally:
        if outer_seconds:
            left = outer_seconds - (time.process_time() - began)
            signal.setitimer(signal.ITIMER_VIRTUAL, max(left, _AT_ONCE))


def _interrupt(*_: object) -> NoReturn:
    raise _OutOfTime
