"""Child sessions: each does one task for a call of its parent's run, with a fresh context."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from respool import tracing
from respool.config import Settings
from respool.context.view import Context
from respool.history.entries import AssistantMessage, Outcome, UserMessage, text_of
from respool.history.parts import Text
from respool.history.runs import INTERRUPTED, STOPPED, Ending, Run, Status, new_queued_run
from respool.history.sessions import Session, title_from
from respool.history.usage import Charge
from respool.models.request import Prefix
from respool.sessions.journal import heads
from respool.sessions.journal.journal import Journal, Journals
from respool.sessions.runs import planning
from respool.sessions.runs.child_turn import ChildRecord, ChildTurn
from respool.sessions.runs.live import LiveRun, LiveRuns
from respool.sessions.runs.native_turn import NativeTurn, close_calls
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import runs, sessions
from respool.tasks import uninterrupted
from respool.text import is_blank
from respool.tools.base import Output, ToolError

ChildWork = Callable[[ChildTurn], Awaitable[Ending]]


@dataclass(frozen=True, slots=True)
class Children:
    """Starts child sessions, and sees that none outlives the call that made it."""

    settings: Settings
    journals: Journals
    live: LiveRuns

    async def run(self, parent: NativeTurn, work: ChildWork, task: str, output: Output) -> None:
        """Have `work` do a task in a new child session, for the call that `parent` is answering."""
        call_id = parent.journal.open_calls()[0].call_id
        child: LiveRun | None = None

        async def start() -> None:
            nonlocal child
            message = UserMessage((Text(task),))
            session, run = await parent.journal.db.write(
                lambda tx: self._create(tx, parent, call_id, message)
            )
            output.write(f"[Child session ses_{session.uid}]\n")
            journal = Journal(
                self.journals, parent.journal.db, run, Context(), Prefix(), self.settings.limits
            )
            journal.work_for(parent.journal.run, parent.journal.limits)
            journal.add(message, *planning.notes(journal.context, is_planning=run.is_planning))
            turn = ChildTurn(journal, parent, call_id, task)
            tracing.current().queued(run.uid)
            child = self.live.start(turn, lambda: work(turn))

        parent.delegated_call_id = call_id
        try:
            await uninterrupted(start())
            assert child
            await child.settled()
        except asyncio.CancelledError:
            if child:
                child.stop(STOPPED)
                await uninterrupted(child.settled())
            raise
        finally:
            parent.delegated_call_id = None
            for notice in child.run.warnings if child else ():
                parent.journal.warn(notice.code, notice.message)
        _report(child, output)

    async def interrupt(self, db: Database, session: Session, run: Run) -> None:
        """End the run of a child whose server has gone. Its parent's call gets its outcome like any other."""
        parent = await db.read(lambda tx: runs.get(tx, session.child_of_run_id or run.id))
        journal = Journal(
            self.journals, db, run, *await self.journals.contexts.at(run.end_id), self.settings.limits
        )
        journal.work_for(parent, journal.limits)
        record = ChildRecord(journal)

        async def close() -> Ending:
            if run.end_id != run.start_id and not journal.open_calls():
                # A model call was under way, and what that used was never reported.
                journal.bill(Charge(run.model))
            await close_calls(record.journal, Outcome.UNKNOWN)
            return INTERRUPTED

        await self.live.start(record, close).settled()

    def _create(
        self, tx: Transaction, parent: NativeTurn, call_id: str, task: UserMessage
    ) -> tuple[Session, Run]:
        parent_run, most = parent.journal.run, self.settings.tools.max_children
        siblings = sessions.children(tx, parent_run.session_id)
        if sum(each.child_of_run_id == parent_run.id for each in siblings) >= most:
            raise ToolError(
                f"This turn has had as many child sessions as it may: {most}. Do the task yourself."
            )
        session = sessions.create(
            tx,
            "native",
            title=title_from([task]),
            child_of_id=parent_run.session_id,
            child_of_run_id=parent_run.id,
            child_of_call_id=call_id,
            **{name: getattr(parent.session, name) for name in sessions.SETTINGS},
        )
        run = replace(new_queued_run(session.id, None), status=Status.RUNNING, model=parent_run.model)
        run = runs.create(tx, replace(run, is_planning=parent.is_planning, end_user=parent_run.end_user))
        heads.give_to_run(tx, session, run.id)
        return session, run


def _report(child: LiveRun, output: Output) -> None:
    """The child's last words are its answer. If it did not finish, they are what it had come to."""
    steps = (
        each for each in reversed(child.turn.journal.context.messages) if isinstance(each, AssistantMessage)
    )
    last = next(steps, None)
    words = text_of(last) if last else ""
    output.write("(It gave no answer.)" if is_blank(words) else words)
    if child.run.code:
        raise ToolError(f"The child session did not finish, and may have done a part. {child.run.message}")
