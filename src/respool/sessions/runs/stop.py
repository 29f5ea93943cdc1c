"""Stop is a barrier: once it has returned, nothing new starts and no process of the run lives."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from respool.history.runs import STOPPED, WITHDRAWN, Run, Status
from respool.processes.registry import Processes
from respool.sessions.core import schedule_outcomes, webhook_events
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.lookups import require_unfinished, run_named
from respool.sessions.runs.external_agents import ExternalAgents
from respool.sessions.runs.live import LiveRuns
from respool.sessions.runs.scheduler import Scheduler
from respool.sessions.runs.views import queued_run
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.tables import idempotency, inbox, runs, sessions
from respool.tasks import uninterrupted


@dataclass(frozen=True, slots=True)
class Stopper:
    """Stops runs, with their processes and their external agent."""

    locks: SessionLocks
    live: LiveRuns
    scheduler: Scheduler
    processes: Processes
    agents: ExternalAgents

    async def stop(self, db: Database, run_uid: str, key: idempotency.Key | None = None) -> None:
        """End a run in progress and hold its session's queue, or withdraw a run that has not started."""

        async def lock_and_end() -> None:
            async with self.locks.on(run.session_id):
                await self._end(db, run, key)

        run, is_repeat = await db.read(
            lambda tx: (_in_charge(tx, run_named(tx, run_uid)), idempotency.lookup(tx, key))
        )
        if is_repeat and run.status.is_final:
            return
        require_unfinished(run)
        may_withdraw = run.status is Status.QUEUED and not is_repeat
        if may_withdraw and await db.write(lambda tx: _withdraw(tx, run, key), is_vital=True):
            return
        await uninterrupted(lock_and_end())

    async def stop_session(self, db: Database, session_id: int) -> None:
        """Stop whatever runs in a session. Call it with the session locked, so that nothing starts meanwhile."""

        def read(tx: Transaction) -> Run | None:
            run_id = sessions.get(tx, session_id).active_run_id
            return _in_charge(tx, runs.get(tx, run_id)) if run_id else None

        if run := await db.read(read):
            await uninterrupted(self._end(db, run, None))

    @asynccontextmanager
    async def shut_down(self, db: Database, session_id: int) -> AsyncIterator[None]:
        """End a session's run, its background processes and its agent, and empty its sandbox's `/tmp`.

        Nothing starts until the block ends.
        """
        async with self.locks.on(session_id):
            await self.stop_session(db, session_id)
            await self.end_idle_processes(session_id)
            yield

    async def end_idle_processes(self, session_id: int) -> None:
        """End what a session keeps between its runs. Call it with the session locked."""
        await self.processes.end_session(session_id)
        await self.agents.end(session_id)
        await self.agents.sandboxes.remove_temp(session_id)

    async def _end(self, db: Database, run: Run, key: idempotency.Key | None) -> None:
        self.scheduler.forget(run.session_id)
        held = db.write(lambda tx: _hold(tx, run, key), is_vital=True)
        if db.node and not self.live.get(run.uid):
            await held  # it is how another node hears of this
        if run.is_recorded:
            await self.live.end_recorded(run)
        elif live := await self.live.find(db, run):
            live.stop(STOPPED)
            await live.settled()
        await self.processes.end_runs([run.id])  # it may have completed just now, and left some running
        await self.agents.end(run.session_id)
        with suppress(StorageUnavailable):
            await held


async def withdraw(db: Database, run_uid: str, key: idempotency.Key | None) -> None:
    """Take back a queued run. Unlike a stop, this leaves alone one that has started meanwhile."""

    def write(tx: Transaction) -> None:
        if not idempotency.lookup(tx, key):
            _withdraw(tx, queued_run(tx, run_uid), key)

    await db.write(write, is_vital=True)


def withdraw_if_queued(tx: Transaction, run: Run) -> None:
    _withdraw(tx, run, None)


def withdraw_queue(tx: Transaction, session_id: int) -> None:
    for run in runs.queued(tx, session_id):
        _withdraw(tx, run, None)


def _in_charge(tx: Transaction, run: Run) -> Run:
    """A child session at work is a part of its parent's run, which has its processes. So that is what stops."""
    parent_id = sessions.get(tx, run.session_id).child_of_run_id
    return runs.get(tx, parent_id) if parent_id and not run.status.is_final else run


def _hold(tx: Transaction, run: Run, key: idempotency.Key | None) -> None:
    runs.hold_queue(tx, run.session_id, "stopped")
    runs.ask_to_stop(tx, run.id, STOPPED)
    _claim_once(tx, run, key)


def _withdraw(tx: Transaction, run: Run, key: idempotency.Key | None) -> bool:
    """False if the run has started meanwhile."""
    run = runs.get(tx, run.id)
    if run.status is Status.QUEUED:
        inbox.clear(tx, run.id)
        webhook_events.run_ended(tx, runs.finish(tx, run, None, WITHDRAWN))
        schedule_outcomes.run_ended(tx, run.id)
        _claim_once(tx, run, key)
    return run.status is Status.QUEUED or run.code == WITHDRAWN.code


def _claim_once(tx: Transaction, run: Run, key: idempotency.Key | None) -> None:
    if not idempotency.lookup(tx, key):
        idempotency.claim(tx, key, run.uid)
