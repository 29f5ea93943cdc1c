"""Starting a session's external agent, and copying its conversation."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from respool.agents.external.agent import closing_within, deadline
from respool.agents.external.driver import AgentError, ConversationLost, Driver, Launch, Position
from respool.agents.registry import (
    DRIVERS,
    Installation,
    driver_of,
    environment_of,
    installation,
    settings_of,
)
from respool.history.sessions import Session
from respool.sessions.node.node import Runtime
from respool.sessions.runs.agent_position import AgentPosition
from respool.store.tables import blobs, imports
from respool.tasks import uninterrupted

_COPY_ATTEMPTS = 3
_COPY_PAUSE_SECONDS = 0.2


@dataclass(frozen=True, slots=True)
class Opened:
    driver: Driver
    position: Position


async def launch_for(runtime: Runtime, session: Session) -> Launch:
    assert session.workspace
    found = await asyncio.to_thread(installation, runtime.settings, session.agent)
    if found.problem:
        raise found.problem
    assert found.command
    blob_id = session.instructions_blob_id
    instructions = await runtime.db.read(lambda tx: blobs.get(tx, blob_id).decode()) if blob_id else None
    environment = environment_of(runtime.settings, session.agent)
    return Launch(found.command, Path(session.workspace), environment, session.model, instructions)


async def opened(runtime: Runtime, session: Session, position: Position | None) -> Opened:
    """The session's agent, at the end of a conversation or in a new one. The caller keeps or closes it."""
    launch = await launch_for(runtime, session)
    if (idle := await runtime.drivers.take(session.id, launch, position)) and position:
        return Opened(idle, position)
    driver = driver_of(session.agent)(launch)
    try:
        async with deadline(driver, settings_of(runtime.settings, session.agent).start_seconds, "start"):
            return Opened(driver, await driver.open(position))
    except BaseException:
        await uninterrupted(driver.close())
        raise


def keep(runtime: Runtime, session: Session, driver: Driver, position: Position) -> None:
    runtime.drivers.keep(
        session.id, driver, position, settings_of(runtime.settings, session.agent).idle_seconds
    )


async def copy_of(runtime: Runtime, session: Session, stored: str | None) -> str | None:
    """A conversation for `session` to go on in, which ends at a stored position. Nothing that exists is changed.

    None if there is nothing to copy, or no longer. The next run then hands the history over, and says so.
    """
    place = AgentPosition.read(stored)
    if place.resumable is None:
        return None
    try:
        copy = await _fork(runtime, session, place.resumable)
    except ConversationLost:
        return None
    await runtime.db.write(lambda tx: imports.note_driven(tx, session.agent, copy.session, 0))
    return AgentPosition(copy, place.lacks_after).stored()


async def _fork(runtime: Runtime, session: Session, position: Position) -> Position:
    launch, kind = await launch_for(runtime, session), driver_of(session.agent)
    seconds = settings_of(runtime.settings, session.agent).start_seconds
    attempts_left = _COPY_ATTEMPTS
    while True:
        try:
            async with closing_within(kind(launch), seconds, "copy its conversation") as driver:
                return await driver.fork(position)
        except AgentError as error:
            attempts_left -= 1
            if not attempts_left or isinstance(error, ConversationLost) or error.code == "agent_timeout":
                raise
        await asyncio.sleep(_COPY_PAUSE_SECONDS)


async def installed_agents(runtime: Runtime) -> list[Installation]:
    return await asyncio.gather(
        *(asyncio.to_thread(installation, runtime.settings, each) for each in DRIVERS)
    )
