"""The turn of an external agent: open its conversation, tell it what it lacks, and keep track of where it is."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from respool import tracing
from respool.agents.external.agent import ExternalAgent, recovered
from respool.agents.external.driver import SLASH_COMMAND, AgentError, ConversationLost, Driver
from respool.agents.protocol import Position, Summary
from respool.agents.registry import driver_of, settings_of
from respool.context.handover import handover, transcript_within, unseen
from respool.context.view import Context
from respool.errors import InvalidRequest
from respool.history.approvals import Answer, Approval
from respool.history.entries import Compaction, Message, UserMessage, images, text_of
from respool.history.ids import now
from respool.history.parts import Text
from respool.history.runs import Ending, Status
from respool.history.usage import Charge
from respool.models.draft import Draft
from respool.sessions.core.pricing import priced
from respool.sessions.core.spending import Estimate
from respool.sessions.runs import own_commands
from respool.sessions.runs.agent_position import AgentPosition
from respool.sessions.runs.external_agents import ExternalAgents, Opened
from respool.sessions.runs.native_turn import NativeTurn
from respool.sessions.runs.untold import untold
from respool.store.db.transaction import Transaction
from respool.store.tables import imports, open_calls, sessions
from respool.tasks import uninterrupted

_STAND_IN_TOKENS = 4000
_STAND_IN = "(The agent does not show its summary. An abridged transcript stands in for it.)\n\n"


class ExternalTurn:
    """A native turn, with the agent's own position stored in each of its commits.

    Until the agent's mark moves, its conversation counts as lacking this run's entries.
    """

    # The agent's request for approval dies with its process, so a restart interrupts a run that waits.
    is_parked = False

    def __init__(self, native: NativeTurn, agents: ExternalAgents) -> None:
        self.journal = native.journal
        self._native = native
        self._session = native.session
        self._agents = agents
        self._place = AgentPosition.read(self._session.position)
        run = self.journal.run
        if self._place.lacks_after is None and run.end_id == run.start_id:
            self._place = replace(self._place, lacks_after=run.start_id or 0)
        self._start = self._place
        self._driven_since: int | None = None
        self._is_compacting = False
        self._is_handover_put_off = False
        self.journal.on_write.append(self._write_position)

    async def drive(self) -> Ending:
        """Give the staged input to the agent, and record its turn."""
        earlier, given = self.journal.context, self.journal.staged[:]
        await self.journal.commit()  # watchers see the input while the agent starts
        await self.journal.billing.reserve(Estimate(self.journal.run.model))
        agent, lacks_after = await self._open()
        driver = agent.driver
        try:
            self._place = self._start = AgentPosition(agent.position, lacks_after)
            self._driven_since = now()
            await self._store_position()
            message = await self._message(driver, earlier, given)
            ending = await ExternalAgent(self._session.agent, driver, partial(driver.prompt, message)).run(
                self
            )
        except BaseException:
            await uninterrupted(driver.close())
            raise
        if ending.status is Status.COMPLETED and self.position:
            await uninterrupted(self._agents.keep(self._session, driver, self.position))
        return ending

    async def recover_position(self) -> None:
        """The server died in this run, and took the agent with it."""
        with suppress(AgentError, InvalidRequest):  # the next run says that it is no longer there
            launch = await self._agents.launch(self.journal.db, self._session)
            kind = driver_of(self._agents.settings, self._session.agent)
            if position := await recovered(kind, launch, self.position):
                await self.reach(position)

    @property
    def position(self) -> Position | None:
        return self._place.position

    @property
    def is_planning(self) -> bool:
        return self._native.is_planning

    async def reach(self, position: Position) -> None:
        if position != self.position:
            has_moved = position.mark != (self.position and self.position.mark)
            self._place = AgentPosition(
                position, self._still_lacking() if has_moved else self._place.lacks_after
            )
            await self._store_position()

    def draft(self) -> Draft:
        return self.journal.draft()

    async def steering(self, *, wait: bool = False) -> list[UserMessage]:
        return await self._native.steering(wait=wait)

    async def begin(self, call_id: str) -> None:
        await self._native.begin(call_id)

    async def approve(self, approval: Approval) -> Answer:
        try:
            return await self._native.approve(approval)
        except asyncio.CancelledError:  # the agent has taken its request back
            await self.journal.commit(
                lambda tx: open_calls.close(tx, self.journal.run.id, [approval.call_id])
            )
            raise

    async def bill(self, charge: Charge) -> None:
        async def price_and_bill() -> None:
            self.journal.bill(await priced(self._agents.settings, charge))
            tracing.current().used(self.journal.charges[-1:])
            await self.journal.billing.reserve_in_flight()

        await uninterrupted(price_and_bill())

    async def compacted(self, summary: Summary) -> None:
        await uninterrupted(self._compacted(summary))

    async def finish(self, ending: Ending) -> None:
        if ending.status is Status.COMPLETED:  # a slash command may leave no trace in its conversation
            self._place = replace(
                self._place, lacks_after=self._still_lacking() if self._place.resumable else 0
            )
        else:
            await self._agents.end(self._session.id)
        await self._native.finish(ending)

    def _still_lacking(self) -> int | None:
        """`lacks_after`, once the agent has this turn's input."""
        return self._place.lacks_after if self._is_handover_put_off else None

    async def _open(self) -> tuple[Opened, int]:
        """Also returns the entry behind which its conversation lacks our history."""
        db, position = self.journal.db, self._place.resumable
        try:
            agent = await self._agents.open(db, self._session, position)
        except ConversationLost as error:
            self.journal.warn("conversation_lost", f"{error.message} It goes on in a new conversation.")
            return await self._agents.open(db, self._session, None), 0
        if position is None:
            return agent, 0
        if agent.position.mark != position.mark:
            title = agent.driver.product.title
            message = f"{title}'s own conversation holds turns that this history does not show."
            self.journal.warn("agent_moved_on", message)
        return agent, self._place.lacks_after or 0

    async def _message(self, driver: Driver, earlier: Context, given: list[Message]) -> UserMessage:
        title = driver.product.title
        inputs = [each for each in given if isinstance(each, UserMessage)]
        parts = tuple(part for each in inputs for part in each.parts)
        is_command = bool(SLASH_COMMAND.match(text_of(UserMessage(parts))))
        is_alone = is_command and not driver.product.takes_notes
        if is_alone:
            parts = tuple(part for each in inputs if each.role == "user" for part in each.parts)
        elif not driver.product.takes_notes:
            through_id = self._place.lacks_after or 0
            parts = (
                *await asyncio.to_thread(untold, earlier, through_id, is_planning=self.is_planning),
                *parts,
            )
        if images(UserMessage(parts)) and not driver.product.abilities.images:
            raise AgentError(f"{title} takes no images.", code="images_not_supported")
        tokens = settings_of(self._agents.settings, self._session.agent).handover_tokens
        lacking = await asyncio.to_thread(handover, earlier, self._place.lacks_after or 0, tokens)
        if lacking is None:
            return UserMessage(parts)
        if is_alone:
            self._is_handover_put_off = True
            return UserMessage(parts)
        abridged = f" that was abridged to about {tokens} tokens" if lacking.is_abridged else ""
        if abridged or not own_commands.are_all(unseen(earlier, self._place.lacks_after or 0)):
            self.journal.warn(
                "handed_over", f"{title} was given the history that it lacked as a transcript{abridged}."
            )
        if is_command:  # an agent knows one only at the start
            return UserMessage((*parts, Text(lacking.text)))
        return UserMessage((Text(lacking.text), *parts))

    async def _compacted(self, summary: Summary) -> None:
        """No agent can be cut inside a turn, so the checkpoint before a compaction names the turn's start."""
        self._is_compacting = True
        try:
            await self._store_position()
            compaction = await asyncio.to_thread(compaction_of, self.journal.context, summary)
            tracing.current().compacted(compaction)
            await self.journal.edit(compaction)
        finally:
            self._is_compacting = False
        await self._store_position()

    async def _store_position(self) -> None:
        await self.journal.commit(lambda tx: None)

    def _write_position(self, tx: Transaction, messages: Sequence[Message]) -> None:
        place = self._start if self._is_compacting else self._place
        sessions.update(tx, self._session.id, position=place.stored())
        if self._driven_since and self.position:
            imports.note_driven(tx, self._session.agent, self.position.session, self._driven_since)


def compaction_of(context: Context, summary: Summary, unseen_count: int = 0) -> Compaction:
    """An external agent's compaction, as we store it. Its token counts are estimates. This blocks.

    It does not cover the last `unseen_count` messages, which the agent has yet to be given.
    """
    recent = range(context.recent_from, len(context.items) - unseen_count)
    inputs = [index for index in recent if isinstance(context.messages[index], UserMessage)]
    kept = inputs[-summary.kept_inputs :] if summary.kept_inputs else []
    keep_from = kept[0] if kept else recent.stop
    covered = [item.entry_id or 0 for item in context.items[context.recent_from : keep_from]]
    through_id = max(covered, default=context.compaction.through_id if context.compaction else 0)
    text = summary.text or _STAND_IN + transcript_within(context.messages[:keep_from], _STAND_IN_TOKENS)[0]
    made = Compaction(
        summary.trigger, "summary", through_id, through_id, text, tokens_before=context.weight.tokens
    )
    return replace(made, tokens_after=context.compacted(0, made, {}).weight.tokens)
