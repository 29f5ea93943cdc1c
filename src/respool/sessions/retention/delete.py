"""Deleting a session: the only thing that erases."""

from dataclasses import dataclass

from respool.history.ids import now
from respool.history.runs import STOPPED
from respool.history.sessions import Session
from respool.sessions.core.lookups import session_named
from respool.sessions.retention.sweep import Sweeper
from respool.sessions.runs.agent_position import files_of
from respool.sessions.runs.stop import Stopper, withdraw_queue
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, events, runs, sessions
from respool.tasks import uninterrupted


@dataclass(frozen=True, slots=True)
class Deleted:
    """What still holds some of a deleted session's text: its forks, and an external agent's own files."""

    forks: list[Session]
    agent_files: list[str]


async def delete_session(db: Database, stopper: Stopper, sweeper: Sweeper, uid: str) -> Deleted:
    def write(tx: Transaction) -> Deleted:
        positions = [each.position for each in checkpoints.of(tx, session.id)] + [session.position]
        mark_deleted(tx, session_named(tx, uid).id)
        forks = (each for each in sessions.descendants(tx, session.id) if not each.deleted_at)
        return Deleted(
            [fork for fork in forks if checkpoints.first(tx, fork.id).entry_id], files_of(positions)
        )

    async def delete() -> Deleted:
        async with stopper.shut_down(db, session.id):
            deleted = await db.write(write, is_vital=True)
        sweeper.soon()
        return deleted

    session = await db.read(lambda tx: session_named(tx, uid))
    return await uninterrupted(delete())


def mark_deleted(tx: Transaction, session_id: int) -> None:
    """The row stays, without its words, so that the ledger and forks can still name it."""
    withdraw_queue(tx, session_id)
    if run_id := sessions.get(tx, session_id).active_run_id:  # another node has just started it
        runs.ask_to_stop(tx, run_id, STOPPED)
    sessions.update(
        tx,
        session_id,
        deleted_at=now(),
        key=None,
        title=None,
        instructions_blob_id=None,
        granted=None,
        metadata=None,
    )
    events.add(tx, session_id, "session.deleted")
