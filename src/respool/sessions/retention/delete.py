"""Deleting a session, which hides it at once. The next sweep erases it."""

import asyncio
from dataclasses import dataclass, replace

from respool.errors import Conflict
from respool.history.ids import now
from respool.history.runs import STOPPED
from respool.history.schedules import Schedule
from respool.history.sessions import Session, Worktree
from respool.sessions.core import schedule_outcomes
from respool.sessions.core.lookups import require_here, session_named
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.retention.sweep import Sweeper
from respool.sessions.retention.unmerged import unmerged_paths
from respool.sessions.runs.agent_position import files_of
from respool.sessions.runs.stop import Stopper, withdraw_queue
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.gc import history
from respool.store.tables import checkpoints, events, holders, runs, sessions
from respool.tasks import uninterrupted
from respool.workspace import worktrees
from respool.workspace.changes import shown


@dataclass(frozen=True, slots=True)
class Deleted:
    """What still holds some of a deleted session's text: its forks, and an external agent's own files."""

    forks: list[Session]
    agent_files: list[str]
    branch: str | None = None  # one that stays because it has the commits made in its worktree


async def delete_session(
    db: Database, stopper: Stopper, workspaces: Workspaces, sweeper: Sweeper, uid: str, *, force: bool = False
) -> Deleted:
    """Its worktree goes with it. If that holds work which is not merged, this is refused without `force`."""

    def write(tx: Transaction) -> tuple[Deleted, list[Schedule]]:
        positions = [each.position for each in checkpoints.of(tx, session.id)] + [session.position]
        paused = mark_deleted(tx, session_named(tx, uid).id)
        gone = (session, *sessions.children(tx, session.id))
        forks = [heir.session for each in gone for heir in holders.heirs(tx, each.id) if heir.path.reach]
        return Deleted(forks, files_of(positions)), paused

    async def check() -> Worktree | None:
        worktree = await db.read(lambda tx: _worktree_to_remove(tx, session))
        if worktree and not force:
            await _require_merged(db, workspaces, session, worktree)
        return worktree

    async def delete() -> Deleted:
        async with stopper.shut_down(db, session.id):
            worktree = await check()  # its run may have written until now
            rescued = await asyncio.to_thread(worktrees.keep_detached_commits, worktree) if worktree else None
            deleted, paused = await db.write(write, is_vital=True)
            for schedule in paused:
                schedule_outcomes.log_pause(schedule)
            if worktree:
                own = await asyncio.to_thread(worktrees.remove, worktree)
                deleted = replace(deleted, branch=rescued or own)
        sweeper.soon()
        return deleted

    session = await db.read(lambda tx: session_named(tx, uid))
    await check()
    return await uninterrupted(delete())


def mark_deleted(tx: Transaction, session_id: int) -> list[Schedule]:
    """The row stays, without its words, so that the ledger and forks can still name it. Its children go too.

    Returns the schedules that this has paused.
    """
    for child in sessions.children(tx, session_id):
        if not child.deleted_at:
            mark_deleted(tx, child.id)
    withdraw_queue(tx, session_id)
    paused = schedule_outcomes.session_deleted(tx, session_id)
    if run_id := sessions.get(tx, session_id).active_run_id:  # another node has just started it
        runs.ask_to_stop(tx, run_id, STOPPED)
    sessions.update(
        tx,
        session_id,
        deleted_at=now(),
        key=None,
        reset=None,
        title=None,
        instructions_blob_id=None,
        granted=None,
        metadata=None,
    )
    events.add(tx, session_id, "session.deleted")
    ancestors = sessions.ancestors(tx, sessions.get(tx, session_id))
    history.erase_again(tx, (each.id for each in ancestors if each.deleted_at))
    return paused


def _worktree_to_remove(tx: Transaction, session: Session) -> Worktree | None:
    """None if another session works in it too."""
    worktree = Worktree.of(session)
    if worktree is None:
        return None
    require_here(session, tx.node)
    return None if sessions.shares_folder(tx, session.id, worktree.path) else worktree


async def _require_merged(db: Database, workspaces: Workspaces, fork: Session, worktree: Worktree) -> None:
    paths = await unmerged_paths(db, workspaces, fork, worktree)
    if paths:
        others = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        message = f"Its worktree has changes that are not merged: {shown(paths[0])}{others}. Merge it, or set `force`."
        error = Conflict(message, param="force", code="unmerged_work")
        error.details["paths"] = [shown(path) for path in paths[:100]]
        raise error
