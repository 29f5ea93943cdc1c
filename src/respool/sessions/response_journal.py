"""The journal of a Response. Unless it completes, the head stays at its parent: a retry neither forks nor doubles."""

from respool.context.view import Context
from respool.history import pairing
from respool.history.entries import Message, Outcome
from respool.history.runs import Ending, Run, Status
from respool.models.draft import Draft, DraftPart, Listener, ignore
from respool.models.request import Prefix
from respool.sessions.journal import Journal
from respool.sessions.runtime import Runtime
from respool.store import ledger


class ResponseJournal(Journal):
    def __init__(
        self, runtime: Runtime, run: Run, context: Context, prefix: Prefix, listener: Listener = ignore
    ) -> None:
        super().__init__(runtime, run, context, prefix, runtime.settings.limits)
        self.added: list[Message] = []
        self.base_id = context.tip_id
        self._listener = listener

    def add(self, *messages: Message) -> None:
        super().add(*messages)
        self.added += messages

    async def finish(self, ending: Ending) -> None:
        if ending.status is not Status.COMPLETED:
            if not self.charges:
                self.staged.clear()  # input that never reached a model is its caller's to send again
            self.add(*(pairing.close(call, Outcome.NOT_STARTED) for call in pairing.open_calls(self.staged)))
        await super().finish(ending)

    def drop_unwritten(self, cause: Exception) -> None:
        super().drop_unwritten(cause)
        self.added.clear()

    def _hear(self, part: DraftPart, piece: str) -> None:
        super()._hear(part, piece)
        self._listener(part, piece)

    def _head_for(self, tip_id: int | None, *, is_edit: bool = False) -> int | None:
        """An edit that comes before all of the run's input stays, whatever becomes of the run."""
        return tip_id if is_edit and self.context.tip_id == self.base_id else self.base_id

    def _keeps_entries(self, ending: Ending) -> bool:
        return ending.status is Status.COMPLETED

    def _move_past_edit(self, context: Context) -> None:
        self.context, self.base_id = context, self._head_for(context.tip_id, is_edit=True)


class UnstoredJournal(ResponseJournal):
    """For `store: false`. Only what the run cost is written, so its context cannot be edited."""

    def draft(self) -> Draft:
        return Draft(self._ids, self._listener)

    async def finish(self, ending: Ending) -> None:
        self.run = self.run.ended(ending)
        if self.charges:
            await self._runtime.db.write(
                lambda tx: ledger.record(tx, self.charges, None, None), is_vital=True
            )
