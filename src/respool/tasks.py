"""What asyncio lacks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger(__name__)


async def uninterrupted(work: Awaitable[T]) -> T:
    """Let `work` finish even if we are cancelled meanwhile. The cancellation is raised afterwards.

    `asyncio.shield` would return at once, and leave the caller unsure whether the work was done.
    """
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # marks it as seen
        raise


async def in_thread_if(is_slow: bool, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if is_slow else work()


class Bell:
    """Wakes one waiter. Rings that come while nobody waits add up to one."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether it rang within `seconds`."""
        try:
            if not self._rung.is_set():
                async with asyncio.timeout(seconds):
                    await self._rung.wait()
        except TimeoutError:
            return False
        self._rung.clear()
        return True


class BackgroundTasks:
    """Tasks that nobody waits for. Unlike in a task group, the failure of one is logged and spares the others."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[object, object, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)
