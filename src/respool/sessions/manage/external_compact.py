"""Asking an external agent to compact its own conversation."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from respool.agents.external.agent import ExternalAgent, closing_within
from respool.agents.external.driver import AgentError, ConversationLost, Position
from respool.agents.protocol import Summary
from respool.agents.registry import driver_of
from respool.context.view import Context
from respool.errors import InvalidRequest
from respool.history.approvals import Answer, Approval
from respool.history.entries import Compaction, Message, UserMessage
from respool.history.ids import ItemIds, new_uid, now
from respool.history.parts import ToolCall
from respool.history.runs import Status
from respool.history.sessions import Session
from respool.history.usage import Charge
from respool.models.draft import Draft
from respool.sessions.core.pricing import priced
from respool.sessions.core.workspaces import allowed_workspace
from respool.sessions.node.node import Runtime
from respool.sessions.runs.agent_position import AgentPosition
from respool.sessions.runs.external_agents import copy_of, opened
from respool.sessions.runs.external_turn import compaction_of
from respool.store.db.transaction import Transaction
from respool.store.tables import imports, ledger
from respool.tasks import uninterrupted


async def compacted_by_agent(
    runtime: Runtime, session: Session, context: Context, focus: str | None
) -> tuple[Compaction | None, str | None]:
    """The compaction if there was one, and the position after it.

    The agent works on a copy of its conversation, so a failure or a crash changes nothing.
    """
    product = driver_of(session.agent).product
    if not product.abilities.compaction:
        raise InvalidRequest(f"{product.title} cannot be asked to compact.", code="compaction_not_supported")
    if focus and not product.abilities.compaction_focus:
        raise InvalidRequest(f"{product.title} takes no `focus`.", param="focus", code="focus_not_supported")
    await allowed_workspace(runtime, session.workspace or "")
    copy = AgentPosition.read(await copy_of(runtime, session, session.position))
    if copy.resumable is None or copy.lacks_after is not None:
        return None, copy.stored()
    try:
        agent = await opened(runtime, session, copy.resumable)
    except ConversationLost:
        return None, None
    seconds = runtime.settings.stall_seconds
    async with (
        _billed(runtime, session, agent.position) as turn,
        closing_within(agent.driver, seconds, "compact") as driver,
    ):
        ending = await ExternalAgent(session.agent, driver, partial(driver.compact, focus)).run(turn)
    if ending.status is not Status.COMPLETED:
        raise AgentError(ending.message or f"{product.title} did not compact.", code="summary_failed")
    summary = turn.summary and replace(turn.summary, trigger="manual")
    compaction = await asyncio.to_thread(compaction_of, context, summary) if summary else None
    return compaction, AgentPosition(turn.position, None).stored()


@dataclass(slots=True)
class _Aside:
    """A turn outside any run. It has no entries and nobody to ask."""

    position: Position
    charges: list[Charge] = field(default_factory=list)
    summary: Summary | None = None

    def bill(self, charge: Charge) -> None:
        self.charges.append(replace(charge, purpose="summary"))

    async def bill_driven(self, charge: Charge) -> None:
        self.bill(charge)

    async def reach(self, position: Position) -> None:
        self.position = position

    async def compacted(self, summary: Summary) -> None:
        self.summary = summary

    async def approve(self, approval: Approval) -> Answer:
        return Answer(False, "No tool runs during a compaction.")

    async def steering(self, *, wait: bool = False) -> list[UserMessage]:
        return await asyncio.Future() if wait else []

    def draft(self) -> Draft:
        return Draft(ItemIds(new_uid()))

    def open_calls(self) -> tuple[ToolCall, ...]:
        return ()

    def add(self, *messages: Message) -> None: ...

    def warn(self, code: str, message: str) -> None: ...

    def check_limits(self) -> None: ...

    async def commit(self) -> None: ...

    async def begin(self, call_id: str) -> None: ...


@asynccontextmanager
async def _billed(runtime: Runtime, session: Session, position: Position) -> AsyncIterator[_Aside]:
    turn, since = _Aside(position), now()

    async def record() -> None:
        charges = [await priced(runtime.settings, charge) for charge in turn.charges]

        def write(tx: Transaction) -> None:
            ledger.record(tx, charges, session.id, None, session.agent)
            imports.note_driven(tx, session.agent, turn.position.session, since)

        await runtime.db.write(write)

    try:
        yield turn
    finally:
        await uninterrupted(record())
