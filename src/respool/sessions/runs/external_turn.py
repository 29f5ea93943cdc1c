"""The journal of an external agent's run. It also keeps the agent's own position."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from respool.agents.external.agent import ExternalAgent, recovered
from respool.agents.external.driver import AgentError, ConversationLost, Driver, Position
from respool.agents.protocol import Summary
from respool.agents.registry import driver_of, settings_of
from respool.context.handover import handover, transcript_within
from respool.context.view import Context
from respool.history.approvals import Answer, Approval
from respool.history.entries import Compaction, Entry, Message, UserMessage, images
from respool.history.ids import now
from respool.history.parts import Text
from respool.history.runs import Ending, Run, Status
from respool.history.sessions import BUILTIN, Session
from respool.history.usage import Charge
from respool.models.request import Prefix
from respool.sessions.core.pricing import priced
from respool.sessions.node.node import Runtime
from respool.sessions.runs.agent_position import AgentPosition
from respool.sessions.runs.external_agents import Opened, keep, launch_for, opened
from respool.sessions.runs.native_turn import NativeTurn
from respool.store.db.transaction import Transaction
from respool.store.tables import imports, open_calls, sessions
from respool.tasks import uninterrupted

_STAND_IN_TOKENS = 4000
_STAND_IN = "(The agent does not show its summary. An abridged transcript stands in for it.)\n\n"


def compaction_of(context: Context, summary: Summary) -> Compaction:
    """Its token counts are estimates. This blocks for as long as the context is large."""
    recent = range(context.recent_from, len(context.items))
    inputs = [index for index in recent if isinstance(context.messages[index], UserMessage)]
    kept = inputs[-summary.kept_inputs :] if summary.kept_inputs else []
    keep_from = kept[0] if kept else len(context.items)
    covered = [item.entry_id or 0 for item in context.items[context.recent_from : keep_from]]
    through_id = max(covered, default=context.compaction.through_id if context.compaction else 0)
    text = summary.text or _STAND_IN + transcript_within(context.messages[:keep_from], _STAND_IN_TOKENS)[0]
    made = Compaction(
        summary.trigger, "summary", through_id, through_id, text, tokens_before=context.weight.tokens
    )
    return replace(made, tokens_after=context.compacted(0, made, {}).weight.tokens)


class ExternalTurn(NativeTurn):
    """Until the agent's mark moves, its conversation counts as lacking this run's entries."""

    def __init__(
        self, runtime: Runtime, session: Session, run: Run, context: Context, prefix: Prefix
    ) -> None:
        super().__init__(runtime, session, run, context, prefix)
        self.place = AgentPosition.read(session.position)
        if self.place.lacks_after is None and run.end_id == run.start_id:
            self.place = replace(self.place, lacks_after=run.start_id or 0)
        self._start = self.place
        self._driven_since: int | None = None
        self._is_compacting = False

    @property
    def position(self) -> Position | None:
        return self.place.position

    @property
    def is_parked(self) -> bool:
        """The agent's request dies with its process, so a restart interrupts a run that waits."""
        return False

    async def start_at(self, place: AgentPosition) -> None:
        """Commit the input, with the conversation that it is about to go to."""
        self.place = self._start = place
        self._driven_since = now()
        await self._store_place()

    async def reach(self, position: Position) -> None:
        if position != self.position:
            has_moved = position.mark != (self.position and self.position.mark)
            self.place = AgentPosition(position, None if has_moved else self.place.lacks_after)
            await self._store_place()

    async def bill_driven(self, charge: Charge) -> None:
        async def price_and_bill() -> None:
            self.bill(await priced(self._runtime.settings, charge))

        await uninterrupted(price_and_bill())

    async def compacted(self, summary: Summary) -> None:
        await uninterrupted(self._compacted(summary))

    async def approve(self, approval: Approval) -> Answer:
        try:
            return await super().approve(approval)
        except asyncio.CancelledError:  # the agent has taken its request back
            await self.commit(lambda tx: open_calls.close(tx, self.run.id, [approval.call_id]))
            raise

    async def finish(self, ending: Ending) -> None:
        if ending.status is Status.COMPLETED:  # a slash command may leave no trace in its conversation
            self.place = replace(self.place, lacks_after=None if self.place.resumable else 0)
        else:
            await self._runtime.drivers.end(self.session.id)
        await super().finish(ending)

    async def _compacted(self, summary: Summary) -> None:
        """No agent can be cut inside a turn, so the checkpoint before a compaction names the turn's start."""
        self._is_compacting = True
        try:
            await self._store_place()
            context = self.context
            compaction = await asyncio.to_thread(compaction_of, context, summary)
            await self.edit(compaction, lambda entry: self.context.compacted(entry.id, compaction, {}))
        finally:
            self._is_compacting = False
        await self._store_place()

    async def _store_place(self) -> None:
        await self.commit(lambda tx: None)

    def _write_messages(self, tx: Transaction, messages: Sequence[Message]) -> list[Entry]:
        place = self._start if self._is_compacting else self.place
        sessions.update(tx, self.session.id, position=place.stored())
        if self._driven_since and self.position:
            imports.note_driven(tx, self.session.agent, self.position.session, self._driven_since)
        return super()._write_messages(tx, messages)


