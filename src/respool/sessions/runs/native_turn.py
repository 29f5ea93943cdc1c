"""The journal of a native run. It also takes steering, asks for approvals, and keeps its entries however it ends."""

import asyncio
from collections.abc import Callable, Sequence

from respool.context.view import Context
from respool.history import pairing
from respool.history.approvals import Answer, Approval, Stage
from respool.history.entries import Compaction, Edit, Entry, Message, Outcome, ToolResult, UserMessage
from respool.history.runs import Ending, Run, Status, new_queued_run
from respool.history.sessions import Session
from respool.models.request import Prefix
from respool.sessions.journal.journal import Journal
from respool.sessions.node.node import Runtime
from respool.sessions.runs import approvals
from respool.sessions.runs.file_changes import Tracker
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.tables import inbox, open_calls, runs, sessions


class NativeTurn(Journal):
    def __init__(
        self, runtime: Runtime, session: Session, run: Run, context: Context, prefix: Prefix
    ) -> None:
        limits = runtime.settings.limits.overridden_by(session.limits, run.limits)
        super().__init__(runtime, run, context, prefix, limits, session.agent)
        self.session = session
        self.files = Tracker(runtime, session, run.id, self.warn)
        # Input stays in the inbox until the transaction that makes its entry.
        self._handed_out: dict[int, UserMessage] = {}
        self._waits = 0
        self._was_left_waiting = run.status is Status.WAITING

    @property
    def is_parked(self) -> bool:
        return self._waits > 0 or self._was_left_waiting

    def add(self, *messages: Message) -> None:
        self._was_left_waiting &= not messages
        super().add(*messages)

    def hand_out(self, arrived: dict[int, UserMessage]) -> list[UserMessage]:
        self._handed_out |= arrived
        return list(arrived.values())

    async def steering(self, *, wait: bool = False) -> list[UserMessage]:
        async def probe() -> dict[int, UserMessage] | None:
            seen = max(self._handed_out, default=0)
            return await self._runtime.db.read(lambda tx: inbox.of(tx, self.run.id, seen)) or None

        arrived = await (self._runtime.feeds.until(self.session.id, probe) if wait else probe())
        return self.hand_out(arrived or {})

    async def approve(self, approval: Approval) -> Answer:
        settings = self._runtime.settings
        answer = await self._runtime.db.read(lambda tx: approvals.ruling(tx, settings, self.run, approval))
        if answer is None:
            with self.allowance.untimed():
                await self._ask(approval)
                answer = await self._answer_to(approval.call_id)
        self._was_left_waiting = False
        await self.files.open()
        return answer

    async def begin(self, call_id: str) -> None:
        await self.files.open()
        await self.commit(lambda tx: open_calls.start(tx, self.run.id, call_id))

    async def close_calls(self, if_started: Outcome) -> None:
        """Give each call that has no result its true outcome."""
        outcomes = {Stage.STARTED: if_started, Stage.DENIED: Outcome.DENIED}
        if calls := self.open_calls():
            stages = await self._runtime.db.read(lambda tx: open_calls.stages(tx, self.run.id))
            for call in calls:
                self.add(
                    pairing.close(
                        call, outcomes.get(stages.get(call.call_id, Stage.ASKED), Outcome.NOT_STARTED)
                    )
                )

    async def edit(self, edit: Edit, result: Callable[[Entry], Context]) -> None:
        if isinstance(edit, Compaction):
            await self.files.cut()  # its checkpoint needs the files as they are now
        await super().edit(edit, result)

    async def park(self) -> Ending:
        """Go on waiting, without an agent to act on the answer, until stopped or suspended."""
        return await asyncio.Future()

    async def finish(self, ending: Ending) -> None:
        if ending.status is not Status.COMPLETED:
            await self._runtime.processes.end_runs([self.run.id])
        await self.close_calls(Outcome.INTERRUPTED)
        await self.files.close()
        await super().finish(ending)

    def drop_unwritten(self, cause: Exception) -> None:
        if not isinstance(cause, StorageUnavailable):  # a tool's result is worth waiting for the disk
            super().drop_unwritten(cause)

    async def _ask(self, approval: Approval) -> None:
        """What is edited while the run waits is the user's work, unless another of its calls is still running."""
        await self.commit()
        stages = await self._runtime.db.read(lambda tx: open_calls.stages(tx, self.run.id))
        if all(
            stage is not Stage.STARTED or call_id == approval.call_id for call_id, stage in stages.items()
        ):
            await self.files.close()
        await self.commit(lambda tx: approvals.ask(tx, self.run, approval))

    async def _answer_to(self, call_id: str) -> Answer:
        def probe() -> asyncio.Future[Answer | None]:
            return self._runtime.db.read(lambda tx: open_calls.answer_to(tx, self.run.id, call_id))

        self._waits += 1
        try:
            return await self._runtime.feeds.until(self.session.id, probe)
        finally:
            self._waits -= 1

    def _write_messages(self, tx: Transaction, messages: Sequence[Message]) -> list[Entry]:
        written = {id(message) for message in messages}
        inbox.remove(tx, [row_id for row_id, message in self._handed_out.items() if id(message) in written])
        open_calls.close(tx, self.run.id, [each.call_id for each in messages if isinstance(each, ToolResult)])
        return super()._write_messages(tx, messages)

    def _write_ending(self, tx: Transaction, ending: Ending) -> tuple[Run, list[Entry]]:
        ended = super()._write_ending(tx, ending)
        open_calls.clear(tx, self.run.id)
        if inbox.count(tx, self.run.id):  # steering that came too late becomes the next run
            successor = runs.create(tx, new_queued_run(self.session.id, self.run.limits), is_urgent=True)
            inbox.hand_over(tx, self.run.id, successor.id)
        if ending.status is Status.INTERRUPTED:
            sessions.set_held(tx, self.session.id, True)
        return ended
