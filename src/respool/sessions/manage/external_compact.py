"""Asking an external agent to compact its own conversation."""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial

from respool.agents.external.agent import ExternalAgent, closing_within
from respool.agents.external.driver import AgentError, ConversationLost
from respool.agents.protocol import NoProgress, Position, Summary
from respool.agents.registry import driver_of
from respool.config import Settings
from respool.config.limits import Limits
from respool.context.handover import unseen
from respool.errors import InvalidRequest
from respool.history.approvals import Answer, Approval
from respool.history.entries import Compaction, Message, UserMessage
from respool.history.ids import ItemIds, new_uid, now
from respool.history.parts import ToolCall
from respool.history.runs import Notice, Status
from respool.history.sessions import Session
from respool.history.usage import Charge
from respool.models.client import Calling, unrecorded
from respool.models.draft import Draft
from respool.sessions.core.limits import RunLimits
from respool.sessions.core.pricing import priced
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.manage.context_preview import ContextPreview
from respool.sessions.runs import own_commands
from respool.sessions.runs.agent_position import AgentPosition
from respool.sessions.runs.external_agents import ExternalAgents
from respool.sessions.runs.external_turn import compaction_of
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import imports, ledger
from respool.tasks import uninterrupted


def forecast_warnings(settings: Settings, session: Session, focus: str | None) -> list[Notice]:
    """What a dry run has to say, since only the agent knows what it would do."""
    product = driver_of(settings, session.agent).product
    warnings = [Notice("no_forecast", f"{product.title} compacts in its own way, so there is no forecast.")]
    if focus and not product.abilities.compaction_focus:
        warnings.append(Notice("focus_not_supported", _no_focus(product.title)))
    return warnings


def _no_focus(title: str) -> str:
    return f"{title} takes no focus for a compaction. Leave it out."


async def compacted_by_agent(
    db: Database, agents: ExternalAgents, workspaces: Workspaces, seen: ContextPreview, focus: str | None
) -> tuple[Compaction | None, str | None, list[Notice]]:
    """The compaction if there was one, the position after it, and warnings, such as why there was none.

    The agent works on a copy of its conversation, so a failure or a crash changes nothing.
    A person's own commands that it has yet to hear of stay whole, for its next turn.
    """
    session = seen.session
    product = driver_of(agents.settings, session.agent).product
    if not product.abilities.compaction:
        raise InvalidRequest(f"{product.title} cannot be asked to compact.", code="compaction_not_supported")
    if focus and not product.abilities.compaction_focus:
        raise InvalidRequest(_no_focus(product.title), param="focus", code="focus_not_supported")
    await workspaces.require_allowed(db.caller, session)
    copy = AgentPosition.read(await agents.copy(db, session, session.position))
    cause = f"{product.title} has not been given all of this history yet"
    behind = [Notice("agent_behind", f"{cause}, so it cannot compact it. Send a message first.")]
    context = seen.meter.context
    lacking = [] if copy.lacks_after is None else unseen(context, copy.lacks_after)
    if copy.resumable is None or not own_commands.are_all(lacking):
        return None, copy.stored(), behind if session.head_id else []
    try:
        agent = await agents.open(db, session, copy.resumable)
    except ConversationLost:
        return None, None, behind
    turn = _CompactionTurn(agent.position)
    try:
        async with closing_within(agent.driver, agents.settings.stall_seconds, "compact") as driver:
            ending = await ExternalAgent(session.agent, driver, partial(driver.compact, focus)).run(turn)
    finally:
        await uninterrupted(_record_charges(db, agents.settings, session, turn))
    if ending.status is not Status.COMPLETED:
        raise AgentError(ending.message or f"{product.title} did not compact.", code="summary_failed")
    position = AgentPosition(turn.position, copy.lacks_after).stored()
    if turn.summary is None:
        return None, position, turn.journal.failures
    summary = replace(turn.summary, trigger="manual")
    return await asyncio.to_thread(compaction_of, context, summary, len(lacking)), position, []


@dataclass(slots=True)
class _NoJournal:
    """Outside a run, nothing that the agent says is kept, except why it did not compact."""

    failures: list[Notice] = field(default_factory=list)
    limits: RunLimits = field(default_factory=lambda: RunLimits(Limits()))
    calling: Calling = unrecorded

    progress = NoProgress()

    def add(self, *messages: Message) -> None: ...

    def bill(self, charge: Charge) -> None: ...

    def warn(self, code: str, message: str) -> None:
        if code == "compaction_failed":
            self.failures.append(Notice(code, message))

    def check_limits(self) -> None: ...

    async def commit(self) -> None: ...

    def open_calls(self) -> tuple[ToolCall, ...]:
        return ()


@dataclass(slots=True)
class _CompactionTurn:
    """A turn outside any run. It has no entries and nobody to ask."""

    position: Position
    since: int = field(default_factory=now)
    charges: list[Charge] = field(default_factory=list)
    summary: Summary | None = None
    journal: _NoJournal = field(default_factory=_NoJournal)
    is_planning: bool = False

    async def bill(self, charge: Charge) -> None:
        self.charges.append(replace(charge, purpose="summary"))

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

    async def begin(self, call_id: str) -> None: ...


async def _record_charges(db: Database, settings: Settings, session: Session, turn: _CompactionTurn) -> None:
    def write(tx: Transaction) -> None:
        ledger.record(tx, charges, session.id, None, session.agent)
        imports.note_driven(tx, session.agent, turn.position.session, turn.since)

    charges = [await priced(settings, charge) for charge in turn.charges]
    await db.write(write)
