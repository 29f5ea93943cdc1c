"""Picks up what the last server left unfinished, before any new work begins."""

import logging
from functools import partial
from pathlib import Path

from respool.errors import RespoolError
from respool.history.keys import OPERATOR
from respool.history.runs import Status
from respool.sessions.core import access
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.node.node import Node
from respool.sessions.responses.resume import Resumer
from respool.sessions.runs.execute import Claim
from respool.sessions.runs.file_changes import FileTracker
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import rewinds, runs, sessions, snapshots, spans

log = logging.getLogger(__name__)


async def recover(db: Database, node: Node, resumer: Resumer) -> None:
    """For the only server of a database. Where there are several, `cluster` finds what is whose."""
    if await db.read(snapshots.has_holds):
        await db.write(snapshots.release_all, is_vital=True)
    await _undo_rewinds(db, node.workspaces)
    unfinished = await db.read(runs.unfinished)
    for run in unfinished:
        if run.status is not Status.QUEUED:
            await pick_up(db, node, resumer, run.id)
    for session_id in {run.session_id for run in unfinished}:
        node.scheduler.wake(session_id)


async def pick_up(db: Database, node: Node, resumer: Resumer, run_id: int) -> None:
    """Settle a run whose server has gone. A background response goes on, as does a run that waits for a person."""

    def read(tx: Transaction) -> Claim:
        run = runs.get(tx, run_id)
        session = sessions.get(tx, run.session_id)
        return Claim(session, access.owner_of(tx, session), run)

    claim = await db.read(read)
    may_run = not node.scheduler.is_closed
    if claim.run.is_response:
        await resumer.pick_up(db, claim.session, claim.run, may_run=may_run)
    elif claim.session.child_of_id:
        await node.builtin.children.interrupt(db.acting_for(claim.owner), claim.session, claim.run)
    elif claim.run.is_recorded:
        await node.recordings.pick_up(claim.run)
    else:
        await node.executor.pick_up(db, claim, may_run=may_run)


async def tidy_workspaces(db: Database, workspaces: Workspaces) -> None:
    """Do what only this node can for the runs that others have ended in its absence."""
    await _undo_rewinds(db, workspaces)
    for span in await db.read(spans.abandoned):
        session = await db.read(partial(sessions.get, session_id=span.session_id))
        files = FileTracker(db, workspaces, session, span.run_id, lambda code, message: None)
        await files.recover()
        await files.close()


async def workspaces_in_use(db: Database) -> list[Path]:
    """Where the runs that have not finished work."""

    def read(tx: Transaction) -> set[str | None]:
        return {sessions.get(tx, run.session_id).workspace for run in runs.unfinished(tx)}

    return [Path(workspace) for workspace in await db.acting_for(OPERATOR).read(read) if workspace]


async def _undo_rewinds(db: Database, workspaces: Workspaces) -> None:
    for rewind in await db.read(rewinds.unfinished):
        try:
            await workspaces.undo_unfinished_rewinds(db, rewind.workspace)
        except RespoolError as error:
            log.error(
                "A rewind in %s was cut short, and cannot be undone yet. %s", rewind.workspace, error.message
            )
