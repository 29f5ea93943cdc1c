"""Deleting a session: the only thing that erases."""

from dataclasses import dataclass

from respool.history.ids import now
from respool.history.runs import STOPPED
from respool.history.sessions import Session
from respool.sessions.core.lookups import session_named
from respool.sessions.node.node import Runtime
from respool.sessions.runs.agent_position import files_of
from respool.sessions.runs.stop import stop_session, withdraw_queue
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, events, runs, sessions
from respool.tasks import uninterrupted


@dataclass(frozen=True, slots=True)
class Deleted:
    """`forks` are the sessions that still hold some of its text. So do an external agent's `agent_files`."""

    forks: list[Session]
    agent_files: list[str]


async def delete_session(runtime: Runtime, uid: str) -> Deleted:
    session = await runtime.db.read(lambda tx: session_named(tx, uid))
    return await uninterrupted(_delete(runtime, session))


def mark_deleted(tx: Transaction, session_id: int) -> None:
    """The row stays, without its words, so that the ledger and forks can still name it."""
    withdraw_queue(tx, session_id)
    if run_id := sessions.get(tx, session_id).active_run_id:  # another node has just started it
        runs.ask_to_stop(tx, run_id, STOPPED)
    cleared = dict.fromkeys(("key", "title", "instructions_blob_id", "granted", "metadata"))
    sessions.update(tx, session_id, deleted_at=now(), **cleared)
    events.add(tx, session_id, "session.deleted")


async def _delete(runtime: Runtime, session: Session) -> Deleted:
    def write(tx: Transaction) -> Deleted:
        positions = [each.position for each in checkpoints.of(tx, session.id)] + [session.position]
        mark_deleted(tx, session_named(tx, session.uid).id)
        forks = (each for each in sessions.descendants(tx, session.id) if not each.deleted_at)
        return Deleted(
            [fork for fork in forks if checkpoints.first(tx, fork.id).entry_id], files_of(positions)
        )

    async with runtime.holds.on(session.id):
        await stop_session(runtime, session.id)
        await runtime.processes.end_session(session.id)
        await runtime.drivers.end(session.id)
        deleted = await runtime.db.write(write, is_vital=True)
    runtime.cleaning.soon()
    return deleted
