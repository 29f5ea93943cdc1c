"""Puts a native run's agent together: its model, instructions and tools."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from respool.agents.builtin.loop import BuiltinAgent
from respool.agents.builtin.prompt import instructions_for
from respool.agents.builtin.tool_runner import ToolRunner
from respool.context import excerpts
from respool.context.budget import Meter
from respool.history.runs import Ending
from respool.history.sessions import Session
from respool.models.request import Request, Setup, ToolSpec
from respool.sessions.compaction.window import CompactingWindow, budget_for
from respool.sessions.core import access
from respool.sessions.core.run_settings import encode_settings
from respool.sessions.core.workspaces import allowed_workspace, undo_unfinished
from respool.sessions.node.node import Runtime
from respool.sessions.runs.external_turn import ExternalTurn, drive
from respool.sessions.runs.native_turn import NativeTurn
from respool.store.tables import blobs, keys, runs
from respool.tools.base import Tool
from respool.tools.builtin import Scope, workspace_tools
from respool.tools.history import history_tools
from respool.tools.toolbox import Toolbox


class _CommittingWindow(CompactingWindow):
    """Input is committed last of all before the model call, so that a compaction goes ahead of it."""

    async def fit(self) -> Request:
        request = await super().fit()
        await self._journal.commit()
        return request


async def carry_out(runtime: Runtime, turn: NativeTurn) -> Ending:
    if turn.session.owner_id:
        await _act_for_owner(runtime, turn)
    async with turn.allowance.timed():
        if workspace := turn.session.workspace:
            await allowed_workspace(runtime, workspace)
            await undo_unfinished(runtime, workspace)
        if not turn.is_parked:
            await turn.files.open()
        if isinstance(turn, ExternalTurn):
            return await drive(runtime, turn)
        agent = await _builtin_agent(runtime, turn)
        return await agent.run(turn)


async def builtin_setup(runtime: Runtime, session: Session) -> Setup:
    """What the built-in agent's next request would hold besides the conversation."""
    return await _setup(runtime, session, await _tools(runtime, session, 0, _never_called))


async def _act_for_owner(runtime: Runtime, turn: NativeTurn) -> None:
    """Its key's grants and funds may have changed since the run was queued."""
    keys.caller.set(await runtime.db.read(lambda tx: access.owner_of(tx, turn.session)))
    access.require_agent(turn.session.agent)
    turn.allowance.usd_left = await runtime.db.read(access.require_funds)


async def _builtin_agent(runtime: Runtime, turn: NativeTurn) -> BuiltinAgent:
    route = runtime.models.router.resolve(turn.session.model)
    profile = await runtime.models.profiles.of(route)
    tools = await _tools(runtime, turn.session, turn.run.id, turn.files.will_write)
    for name, problem in runtime.mcp.problems.items():
        turn.warn(f"mcp_unavailable:{name}", f"The tools of the MCP server {name} are missing. {problem}")
    setup = await _setup(runtime, turn.session, tools)
    await runtime.db.write(lambda tx: runs.set_settings(tx, turn.run.id, encode_settings(setup, {})))

    def result_cap(calls: int) -> int:
        budget = budget_for(setup, profile.window, runtime.settings.compaction)
        return excerpts.result_cap(Meter(turn.context, budget).room, calls)

    window = _CommittingWindow(runtime, turn, route, profile, setup)
    return BuiltinAgent(runtime.models, route, window, ToolRunner(Toolbox(tools), turn, result_cap))


async def _tools(
    runtime: Runtime, session: Session, run_id: int, will_write: Callable[[Path], Awaitable[None]]
) -> list[Tool]:
    tools: list[Tool] = []
    if session.workspace:
        scope = Scope(
            Path(session.workspace), runtime.settings, runtime.processes, session.id, run_id, will_write
        )
        tools += workspace_tools(scope)
    served: list[Tool] = [*await runtime.mcp.tools()]
    if session.owner_id:
        grants = (await runtime.db.read(lambda tx: keys.get(tx, session.owner_id))).grants
        tools, served = ([tool for tool in some if grants.allows_tool(tool.name)] for some in (tools, served))
    return [*tools, *history_tools(runtime.db, session.id), *served]


async def _never_called(path: Path) -> None:
    raise AssertionError("These tools were made only to be described.")


async def _setup(runtime: Runtime, session: Session, tools: list[Tool]) -> Setup:
    blob_id = session.instructions_blob_id
    own = await runtime.db.read(lambda tx: blobs.get(tx, blob_id).decode()) if blob_id else None
    instructions = await asyncio.to_thread(instructions_for, session.workspace, own, runtime.settings.data)
    return Setup(
        instructions, tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools)
    )
