"""Threads for work that may be long, which keep a turn from waiting for the interpreter's lock."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# A turn takes the lock some hundred times, and waits this long for a busy thread each time.
_BESIDE_WORKERS_SECONDS = 0.0002
# At other times only the event loop and the writer want it. Handing it over that often would cost them a quarter more.
_USUAL_SECONDS = sys.getswitchinterval()


class Workers(ThreadPoolExecutor):
    """A pool of threads. While any such pool has work, a thread that holds the lock must give it up soon."""

    _jobs = 0  # of all pools
    _counting = threading.Lock()

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        job = super().submit(work, *args, **kwargs)
        self._count(+1)
        job.add_done_callback(lambda _: self._count(-1))
        return job

    @classmethod
    def _count(cls, change: int) -> None:
        with cls._counting:
            cls._jobs += change
            sys.setswitchinterval(_BESIDE_WORKERS_SECONDS if cls._jobs else _USUAL_SECONDS)
