"""Work beside a turn's stream of events, such as waiting for the user's answer."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class SideTasks:
    """A turn's side tasks, by key. If one fails the turn ends: the agent would wait for its answer for ever."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._failed: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    def start(self, key: str, work: Coroutine[object, object, None]) -> None:
        self.cancel(key)
        self._tasks[key] = asyncio.create_task(work)
        self._tasks[key].add_done_callback(self._note_failure)

    def cancel(self, key: str) -> None:
        if task := self._tasks.get(key):
            task.cancel()

    async def beside(self, work: Coroutine[object, object, T]) -> T:
        """Run `work`. No side task outlives it."""
        main = asyncio.create_task(work)
        try:
            either: list[asyncio.Future[Any]] = [main, self._failed]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            tasks = [main, *self._tasks.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if main.cancelled():
            raise self._failed.result()
        return main.result()

    def _note_failure(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self._failed.done():
            self._failed.set_result(error)
