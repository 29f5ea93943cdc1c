"""What changed in a workspace: in a turn, between checkpoints, or since one."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from respool.errors import Conflict
from respool.history.checkpoints import Checkpoint
from respool.history.sessions import Session
from respool.sessions.core.lookups import checkpoint_named, holder_of, require_here, run_named
from respool.sessions.core.workspaces import Workspaces
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import spans
from respool.workspace.changes import Change, Delta, FilePatch


@dataclass(frozen=True, slots=True)
class FileChanges:
    files: list[FilePatch]
    uncovered: list[str]


async def diff_from(
    db: Database, workspaces: Workspaces, checkpoint_id: int, to_id: int | None
) -> FileChanges:
    """From a checkpoint to another or, without `to_id`, to the files now."""

    def read(tx: Transaction) -> tuple[Session, Checkpoint, Checkpoint | None]:
        start = checkpoint_named(tx, checkpoint_id)
        return (
            holder_of(tx, start),
            start,
            None if to_id is None else checkpoint_named(tx, to_id, "to"),
        )

    session, start, end = await db.read(read)
    if session.workspace is None:
        return FileChanges([], [])
    if end is None:
        require_here(session, db.node)
        await workspaces.require_allowed(db.caller, session)
    end_id = _snapshot_id(end) if end else (await workspaces.snapshot(db, session)).id
    return await _diff(workspaces, await workspaces.snapshots.changes(_snapshot_id(start), end_id))


async def diff_of_run(db: Database, workspaces: Workspaces, run_uid: str) -> FileChanges:
    run = await db.read(lambda tx: run_named(tx, run_uid))
    return await _diff(workspaces, await changes_of(db, workspaces, run.id))


async def changes_of(db: Database, workspaces: Workspaces, run_id: int) -> Delta:
    """The run's own changes, without what was edited while it waited for an approval."""
    own = await db.read(lambda tx: spans.of_run(tx, run_id))
    deltas = [await workspaces.snapshots.changes(span.before_id, span.after_id or 0) for span in own]
    return _joined(deltas, (path for span in own for path in json.loads(span.outside or "[]")))


def _snapshot_id(checkpoint: Checkpoint) -> int:
    if checkpoint.snapshot_id is None:
        raise Conflict("This checkpoint holds no files.", param="checkpoint_id", code="snapshot_gone")
    return checkpoint.snapshot_id


def _joined(deltas: Sequence[Delta], outside: Iterable[str]) -> Delta:
    changes: dict[str, Change] = {}
    uncovered = set(outside)
    for delta in deltas:
        uncovered.update(delta.uncovered)
        for change in delta.changes:
            changes[change.path] = changes.get(change.path, change)._replace(after=change.after)
    return Delta(
        [changes[path] for path in sorted(changes) if changes[path].before != changes[path].after],
        sorted(uncovered),
        secret=frozenset(path for delta in deltas for path in delta.secret),
    )


async def _diff(workspaces: Workspaces, delta: Delta) -> FileChanges:
    return FileChanges(await workspaces.snapshots.patches(delta), delta.uncovered)
