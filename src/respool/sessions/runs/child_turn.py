"""The turn of a child session, which acts through its parent's run."""

from collections.abc import Sequence
from dataclasses import replace

from respool.history.approvals import Answer, Approval
from respool.history.entries import Message, Outcome, ToolResult, UserMessage
from respool.history.runs import Ending
from respool.models.draft import Draft
from respool.sessions.journal.journal import Journal
from respool.sessions.runs.native_turn import NativeTurn, close_calls
from respool.store.db.transaction import Transaction
from respool.store.tables import open_calls
from respool.text import one_line
from respool.tools.base import Output
from respool.tools.delegate import Delegate

_LINE_LENGTH = 160


class ChildRecord:
    """Ends a child's run. This is all that is left to do for one whose server has gone."""

    is_parked = False

    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    async def finish(self, ending: Ending) -> None:
        await close_calls(self.journal, Outcome.INTERRUPTED)
        await self.journal.finish(ending, lambda tx: open_calls.clear(tx, self.journal.run.id))


class ChildTurn(ChildRecord):
    """What a child's agent works with. Only its entries are its own: every call is put to the parent's run.

    That run's watchers see the child's steps as the output of the call `call_id`.
    """

    def __init__(self, journal: Journal, parent: NativeTurn, call_id: str, task: str) -> None:
        super().__init__(journal)
        self._parent = parent
        self._asker = f"A child session asks this, for the task: {one_line(task, _LINE_LENGTH)}"
        self._steps = Output(lambda steps: parent.journal.progress.printed(call_id, Delegate.name, steps))
        self._steps.write(f"A child session works on: {one_line(task, _LINE_LENGTH)}\n")
        journal.on_write.append(self._clear_written)

    def draft(self) -> Draft:
        return self.journal.draft(lambda part, piece: part.kind in ("text", "refusal"))

    async def steering(self, *, wait: bool = False) -> list[UserMessage]:
        """None: it is for the parent, which takes it once the child has answered."""
        return []

    async def approve(self, approval: Approval) -> Answer:
        await self.journal.commit()
        subject = one_line(approval.command or approval.arguments, _LINE_LENGTH)
        self._steps.write(f"{approval.tool} {subject}\n")
        text = "\n\n".join(filter(None, (self._asker, approval.text)))
        return await self._parent.approve(replace(approval, text=text))

    async def begin(self, call_id: str) -> None:
        await self.journal.commit(lambda tx: open_calls.start(tx, self.journal.run.id, call_id))

    def _clear_written(self, tx: Transaction, messages: Sequence[Message]) -> None:
        """A call that gets its result is no longer open, nor is the parent's question about it."""
        answered = [each.call_id for each in messages if isinstance(each, ToolResult)]
        for run in (self.journal.run, self._parent.journal.run):
            open_calls.close(tx, run.id, answered)
