"""Agents' processes between two turns. Closing one loses nothing: the next turn resumes its conversation."""

import asyncio
from dataclasses import dataclass

from respool.agents.external.driver import Driver, Launch
from respool.agents.protocol import Position
from respool.tasks import uninterrupted

# Each holds some hundreds of megabytes.
MAX_IDLE = 8


@dataclass(frozen=True, slots=True)
class _Idle:
    driver: Driver
    position: Position
    timer: asyncio.TimerHandle


class DriverPool:
    """Keeps each session's idle driver for a while, and at most `MAX_IDLE` in all."""

    def __init__(self) -> None:
        self._idle: dict[int, _Idle] = {}
        self._closing: dict[asyncio.Task[None], int] = {}

    def keep(self, session_id: int, driver: Driver, position: Position, seconds: float) -> None:
        self._dismiss(session_id)
        timer = asyncio.get_running_loop().call_later(seconds, self._dismiss, session_id)
        self._idle[session_id] = _Idle(driver, position, timer)
        if len(self._idle) > MAX_IDLE:
            self._dismiss(next(iter(self._idle)))

    async def take(self, session_id: int, launch: Launch, position: Position | None) -> Driver | None:
        """The session's process, if it is still what a new one would be. Otherwise that is ended."""
        idle = self._idle.get(session_id)
        if idle and idle.driver.is_alive and (idle.driver.launch, idle.position) == (launch, position):
            idle.timer.cancel()
            return self._idle.pop(session_id).driver
        await self.end(session_id)
        return None

    async def background_commands(self, session_id: int) -> list[str]:
        """What would end with the session's idle process."""
        idle = self._idle.get(session_id)
        return await idle.driver.launch.background.commands() if idle else []

    async def end(self, session_id: int) -> bool:
        """End the session's idle process, with all that it started. False if there was none."""
        self._dismiss(session_id)
        if closing := [task for task, owner in self._closing.items() if owner == session_id]:
            await uninterrupted(asyncio.gather(*closing))
        return bool(closing)

    async def close(self) -> None:
        await asyncio.gather(*map(self.end, {*self._idle, *self._closing.values()}))

    def _dismiss(self, session_id: int) -> None:
        if idle := self._idle.pop(session_id, None):
            idle.timer.cancel()
            closing = asyncio.create_task(idle.driver.close())
            self._closing[closing] = session_id
            closing.add_done_callback(self._closing.pop)
