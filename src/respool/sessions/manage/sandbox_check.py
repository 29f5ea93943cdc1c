"""The doctor's check of whether this machine can give a sandbox."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from respool.config import Settings
from respool.history.keys import Caller
from respool.processes.sandbox import backend
from respool.sessions.core.access import sandbox_floor
from respool.store.db.database import Database
from respool.store.db.errors import Damaged
from respool.store.tables import keys


@dataclass(frozen=True, slots=True)
class SandboxState:
    """`problem` says why there can be no sandbox. That is a fault only if the config or a key asks for one."""

    ok: bool
    problem: str | None
    required_by: list[str]


async def sandbox_state(db: Database, settings: Settings) -> SandboxState:
    required_by = [] if settings.sandbox == "off" else ["the config"]
    with suppress(Damaged):  # the check of the database reports that
        valid = [key for key in await db.read(keys.every) if key.is_valid]
        required_by += [f"the key {key.name}" for key in valid if sandbox_floor(Caller(key)) != "off"]
    problem = await asyncio.to_thread(backend.problem)
    return SandboxState(not (problem and required_by), problem, required_by)
