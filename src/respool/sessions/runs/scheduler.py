"""Starts each session's queued runs, one at a time and in order."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from respool.history.sessions import Session
from respool.sessions.core import access
from respool.sessions.core.locks import SessionLocks
from respool.sessions.journal import heads
from respool.sessions.journal.heads import HeadMoved
from respool.sessions.runs.execute import Claim, Executor
from respool.sessions.runs.live import STORAGE_RETRY_SECONDS
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.tables import inbox, runs, sessions
from respool.tasks import BackgroundTasks


class Scheduler:
    """The queues of native runs. A run acts for its session's owner, whoever woke the queue."""

    def __init__(self, db: Database, locks: SessionLocks, executor: Executor, tasks: BackgroundTasks) -> None:
        self.is_closed = False
        # Called with an idle session that is locked, before it gets a run.
        self.before_run: Callable[[Session], Awaitable[None]] = lambda session: asyncio.sleep(0)
        self._db = db
        self._locks = locks
        self._executor = executor
        self._tasks = tasks
        # The sessions that may have a run to start once they are free. The others cost nothing when a run ends.
        self._due: set[int] = set()

    def wake(self, session_id: int) -> asyncio.Task[None]:
        """Start the session's next run as soon as it can start. The task ends once that was tried."""
        self._due.add(session_id)
        return self._tasks.start(self._advance(session_id))

    async def prepare(self, session: Session) -> None:
        """Call it before a run is queued, so that turns which were made elsewhere come before that one."""
        if session.position and not session.active_run_id:
            async with self._locks.on(session.id):
                await self.before_run(session)

    def freed(self, session_id: int) -> None:
        if session_id in self._due:
            self.wake(session_id)

    def forget(self, session_id: int) -> None:
        """Start nothing in the session until it is woken again. Unlike holding its queue, this needs no disk."""
        self._due.discard(session_id)

    def close(self) -> None:
        self.is_closed = True

    async def _advance(self, session_id: int) -> None:
        while True:
            try:
                session = await self._db.read(lambda tx: sessions.get(tx, session_id))
                async with self._locks.on(session_id, session.workspace):
                    return await self._start_next(session_id)
            except StorageUnavailable:
                await asyncio.sleep(STORAGE_RETRY_SECONDS)

    async def _start_next(self, session_id: int) -> None:
        while session_id in self._due and not self.is_closed:
            session, inputs = await self._db.read(partial(_look, session_id=session_id))
            if session.active_run_id:
                return
            if session.position:
                await self.before_run(session)
                session = await self._db.read(lambda tx: sessions.get(tx, session_id))
            context, prefix = await self._executor.journals.contexts.at(session.head_id)
            try:
                claim = await self._db.write(partial(_claim, seen=session, inputs=inputs))
            except HeadMoved:  # a Response got there first
                continue
            if claim:
                self._executor.start(self._db, claim, context, prefix)
            return


def _look(tx: Transaction, session_id: int) -> tuple[Session, inbox.Loaded]:
    """A session and its next run's input, which may be too large for the writer to load."""
    session = sessions.get(tx, session_id)
    queued = None if session.active_run_id else runs.next_to_start(tx, session_id)
    return session, inbox.load(tx, queued.id) if queued else {}


def _claim(tx: Transaction, seen: Session, inputs: inbox.Loaded) -> Claim | None:
    session = heads.require_unmoved(tx, seen)
    queued = runs.next_to_start(tx, session.id)
    if queued is None or (session.workspace and session.node != tx.node):
        return None
    run = runs.start(tx, queued, session.head_id, session.model or "")
    heads.give_to_run(tx, session, run.id)
    return Claim(session, access.owner_of(tx, session), run, inbox.of(tx, run.id, loaded=inputs))
