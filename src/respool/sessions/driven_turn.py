"""The journal of an external agent's run. It also keeps the agent's own position."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from respool.agents.driver import Position
from respool.agents.protocol import Summary
from respool.context.view import Context
from respool.history.approvals import Answer, Approval
from respool.history.entries import Entry, Message
from respool.history.ids import now
from respool.history.runs import Ending, Run, Status
from respool.history.sessions import BUILTIN, Session
from respool.history.usage import Charge
from respool.models.request import Prefix
from respool.sessions.driven_records import compaction_of
from respool.sessions.places import Place
from respool.sessions.pricing import priced
from respool.sessions.runtime import Runtime
from respool.sessions.turn import NativeTurn
from respool.store import imports, open_calls, sessions
from respool.store.transaction import Transaction
from respool.tasks import uninterrupted


class ExternalTurn(NativeTurn):
    """Until the agent's mark moves, its conversation counts as lacking this run's entries."""

    def __init__(
        self, runtime: Runtime, session: Session, run: Run, context: Context, prefix: Prefix
    ) -> None:
        super().__init__(runtime, session, run, context, prefix)
        self.place = Place.read(session.position)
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

    async def start_at(self, place: Place) -> None:
        """Commit the input, with the conversation that it is about to go to."""
        self.place = self._start = place
        self._driven_since = now()
        await self._store_place()

    async def reach(self, position: Position) -> None:
        if position != self.position:
            has_moved = position.mark != (self.position and self.position.mark)
            self.place = Place(position, None if has_moved else self.place.lacks_after)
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
