"""The turn of a native run: it takes steering, asks for approvals, and tracks the files that the run changes."""

import asyncio
from collections.abc import Callable, Sequence

from respool.config import Settings
from respool.history import pairing
from respool.history.approvals import Answer, Approval, Stage
from respool.history.entries import Message, Outcome, ToolResult, UserMessage
from respool.history.runs import Ending, Notice, Run, Status
from respool.history.sessions import BUILTIN, Session
from respool.models.draft import Draft
from respool.processes.environment import Variables
from respool.processes.registry import Processes
from respool.sessions.core import schedule_outcomes
from respool.sessions.core.environments import Environments
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal.journal import Journal
from respool.sessions.runs import approvals, holds, planning
from respool.sessions.runs.bindings import Bindings
from respool.sessions.runs.file_changes import FileTracker
from respool.sessions.runs.proposals import Proposal
from respool.store.db.transaction import Transaction
from respool.store.tables import inbox, open_calls, runs, spans

_BARE = (
    "No terminal has lent this session its environment since the background server started, so the run got a "
    "bare one. Send a message with `respool run` or `respool chat` to lend it one."
)
_COST_UNKNOWN = (
    "The limit on cost cannot hold, since the cost of a model call is unknown. "
    "Give the model a `price` in the config, or limit steps or tokens."
)


async def close_calls(journal: Journal, if_started: Outcome) -> None:
    """Give each of a run's calls that has no result its true outcome."""
    outcomes = {Stage.STARTED: if_started, Stage.DENIED: Outcome.DENIED}
    if calls := journal.open_calls():
        stages = await journal.db.read(lambda tx: open_calls.stages(tx, journal.run.id))
        for call in calls:
            stage = stages.get(call.call_id, Stage.ASKED)
            journal.add(pairing.close(call, outcomes.get(stage, Outcome.NOT_STARTED)))