def turn_for(runtime: Runtime, session: Session, run: Run, context: Context, prefix: Prefix) -> NativeTurn:
    kind = NativeTurn if session.agent == BUILTIN else ExternalTurn
    return kind(runtime, session, run, context, prefix)


async def drive(runtime: Runtime, turn: ExternalTurn) -> Ending:
    earlier, given = turn.context, turn.staged[:]
    await turn.commit()  # watchers see the input while the agent starts
    agent, lacks_after = await _open(runtime, turn)
    driver = agent.driver
    try:
        await turn.start_at(AgentPosition(agent.position, lacks_after))
        message = await _message(runtime, turn, driver, earlier, given)
        ending = await ExternalAgent(turn.session.agent, driver, partial(driver.prompt, message)).run(turn)
    except BaseException:
        await uninterrupted(driver.close())
        raise
    if ending.status is Status.COMPLETED and turn.position:
        keep(runtime, turn.session, driver, turn.position)
    return ending


async def recover_position(runtime: Runtime, turn: ExternalTurn) -> None:
    """The server died in this run, and took the agent with it."""
    with suppress(AgentError):  # the next run says that it is no longer installed
        launch = await launch_for(runtime, turn.session)
        if position := await recovered(driver_of(turn.session.agent), launch, turn.position):
            await turn.reach(position)


async def _open(runtime: Runtime, turn: ExternalTurn) -> tuple[Opened, int]:
    """Also returns the entry behind which its conversation lacks our history."""
    position = turn.place.resumable
    try:
        agent = await opened(runtime, turn.session, position)
    except ConversationLost as error:
        turn.warn("conversation_lost", f"{error.message} It goes on in a new conversation.")
        return await opened(runtime, turn.session, None), 0
    if position and agent.position.mark != position.mark:
        message = (
            f"{agent.driver.product.title}'s own conversation holds turns that this history does not show."
        )
        turn.warn("agent_moved_on", message)
    return agent, (turn.place.lacks_after or 0) if position else 0


async def _message(
    runtime: Runtime, turn: ExternalTurn, driver: Driver, earlier: Context, given: list[Message]
) -> UserMessage:
    title = driver.product.title
    parts = tuple(part for each in given if isinstance(each, UserMessage) for part in each.parts)
    if images(UserMessage(parts)) and not driver.product.abilities.images:
        raise AgentError(f"{title} takes no images.", code="images_not_supported")
    tokens = settings_of(runtime.settings, turn.session.agent).handover_tokens
    lacking = await asyncio.to_thread(handover, earlier, turn.place.lacks_after or 0, tokens)
    if lacking is None:
        return UserMessage(parts)
    form = (
        f"a transcript that was abridged to about {tokens} tokens" if lacking.is_abridged else "a transcript"
    )
    turn.warn("handed_over", f"{title} was given the history that it lacked as {form}.")
    return UserMessage((Text(lacking.text), *parts))
