"""Starting a session's external agent, keeping it between turns, and copying its conversation."""

import asyncio
import os
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from respool.agents.external.agent import closing_within, deadline
from respool.agents.external.confinement import instructions_for
from respool.agents.external.driver import AgentError, ConversationLost, Driver, Launch
from respool.agents.external.options import AgentOptions
from respool.agents.external.pool import DriverPool
from respool.agents.protocol import Position
from respool.agents.registry import (
    Installation,
    agent_names,
    driver_of,
    environment_of,
    installation,
    settings_of,
    starts_afresh,
)
from respool.config import Settings
from respool.history.sessions import Session
from respool.processes.environment import Variables
from respool.processes.sandbox.policy import Sandbox
from respool.sessions.core.environments import Environments
from respool.sessions.core.run_settings import instructions_of
from respool.sessions.core.sandboxes import Sandboxes
from respool.sessions.runs.agent_position import AgentPosition
from respool.store.db.database import Database
from respool.store.folder import end_file
from respool.store.tables import imports
from respool.tasks import uninterrupted
from respool.tools.policy import denied_commands

_COPY_ATTEMPTS = 3
_COPY_PAUSE_SECONDS = 0.2
_MAX_KNOWN_OPTIONS = 1000


@dataclass(frozen=True, slots=True)
class Opened:
    """An agent that is ready for input, and where its conversation is."""

    driver: Driver
    position: Position


@dataclass(frozen=True, slots=True)
class ExternalAgents:
    """The external agents of this node. `pool` has those that are idle between two turns."""

    settings: Settings
    environments: Environments
    sandboxes: Sandboxes
    pool: DriverPool = field(default_factory=DriverPool)
    run_uid: str | None = None
    _options: dict[tuple[int, str, str | None], AgentOptions] = field(default_factory=dict)

    def for_run(self, run_uid: str) -> "ExternalAgents":
        """The same agents, started with the environment of that run."""
        return replace(self, run_uid=run_uid)

    async def installed(self, variables: Variables | None = None) -> list[Installation]:
        """The agents as a terminal with `variables` has them or, by default, the server."""
        source = self.environments.default if variables is None else variables

        def find(agent: str) -> Installation:
            return installation(self.settings, agent, environment_of(self.settings, agent, source))

        return await asyncio.gather(*(asyncio.to_thread(find, each) for each in agent_names(self.settings)))

    def options(self, session: Session) -> AgentOptions:
        """What the agent has told of itself since this node started, in any of the owner's sessions in that folder."""
        key = session.owner_id, session.agent, session.workspace
        self._options[key] = self._options.pop(key, AgentOptions())
        if len(self._options) > _MAX_KNOWN_OPTIONS:
            del self._options[next(iter(self._options))]
        return self._options[key]

    async def environment(self, session: Session) -> dict[str, str]:
        """The environment that the session's agent would get now."""
        source = self.environments.of(session, self.run_uid)
        return await asyncio.to_thread(
            environment_of, self.settings, session.agent, source, is_for_key=bool(session.owner_id)
        )

    async def launch(self, db: Database, session: Session) -> Launch:
        assert session.workspace
        environment = await self.environment(session)
        sandbox = await self.sandboxes.of(db, session)
        if sandbox and sys.platform != "linux":
            message = (
                "Only on Linux can an external agent run in a sandbox. Use the built-in agent, or no sandbox."
            )
            raise AgentError(message, code="sandbox_unavailable")
        for_finding = await asyncio.to_thread(_out_of_reach, environment, sandbox) if sandbox else environment
        found = await asyncio.to_thread(installation, self.settings, session.agent, for_finding)
        if found.problem:
            raise found.problem
        assert found.command
        instructions = await instructions_of(db, session)
        if sandbox:
            instructions = "\n\n".join(filter(None, [instructions, instructions_for(sandbox)]))
        return Launch(
            found.command,
            Path(session.workspace),
            environment,
            session.model,
            instructions,
            end_file(self.settings.data),
            denied_commands(self.settings.tools.rules),
            sandbox,
            tuple(settings_of(self.settings, session.agent).hosts),
            session.agent_mode,
            self.options(session),
        )

    async def open(self, db: Database, session: Session, position: Position | None) -> Opened:
        """The session's agent, at the end of a conversation or in a new one. The caller keeps or closes it."""
        launch = await self.launch(db, session)
        idle = await self.pool.take(session.id, launch, position)
        if idle and position:
            return Opened(idle, position)
        driver = driver_of(self.settings, session.agent)(launch)
        try:
            async with deadline(driver, settings_of(self.settings, session.agent).start_seconds, "start"):
                opened = Opened(driver, await driver.open(position))
            await launch.background.note_start()
        except BaseException:
            await uninterrupted(driver.close())
            raise
        return opened

    async def keep(self, session: Session, driver: Driver, position: Position) -> None:
        """Let an agent idle. One that would lock its user out ends now, unless its tools or the config need it."""
        own = settings_of(self.settings, session.agent)
        self.pool.keep(session.id, driver, position, own.idle_seconds)
        is_in_the_way = driver.product.locks_conversation and "idle_seconds" not in own.model_fields_set
        if is_in_the_way and not await self.pool.background_commands(session.id):
            await self.end(session.id)

    async def end(self, session_id: int) -> bool:
        """End a session's idle agent. Returns whether it had one."""
        return await self.pool.end(session_id)

    async def copy(self, db: Database, session: Session, stored: str | None) -> str | None:
        """A conversation for `session` to go on in, which ends at a stored position. Nothing that exists is changed.

        None if there is nothing to copy, or no longer. The next run then hands the history over, and says so.
        """
        place = AgentPosition.read(stored)
        if place.resumable is None or starts_afresh(self.settings, session.agent):
            return None
        try:
            copy = await self._fork(session.agent, await self.launch(db, session), place.resumable)
        except ConversationLost:
            return None
        await db.write(lambda tx: imports.note_driven(tx, session.agent, copy.session, 0))
        return AgentPosition(copy, place.lacks_after).stored()

    async def _fork(self, agent: str, launch: Launch, position: Position) -> Position:
        seconds = settings_of(self.settings, agent).start_seconds
        attempts_left = _COPY_ATTEMPTS
        while True:
            try:
                async with closing_within(
                    driver_of(self.settings, agent)(launch), seconds, "copy its conversation"
                ) as driver:
                    return await driver.fork(position)
            except AgentError as error:
                attempts_left -= 1
                if not attempts_left or isinstance(error, ConversationLost) or error.code == "agent_timeout":
                    raise
            await asyncio.sleep(_COPY_PAUSE_SECONDS)


def _out_of_reach(environment: dict[str, str], sandbox: Sandbox) -> dict[str, str]:
    """An agent is asked for its version outside the sandbox, so it must not be found where a turn can write."""
    folders = [
        Path(each) for each in environment.get("PATH", os.defpath).split(os.pathsep) if each.startswith("/")
    ]
    safe = [each for each in folders if not (sandbox.can_change(each) or sandbox.can_change(each.resolve()))]
    return environment | {"PATH": os.pathsep.join(map(str, safe))}
