"""Puts the built-in agent together for a run of any kind: its model, instructions, tools and window."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from respool import safe_json
from respool.agents.builtin.loop import BuiltinAgent
from respool.agents.builtin.prompt import instructions_for
from respool.agents.builtin.tool_runner import ToolRunner
from respool.agents.protocol import Turn
from respool.config import Settings
from respool.context.budget import Meter
from respool.context.view import Context
from respool.history.approvals import Approval
from respool.history.parts import ToolCall
from respool.history.sessions import BUILTIN, Session
from respool.models.client import Models
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Setup, ToolSpec
from respool.processes.registry import Processes
from respool.sessions.compaction.compactor import Compactor
from respool.sessions.compaction.window import CompactionPolicy, Window, budget_for
from respool.sessions.core import access
from respool.sessions.core.lookups import run_named
from respool.sessions.core.run_settings import encode_settings, instructions_of
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal.journal import Journal
from respool.sessions.runs.native_turn import NativeTurn
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import open_calls, runs, sessions
from respool.text import clean
from respool.tools.base import Tool, ToolError
from respool.tools.builtin import workspace_tools
from respool.tools.file_tools import preview_change
from respool.tools.history import history_tools
from respool.tools.mcp import McpServers
from respool.tools.scope import ToolContext
from respool.tools.toolbox import Toolbox
from respool.workspace import trees
from respool.workspace.blocking_store import load
from respool.workspace.patches import MAX_FILE_BYTES, MAX_FILE_STEPS, Matcher

# In a Response, calls of any other kind are its client's to answer.
_SERVED_KINDS = ("mcp", "withheld")


@dataclass(frozen=True, slots=True)
class Proposal:
    """The hunks of a diff that a call would make. They are withheld if the file may hold secrets."""

    patch: str | None = None
    is_withheld: bool = False


@dataclass(frozen=True, slots=True)
class BuiltinAgents:
    """Builds the built-in agent, and says what it would send."""

    settings: Settings
    models: Models
    mcp: McpServers
    processes: Processes
    compactor: Compactor

    async def model(self, name: str | None) -> tuple[Route, Profile]:
        route = self.models.router.resolve(name)
        return route, await self.models.profiles.of(route)

    def meter(self, context: Context, setup: Setup, window: int | None) -> Meter:
        return Meter(context, budget_for(setup, window, self.settings.compaction))

    def build(
        self,
        turn: Turn,
        journal: Journal,
        model: tuple[Route, Profile],
        setup: Setup,
        tools: list[Tool] | None,
        policy: CompactionPolicy,
    ) -> BuiltinAgent:
        """Without `tools`, every call is left for the run's client."""

        def runs_here(call: ToolCall) -> bool:
            return not journal.run.is_response or call.kind in _SERVED_KINDS

        route, profile = model
        window = Window(self.compactor, journal, route, profile, setup, policy)
        runner = None if tools is None else ToolRunner(Toolbox(tools), turn, window.result_cap, runs_here)
        return BuiltinAgent(self.models, route, window, runner)

    async def for_native(self, turn: NativeTurn) -> BuiltinAgent:
        """The agent with its session's settings, which are stored with the run."""
        journal, session = turn.journal, turn.session
        model = await self.model(session.model)
        tools = await self._tools(journal.db, session, journal.run.id, turn.files.will_write)
        for name, problem in self.mcp.problems.items():
            journal.warn(
                f"mcp_unavailable:{name}", f"The tools of the MCP server {name} are missing. {problem}"
            )
        setup = await self._setup(journal.db, session, tools)
        await journal.db.write(lambda tx: runs.set_settings(tx, journal.run.id, encode_settings(setup)))
        return self.build(turn, journal, model, setup, tools, CompactionPolicy())

    async def setup_of(self, db: Database, session: Session) -> Setup:
        """What a native session's next request would hold besides the conversation."""
        return await self._setup(db, session, await self._tools(db, session, 0, _never_called))

    async def proposed_change(
        self, db: Database, workspaces: Workspaces, run_uid: str, call_id: str
    ) -> Proposal:
        """What a call that waits for approval would do to a file.

        It has no patch if the call is no such change, if it would fail, or if the file is on another node.
        """

        def read(tx: Transaction) -> tuple[Session, Approval | None]:
            run = run_named(tx, run_uid)
            return sessions.get(tx, run.session_id), open_calls.pending_one(tx, run.id, call_id)

        session, asked = await db.read(read)
        is_here = session.agent == BUILTIN and session.node == db.node
        if not (asked and asked.tool in ("write", "edit") and is_here and session.workspace):
            return Proposal()
        folder = Path(await workspaces.require_allowed(db.caller, session))
        scope = ToolContext(folder, self.settings, self.processes, session.id, 0, _never_called)
        try:
            path, before, after = await preview_change(
                scope, asked.tool, safe_json.loads(clean(asked.arguments).encode())
            )
        except ToolError:
            return Proposal()
        if before and not await _may_be_shown(db, workspaces, session, path.relative_to(folder)):
            return Proposal(is_withheld=True)
        return Proposal(await asyncio.to_thread(_hunks, before, after))

    async def _tools(
        self, db: Database, session: Session, run_id: int, will_write: Callable[[Path], Awaitable[None]]
    ) -> list[Tool]:
        own: list[Tool] = []
        if session.workspace:
            scope = ToolContext(
                Path(session.workspace), self.settings, self.processes, session.id, run_id, will_write
            )
            own += workspace_tools(scope)
        served = await self.mcp.tools()
        owner = await db.read(lambda tx: access.owner_of(tx, session)) if session.owner_id else db.caller
        history = history_tools(db, session.id)
        return [*access.granted_tools(owner, own), *history, *access.granted_tools(owner, served)]

    async def _setup(self, db: Database, session: Session, tools: list[Tool]) -> Setup:
        own = await instructions_of(db, session)
        instructions = await asyncio.to_thread(instructions_for, session.workspace, own, self.settings.data)
        return Setup(
            instructions, tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools)
        )


async def _never_called(path: Path) -> None:
    raise AssertionError("Tools that are only described or rehearsed write nothing.")


async def _may_be_shown(db: Database, workspaces: Workspaces, session: Session, path: Path) -> bool:
    """Whether a file is known not to be ignored. Of one that no snapshot holds, that is not known."""

    def read(tx: Transaction) -> bool:
        digest = load(tx, snapshot.id)[1]
        for name in path.parts:
            node = trees.find(tx, digest, name) if digest else None
            if node is None or node.is_secret:
                return False
            digest = node.hash
        return bool(digest)

    snapshot = await workspaces.snapshot(db, session)
    return await db.read(read)


def _hunks(before: bytes, after: bytes) -> str | None:
    if max(len(before), len(after)) > MAX_FILE_BYTES:
        return None
    old, new = (data.decode(errors="replace") for data in (before, after))
    return "".join(Matcher(old, new, MAX_FILE_STEPS).hunks())
