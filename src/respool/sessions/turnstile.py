"""Lets one compaction at a time work on each tip, so that siblings never pay for the same summary twice."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Turnstile:
    def __init__(self) -> None:
        self._busy: dict[int | None, asyncio.Event] = {}

    async def wait(self, tip_id: int | None) -> bool:
        """Wait until nobody is compacting at `tip_id`. Returns whether anybody was."""
        was_busy = tip_id in self._busy
        while done := self._busy.get(tip_id):
            await done.wait()
        return was_busy

    @asynccontextmanager
    async def at(self, tip_id: int) -> AsyncIterator[None]:
        await self.wait(tip_id)
        self._busy[tip_id] = asyncio.Event()
        try:
            yield
        finally:
            self._busy.pop(tip_id).set()
