"""Moves a session's files as one operation: record the intent, move them, and only then move the pointers."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from respool.errors import Conflict, RespoolError
from respool.history.sessions import Session
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal import heads
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, rewinds, sessions
from respool.workspace.changes import GitMove, Move, Step, encode_moves, join, shown

T = TypeVar("T")

OnConflict = Literal["fail", "skip", "overwrite"]


@dataclass(frozen=True, slots=True)
class Moved:
    """What the last transaction is given. `step` leads from before the moves to after, if there were any."""

    session: Session
    undo_checkpoint_id: int
    snapshot_id: int | None
    step: Step | None


async def move_files(
    db: Database,
    workspaces: Workspaces,
    session: Session,
    moves: Sequence[Move],
    git_moves: Sequence[GitMove],
    span_id: int | None,
    finish: Callable[[Transaction, Moved], T],
) -> T:
    """Make checked moves, which leave the files at `span_id`. If anything fails, all is as it was.

    The session must be locked and at rest.
    """
    snapshots = workspaces.snapshots
    before_id = await workspaces.snapshot_id(db, session)
    step = await snapshots.as_step(moves, git_moves) if moves or git_moves else None

    def begin(tx: Transaction) -> tuple[int, int]:
        heads.require_unmoved(tx, session, "rewound")
        sessions.update(tx, session.id, snapshot_id=before_id)
        undo_id = checkpoints.mark(tx, session.id, "rewind", session.head_id)
        from_id, to_id = (step.from_id, step.to_id) if step else (None, None)
        row = rewinds.RewindRow(span_id, from_id, to_id, json.dumps(git_moves) if git_moves else None)
        return rewinds.begin(tx, session.id, undo_id, row, encode_moves(moves) if step else None), undo_id

    def end(tx: Transaction, rewind_id: int, undo_id: int, after_id: int | None) -> T:
        rewinds.finish(tx, rewind_id)
        return finish(tx, Moved(heads.require_unmoved(tx, session, "rewound"), undo_id, after_id, step))

    if step is None:
        return await db.write(lambda tx: end(tx, *begin(tx), before_id))
    assert session.workspace
    root, begun = Path(session.workspace), await db.write(begin)
    try:
        changed = await snapshots.apply(root, moves)
        async with workspaces.sandboxes.confining_git(db, session):
            changed = changed or [join(each, ".git") for each in await snapshots.apply_git(root, git_moves)]
        if changed:
            raise Conflict(
                f"{shown(changed[0])} changed during the rewind. Try again.", code="workspace_changed"
            )
        after_id = await workspaces.snapshot_id(db, session)
        return await db.write(lambda tx: end(tx, *begun, after_id), is_vital=True)
    except Exception:
        await _put_back(db, workspaces, session.workspace)
        raise


async def _put_back(db: Database, workspaces: Workspaces, folder: str) -> None:
    try:
        await workspaces.undo_unfinished_rewinds(db, folder)
    except RespoolError as error:
        error.message += (
            " Files that had already moved could not be put back yet."
            " The next turn, rewind or merge in this folder does that first, as does a restart."
        )
        raise