class NativeTurn:
    """What the agent of a native run works with. Its entries are kept however the run ends."""

    def __init__(
        self,
        journal: Journal,
        session: Session,
        settings: Settings,
        workspaces: Workspaces,
        processes: Processes,
        environments: Environments,
    ) -> None:
        self.journal = journal
        self.session = session
        self.files = FileTracker(journal.db, workspaces, session, journal.run.id, journal.warn)
        self.bindings = Bindings()
        self.is_planning = journal.run.is_planning
        self._db = journal.db
        self._workspaces = workspaces
        self._run_id = journal.run.id
        self._settings = settings
        self._processes = processes
        self._environments = environments
        # The call that a child session is working on. It changes no file itself, and cannot outlive the server.
        self.delegated_call_id: str | None = None
        # Input stays in the inbox until the transaction that makes its entry.
        self._handed_out: dict[int, UserMessage] = {}
        self._waits = 0
        self._was_left_waiting = journal.run.status is Status.WAITING
        journal.on_write.append(self._clear_written)
        journal.before_compaction = self.files.cut  # its checkpoint needs the files as they are now

    @property
    def is_parked(self) -> bool:
        if self.delegated_call_id:
            return False
        has_gone_on = self.journal.staged or self.journal.context.tip_id != self.journal.run.end_id
        return self._waits > 0 or (self._was_left_waiting and not has_gone_on)

    def draft(self) -> Draft:
        """Watchers are not shown a call as it is written, and can do without reasoning that is begun afresh."""
        return self.journal.draft(lambda part, piece: part.kind in ("text", "refusal"))

    def environment(self) -> Variables:
        """What the run's commands start from."""
        self.warn_if_bare()
        return self._environments.of(self.session, self.journal.run.uid)

    def warn_if_bare(self) -> None:
        if self._environments.is_bare(self.session, self.journal.run.uid):
            self.journal.warn("no_environment", _BARE)

    async def warn_for_good(self, notice: Notice) -> None:
        """Warn, and store that at once: a rewind must know of it after a crash too."""
        self.journal.warn(notice.code, notice.message)
        run = self.journal.run
        await self.journal.commit(lambda tx: runs.set_warnings(tx, run))

    def hand_out(self, arrived: dict[int, UserMessage]) -> list[UserMessage]:
        self._handed_out |= arrived
        return list(arrived.values())

    async def steering(self, *, wait: bool = False) -> list[UserMessage]:
        async def probe() -> dict[int, UserMessage] | None:
            seen = max(self._handed_out, default=0)
            return await self._db.read(lambda tx: inbox.of(tx, self._run_id, seen)) or None

        arrived = await self.journal.feeds.until(self.session.id, probe) if wait else await probe()
        return self.hand_out(arrived or {})

    async def approve(self, approval: Approval) -> Answer:
        answer = await self._db.read(
            lambda tx: approvals.ruling(tx, self._settings, self.journal.run, approval)
        )
        answer = answer or await self._ask(approval, approvals.ask)
        self._was_left_waiting = False
        if approval.kind == "plan" and answer.is_allowed:
            self.is_planning = False
        self.bindings.forget()
        await self.files.open()
        while answer.plan and not await self._holds(approval, answer.plan):
            answer = await self._ask(approval, approvals.ask_again)
            await self.files.open()
        return answer

    async def begin(self, call_id: str) -> None:
        await self.files.open()
        await self.journal.commit(lambda tx: open_calls.start(tx, self._run_id, call_id))

    async def finish(self, ending: Ending) -> None:
        paused = None

        def write(tx: Transaction) -> None:
            nonlocal paused
            open_calls.clear(tx, self._run_id)
            holds.settle_queue(tx, self.journal.run, ending)
            paused = schedule_outcomes.run_ended(tx, self._run_id)

        if ending.status is not Status.COMPLETED:
            await self._processes.end_runs([self._run_id])
        await close_calls(self.journal, Outcome.INTERRUPTED)
        await self.files.close()
        await self._check_planning()
        if self.journal.limits.is_cost_unknown:
            self.journal.warn("cost_unknown", _COST_UNKNOWN)
        await self.journal.finish(ending, write)
        schedule_outcomes.log_pause(paused)
        self._environments.release(self.journal.run.uid)

    async def _check_planning(self) -> None:
        """An external agent has ways to act that never come to `approve`, such as its hooks."""
        if not self.is_planning or self.session.agent == BUILTIN:
            return
        if await self._db.read(lambda tx: spans.of_run(tx, self._run_id)):
            self.journal.warn(planning.CHANGED.code, planning.CHANGED.message)

    async def _stages(self) -> dict[str, Stage]:
        return await self._db.read(lambda tx: open_calls.stages(tx, self._run_id))

    async def _holds(self, approval: Approval, plan: str) -> bool:
        proposal = await Proposal.of(self._db, self._workspaces, self.session, approval)
        return await self.bindings.holds(proposal, plan)

    async def _ask(self, approval: Approval, store: Callable[[Transaction, Run, Approval], None]) -> Answer:
        """What is edited while the run waits is the user's work, unless another of its calls is still running."""
        with self.journal.limits.untimed():
            await self.journal.commit()
            await self.journal.billing.release()
            running = {call_id for call_id, stage in (await self._stages()).items() if stage is Stage.STARTED}
            if not running - {approval.call_id, self.delegated_call_id}:
                await self.files.close()
            await self.journal.commit(lambda tx: store(tx, self.journal.run, approval))
            return await self._answer_to(approval.call_id)

    async def _answer_to(self, call_id: str) -> Answer:
        def probe() -> asyncio.Future[Answer | None]:
            return self._db.read(lambda tx: open_calls.answer_to(tx, self._run_id, call_id))

        self._waits += 1
        try:
            return await self.journal.feeds.until(self.session.id, probe)
        finally:
            self._waits -= 1

    def _clear_written(self, tx: Transaction, messages: Sequence[Message]) -> None:
        """Input that gets its entry leaves the inbox, and a call that gets its result is no longer open."""
        written = {id(message) for message in messages}
        inbox.remove(tx, [row_id for row_id, message in self._handed_out.items() if id(message) in written])
        open_calls.close(
            tx, self._run_id, [each.call_id for each in messages if isinstance(each, ToolResult)]
        )
