"""Locks within one server: on a session and its folder, and on the place that a compaction works at."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import PurePath


def folders_overlap(one: str | None, other: str | None) -> bool:
    if one is None or other is None:
        return False
    return PurePath(one).is_relative_to(other) or PurePath(other).is_relative_to(one)


class SessionLocks:
    """Keeps runs from starting while something else works on their session, or on their folder."""

    def __init__(self) -> None:
        self._held: dict[asyncio.Event, tuple[int, str | None]] = {}

    @asynccontextmanager
    async def on(self, session_id: int, folder: str | None = None) -> AsyncIterator[None]:
        while earlier := self._in_the_way(session_id, folder):
            await earlier.wait()
        released = asyncio.Event()
        self._held[released] = session_id, folder
        try:
            yield
        finally:
            del self._held[released]
            released.set()

    def _in_the_way(self, session_id: int, folder: str | None) -> asyncio.Event | None:
        for released, (held_id, held_folder) in self._held.items():
            if held_id == session_id or folders_overlap(held_folder, folder):
                return released
        return None


class CompactionLocks:
    """Lets one compaction at a time work on each tip, so that siblings never pay for the same summary twice."""

    def __init__(self) -> None:
        self._busy: dict[int | None, asyncio.Event] = {}

    def is_busy(self, tip_id: int | None) -> bool:
        return tip_id in self._busy

    async def wait(self, tip_id: int | None) -> bool:
        """Wait until nobody is compacting at `tip_id`. Returns whether anybody was."""
        was_busy = self.is_busy(tip_id)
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
