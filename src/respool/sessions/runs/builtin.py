"""Puts the built-in agent together for a run of any kind: its model, instructions, tools and window."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from respool.agents.builtin.loop import BuiltinAgent
from respool.agents.builtin.prompt import instructions_for
from respool.agents.builtin.tool_runner import ToolRunner
from respool.agents.protocol import Turn
from respool.config import Settings
from respool.context.budget import Meter, refuse_what_cannot_fit
from respool.context.view import Context
from respool.history.entries import Message
from respool.history.parts import ToolCall
from respool.history.sessions import Session
from respool.models.client import Models
from respool.models.errors import ModelError
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Setup, ToolSpec
from respool.processes.registry import Processes
from respool.sessions.compaction.compactor import Compactor
from respool.sessions.compaction.window import CompactionPolicy, Window, budget_for
from respool.sessions.core import access
from respool.sessions.core.run_settings import encode_settings, instructions_of
from respool.sessions.core.sandboxes import Sandboxes
from respool.sessions.journal.journal import Journal
from respool.sessions.runs.native_turn import NativeTurn
from respool.store.db.database import Database
from respool.store.tables import runs
from respool.tools.base import Tool
from respool.tools.builtin import workspace_tools
from respool.tools.history import history_tools
from respool.tools.mcp import McpServers
from respool.tools.mcp.instructions import with_instructions
from respool.tools.scope import ToolContext
from respool.tools.toolbox import Toolbox

# In a Response, calls of any other kind are its client's to answer.
_SERVED_KINDS = ("mcp", "withheld")


@dataclass(frozen=True, slots=True)
class BuiltinAgents:
    """Builds the built-in agent, and says what it would send."""

    settings: Settings
    models: Models
    mcp: McpServers
    processes: Processes
    compactor: Compactor
    sandboxes: Sandboxes

    async def model(self, name: str | None) -> tuple[Route, Profile]:
        route = self.models.router.resolve(name)
        try:
            return route, await self.models.profiles.of(route)
        except (
            ModelError
        ):  # an embedded model that cannot be loaded, so the turn is measured for its fallback
            if not (fallbacks := self.models.router.fallbacks.get(route)):
                raise
            return route, await self.models.profiles.of(fallbacks[0])

    def meter(self, context: Context, setup: Setup, profile: Profile | None) -> Meter:
        window, input_cap = (profile.window, profile.input_cap) if profile else (None, None)
        return Meter(context, budget_for(setup, window, self.settings.compaction, input_cap))

    def refuse_what_cannot_fit(self, context: Context, setup: Setup, profile: Profile) -> None:
        """Only by a window that somebody has stated: a guess refuses nothing."""
        if profile.stated_window:
            refuse_what_cannot_fit(self.meter(context, setup, replace(profile, guessed_window=None)))

    def build(
        self,
        turn: Turn,
        journal: Journal,
        model: tuple[Route, Profile],
        setup: Setup,
        tools: list[Tool] | None,
        policy: CompactionPolicy,
        sent: Sequence[Message] = (),
    ) -> BuiltinAgent:
        """Without `tools`, every call is left for the run's client."""

        def runs_here(call: ToolCall) -> bool:
            return not journal.run.is_response or call.kind in _SERVED_KINDS

        route, profile = model
        window = Window(self.compactor, journal, route, profile, setup, policy, sent)
        runner = None if tools is None else ToolRunner(Toolbox(tools), turn, window.result_cap, runs_here)
        return BuiltinAgent(self.models, route, window, runner)

    async def for_native(self, turn: NativeTurn) -> BuiltinAgent:
        """The agent with its session's settings, which are stored with the run."""
        journal, session = turn.journal, turn.session
        model = await self.model(session.model)
        tools = await self._tools(journal.db, session, turn)
        for name, problem in self.mcp.problems.items():
            journal.warn(
                f"mcp_unavailable:{name}", f"The tools of the MCP server {name} are missing. {problem}"
            )
        setup = await self._setup(journal.db, session, tools)
        await journal.db.write(lambda tx: runs.set_settings(tx, journal.run.id, encode_settings(setup)))
        return self.build(turn, journal, model, setup, tools, CompactionPolicy())

    async def setup_of(self, db: Database, session: Session) -> Setup:
        """What a native session's next request would hold besides the conversation."""
        return await self._setup(db, session, await self._tools(db, session, None))

    async def _tools(self, db: Database, session: Session, turn: NativeTurn | None) -> list[Tool]:
        """Without a `turn`, they can only be described."""
        owner = await db.read(lambda tx: access.owner_of(tx, session)) if session.owner_id else db.caller
        own: list[Tool] = []
        if session.workspace:
            scope = ToolContext(
                Path(session.workspace), self.settings, self.processes, session.id, 0, _never_called
            )
            scope = replace(
                scope,
                sandbox=await self.sandboxes.of(db, session),
                may_leave_sandbox=access.sandbox_floor(owner) == "off",
            )
            if turn:
                scope = replace(
                    scope,
                    run_id=turn.journal.run.id,
                    wrote=turn.files.will_write,
                    require_approved=turn.bindings.require_unchanged,
                    environment=turn.environment,
                    warn=turn.warn_for_good,
                )
            own += workspace_tools(scope)
        served = await self.mcp.tools()
        history = history_tools(db, session.id)
        return [*access.granted_tools(owner, own), *history, *access.granted_tools(owner, served)]

    async def _setup(self, db: Database, session: Session, tools: list[Tool]) -> Setup:
        own = await instructions_of(db, session)
        instructions = await asyncio.to_thread(instructions_for, session.workspace, own, self.settings.data)
        specs = tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools)
        return Setup(with_instructions(instructions, tools), specs)


async def _never_called(path: Path) -> None:
    raise AssertionError("Tools that are only described write nothing.")
