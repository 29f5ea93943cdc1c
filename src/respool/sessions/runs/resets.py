"""Resets: a fresh session takes over another's key and settings.

A timed one needs no timer. It is made when the key is next used for new input.
"""

from dataclasses import dataclass

from respool.errors import InvalidRequest
from respool.history.ids import now
from respool.history.sessions import Session
from respool.sessions.core import access
from respool.sessions.core.environments import Environments
from respool.sessions.core.lookups import require_here, session_named
from respool.sessions.core.reset_times import due_at
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.runs.stop import Stopper, withdraw_queue
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import events, idempotency, rewinds, runs, schedules, sessions
from respool.tasks import uninterrupted


@dataclass(frozen=True, slots=True)
class Resetter:
    """Resets a session on request, or when its time has come."""

    stopper: Stopper
    workspaces: Workspaces
    environments: Environments

    async def current(self, db: Database, session_id: int) -> Session:
        """The session that new input for this one belongs in: past all rotations and resets, and one that is due.

        Raises `NotFound` if that session is deleted, and `wrong_node` if another node has to make the reset.
        """

        def read(tx: Transaction) -> tuple[Session, bool]:
            session = _latest(tx, session_id)
            return session, is_due(tx, session)

        session, must_reset = await db.read(read)
        if not must_reset:
            return session
        require_here(session, db.node)
        await uninterrupted(self._reset_if_due(db, session.id))
        return await db.read(lambda tx: _latest(tx, session_id))

    async def reset(self, db: Database, uid: str, key: idempotency.Key | None) -> Session:
        """Stop a session, withdraw its queue and reset it, whatever the time."""

        def write(tx: Transaction, snapshot_id: int | None) -> Session:
            if made := idempotency.lookup(tx, key):
                return session_named(tx, made)
            old = session_named(tx, uid)
            withdraw_queue(tx, old.id)
            fresh = _unused_replacement(tx, old) or self._replace(tx, old, snapshot_id)
            idempotency.claim(tx, key, fresh.uid)
            return fresh

        async def stop_and_reset(session: Session) -> Session:
            require_here(session, db.node)
            async with self.stopper.shut_down(db, session.id):
                snapshot_id = await self._snapshot_id(db, session)
                return await db.write(lambda tx: write(tx, snapshot_id))

        return await uninterrupted(stop_and_reset(await db.read(lambda tx: session_named(tx, uid))))

    async def _reset_if_due(self, db: Database, session_id: int) -> None:
        """The lock waits out a rewind. Input is queued without that lock, so the transaction has the last word."""

        def still_due(tx: Transaction) -> Session | None:
            session = sessions.get(tx, session_id)
            return session if is_due(tx, session) else None

        def write(tx: Transaction, snapshot_id: int | None) -> Session | None:
            old = still_due(tx)
            return old and self._replace(tx, old, snapshot_id)

        async with self.stopper.locks.on(session_id):
            session = await db.read(still_due)
            if session is None:
                return
            snapshot_id = await self._snapshot_id(db, session)
            if await db.write(lambda tx: write(tx, snapshot_id)):
                await self.stopper.end_idle_processes(session_id)

    async def _snapshot_id(self, db: Database, session: Session) -> int | None:
        """A folder that its owner may no longer read must not keep the key from moving on."""
        owner = await db.read(lambda tx: access.owner_of(tx, session))
        try:
            return await self.workspaces.snapshot_id(db.acting_for(owner), session)
        except InvalidRequest:
            return session.snapshot_id

    def _replace(self, tx: Transaction, old: Session, snapshot_id: int | None) -> Session:
        kept = {name: getattr(old, name) for name in sessions.SETTINGS}
        fresh = sessions.create(tx, "native", snapshot_id=snapshot_id, **kept, **sessions.take_key(tx, old))
        sessions.amend(tx, old.id, archived_at=old.archived_at or now())
        # One whose key has moved on before must still lead to where that went.
        if sessions.latest(tx, old.id).id == old.id or old.key:
            sessions.amend(tx, old.id, reset_to_id=fresh.id)
        schedules.follow(tx, old.id, fresh.id)
        events.add(tx, old.id, "session.updated")
        self.environments.inherit(old.uid, fresh.uid)
        return fresh


def is_due(tx: Transaction, session: Session) -> bool:
    """Whether its time has come, and nothing is under way in it."""
    moment = due_at(tx, session)
    if moment is None or moment > now() or session.active_run_id or runs.queued(tx, session.id):
        return False
    return all(rewind.session_id != session.id for rewind in rewinds.unfinished(tx))


def _latest(tx: Transaction, session_id: int) -> Session:
    return session_named(tx, sessions.latest(tx, session_id).uid)


def _unused_replacement(tx: Transaction, old: Session) -> Session | None:
    """The session that has just taken its key, if another client or the clock was quicker."""
    if old.key or not (old.archived_at and old.reset_to_id):
        return None
    fresh = sessions.get(tx, old.reset_to_id)
    return fresh if fresh.key and not runs.latest(tx, fresh.id) and fresh.head_id is None else None
