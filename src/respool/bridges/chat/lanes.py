"""Work that keeps its order within a chat, and lets no chat hold up another."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable

from respool.tasks import BackgroundTasks


class Lanes:
    """Runs the jobs that have the same key one at a time, in the order in which they were added."""

    def __init__(self, tasks: BackgroundTasks) -> None:
        self._tasks = tasks
        self._last: dict[Hashable, asyncio.Task[None]] = {}

    def is_busy(self, key: Hashable) -> bool:
        return key in self._last

    def add(self, key: Hashable, job: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        async def run(before: asyncio.Task[None] | None) -> None:
            try:
                if before:
                    await asyncio.wait([before])
                await job()
            finally:
                if self._last.get(key) is asyncio.current_task():
                    del self._last[key]

        self._last[key] = self._tasks.start(run(self._last.get(key)))
        return self._last[key]
