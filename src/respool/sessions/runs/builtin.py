"""Puts the built-in agent together for a run of any kind: its model, instructions, tools and window."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from respool.agents.builtin.loop import BuiltinAgent
from respool.agents.builtin.tool_runner import ToolRunner
from respool.agents.protocol import Turn
from respool.config import Settings
from respool.context import excerpts
from respool.context.budget import Meter, refuse_what_cannot_fit
from respool.context.view import Context
from respool.history.entries import Message
from respool.history.keys import Caller
from respool.history.parts import ToolCall
from respool.history.runs import Ending
from respool.history.sessions import BUILTIN, Session
from respool.models.client import Models
from respool.models.errors import ModelError
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Setup
from respool.processes.registry import Processes
from respool.sessions.compaction.compactor import Compactor
from respool.sessions.compaction.window import CompactionPolicy, Window, budget_for
from respool.sessions.core import access
from respool.sessions.core.run_settings import encode_settings, instructions_of
from respool.sessions.core.sandboxes import Sandboxes
from respool.sessions.journal.journal import Journal
from respool.sessions.runs.child_turn import ChildTurn
from respool.sessions.runs.children import Children
from respool.sessions.runs.kit import Kit
from respool.sessions.runs.native_turn import NativeTurn
from respool.store.db.database import Database
from respool.store.tables import runs
from respool.tools.base import Tool
from respool.tools.delegate import Delegate
from respool.tools.mcp import McpServers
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
    children: Children
    # The `schedule` tool if a session has it, by its owner's handle and the id of its run.
    scheduling: Callable[[Database, Session, int], list[Tool]]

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
            budget = budget_for(setup, profile.stated_window, self.settings.compaction, profile.input_cap)
            refuse_what_cannot_fit(Meter(context, budget))

    def result_cap(self, session: Session) -> int:
        """The bytes that a tool's result may take in a session's context, for a run that calls no model."""
        name = session.model or self.models.router.default_model
        window = None
        if name and session.agent == BUILTIN:
            window = self.models.profiles.known_window(self.models.router.route(name))
        meter = Meter(Context(), budget_for(Setup(), window, self.settings.compaction))
        return excerpts.result_cap(meter.room, calls=1)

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
        _, profile = model
        kit = await self._kit(journal.db, session, profile, turn)
        for name, problem in self.mcp.problems.items():
            journal.warn(
                f"mcp_unavailable:{name}", f"The tools of the MCP server {name} are missing. {problem}"
            )
        for notice in kit.warnings:
            journal.warn(notice.code, notice.message)
        run_child = partial(self.children.run, turn, partial(self._work_as_child, model, kit))
        tools = kit.tools(journal.db, session.id, Delegate(run_child))
        setup = kit.setup(tools)
        await journal.db.write(lambda tx: runs.set_settings(tx, journal.run.id, encode_settings(setup)))
        return self.build(turn, journal, model, setup, tools, CompactionPolicy())

    async def setup_of(self, db: Database, session: Session, profile: Profile) -> Setup:
        """What a native session's next request would hold besides the conversation."""
        kit = await self._kit(db, session, profile, None)
        if session.child_of_id:
            return kit.for_child().setup(kit.tools(db, session.id, None))
        return kit.setup(kit.tools(db, session.id, Delegate(_never_called)))

    async def _work_as_child(self, model: tuple[Route, Profile], kit: Kit, turn: ChildTurn) -> Ending:
        """With the very tools of its parent's run, so it reaches nothing more, and its changes are that run's."""
        journal = turn.journal
        tools = kit.tools(journal.db, journal.run.session_id, None)
        setup = kit.for_child().setup(tools)
        await journal.commit(lambda tx: runs.set_settings(tx, journal.run.id, encode_settings(setup)))
        return await self.build(turn, journal, model, setup, tools, CompactionPolicy()).run(turn)

    async def _kit(self, db: Database, session: Session, profile: Profile, turn: NativeTurn | None) -> Kit:
        """Without a `turn`, its tools can only be described."""
        owner = await db.read(lambda tx: access.owner_of(tx, session)) if session.owner_id else db.caller
        scope = await self._scope(db, session, owner, turn)
        own = await instructions_of(db, session)
        served = await self.mcp.tools()
        kit = await asyncio.to_thread(
            Kit.gather, self.settings, session, owner, scope, own, served, profile.stated_window
        )
        run_id = turn.journal.run.id if turn else 0
        return replace(kit, lasting=self.scheduling(db.acting_for(owner), session, run_id))

    async def _scope(
        self, db: Database, session: Session, owner: Caller, turn: NativeTurn | None
    ) -> ToolContext | None:
        if session.workspace is None:
            return None
        scope = ToolContext(
            Path(session.workspace),
            self.settings,
            self.processes,
            session.id,
            0,
            _never_called,
            sandbox=await self.sandboxes.of(db, session),
            may_leave_sandbox=access.sandbox_floor(owner) == "off",
        )
        if turn is None:
            return scope
        return replace(
            scope,
            run_id=turn.journal.run.id,
            wrote=turn.files.will_write,
            require_approved=turn.bindings.require_unchanged,
            environment=turn.environment,
            warn=turn.warn_for_good,
        )


async def _never_called(*arguments: object) -> None:
    raise AssertionError("Tools that are only described do nothing.")
